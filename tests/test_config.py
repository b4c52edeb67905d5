import pytest

from masksift import MasksiftError
from masksift.config import Config, dotted_keys, load_config
from tests.runs import PROJECT


def test_assignments_override_the_file_however_it_was_saved(tmp_path):
    file = tmp_path / "config.yaml"
    file.write_bytes("seed: 4\r\n\r\ndata:\r\n  ignore: [rosée, 7]\r\ntrain:\r\n  steps: 9\r\n".encode("utf-8-sig"))
    config = load_config(file, ["train.steps=5", "train.optimizer.rate=1e-4", "data.rename.cat=pet"])
    assert (config.seed, config.train.steps, config.train.optimizer.rate) == (4, 5, 1e-4)
    assert (config.data.ignore, config.data.rename) == (["rosée", "7"], {"cat": "pet"})


@pytest.mark.parametrize(
    ("text", "assignment", "expected"),
    [
        ("", "train.step=5", "Did you mean train.steps"),
        ("", "train.steps=-1", "train.steps cannot be -1"),
        ("", "train.steps", "KEY=VALUE"),
        ("", "pseudo_label.teacher.step=5", "Did you mean pseudo_label.teacher.steps"),
        ("", "train.method=magic", "the methods are omni"),
        ("", "gate.min_miou=0.75", "so write 75"),
        ("checks: {min_pseudo_label_iou: 0.5}", "seed=1", "so write 50"),
        ("", "data.group_by=(", "regular expression"),
        ("", "seed.x=1", "unknown config key seed.x"),
        ("trian: {}", "seed=1", "unknown config key trian"),
        ("train.steps: 5", "seed=1", "nested"),
        ("seed: 1\nseed: 2", "seed=1", "repeated"),
        ("seed: [", "seed=1", "not valid YAML"),
    ],
)
def test_mistakes_are_named(tmp_path, text, assignment, expected):
    (file := tmp_path / "config.yaml").write_text(text)
    with pytest.raises(MasksiftError, match=expected):
        load_config(file, [assignment])


def test_the_teacher_is_the_same_from_a_file_and_from_set(tmp_path):
    (file := tmp_path / "config.yaml").write_text("pseudo_label: {teacher: {steps: 7}}")
    from_file, from_set = load_config(file), load_config(None, ["pseudo_label.teacher.steps=7"])
    assert from_file == from_set
    assert (from_file.pseudo_label.teaching.method, from_file.pseudo_label.teaching.steps) == ("supervised", 7)
    assert from_file.resolved() == from_file.resolved().resolved()


def test_the_default_recipe_and_params_hold_the_defaults():
    assert load_config(PROJECT / "models/default.yaml") == Config()
    assert load_config(PROJECT / "params.yaml") == Config().with_sources(["data"], None)


def test_every_setting_is_documented():
    page = (PROJECT / "docs/configuration.md").read_text("utf-8")
    assert [key for key in dotted_keys() if f"`{key}`" not in page] == []
