"""`masksift run` and `predict`, as users call them."""

import json
import shutil

import numpy as np
import onnx
import pytest
from filelock import FileLock
from PIL import Image

import masksift
from masksift import MasksiftError
from masksift.config import Config
from masksift.inference.versions import Provenance
from masksift.pipeline import run_stages
from masksift.serving.repository import Repository
from masksift.storage.run_folder import RunFolder
from tests import toy_models
from tests.runs import PROJECT, QUICK, as_options, cli, python, snapshot
from tests.sources import blob, mask_folder, photo, save


def metrics(run):
    return json.loads((run / "metrics.json").read_text())


def test_predictions_score_what_the_gate_reported(finished_run, demo, tmp_path):
    images = sorted(demo.glob("JPEGImages/val*"))
    assert cli("predict", finished_run, *images, "--out", tmp_path).returncode == 0
    assert (tmp_path / "classes.txt").read_text() == (demo / "classes.txt").read_text()
    assert Image.open(tmp_path / "val_00.png").mode == "P"
    said, true = (
        np.stack([Image.open(f / f"{i.stem}.png") for i in images]) for f in (tmp_path, demo / "SegmentationClass")
    )
    miou = np.mean([100 * ((said == c) & (true == c)).sum() / ((said == c) | (true == c)).sum() for c in range(4)])
    assert metrics(finished_run)["miou"] == pytest.approx(miou)
    assert miou > metrics(finished_run)["masks_only_miou"] > 60


@pytest.mark.slow
@pytest.mark.parametrize(
    "left_out",
    [
        pytest.param(["boxed_*", "unlabeled_*"], id="masks"),
        pytest.param(["boxed_[1-5]*", "unlabeled_0[4-9]*", "unlabeled_1*"], id="every kind"),
    ],
)
def test_default_settings_with_real_weights_hold_their_score(demo, tmp_path, left_out):
    result = masksift.run(
        shutil.copytree(demo, tmp_path / "data", ignore=shutil.ignore_patterns(*left_out)), out=tmp_path / "run"
    )
    assert result.approved
    assert result.metrics["miou"] > 90


def test_one_seed_gives_one_model_whatever_is_cached(run_copy, finished_run, demo):
    shutil.rmtree(run_copy / "stages/train")
    masksift.run(demo, out=run_copy, settings=QUICK)  # its baselines now come from the cache
    assert len({(run / "stages/train/manifest.json").read_bytes() for run in (run_copy, finished_run)}) == 1


def test_the_shipped_file_suits_triton_and_names_no_local_path(finished_run):
    file = finished_run / "model_repository/segnet/1/model.onnx"
    model = onnx.load(file)
    assert (model.ir_version <= 10, model.opset_import[0].version) == (True, 18)
    assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_param
    assert b"site-packages" not in file.read_bytes()
    assert str(PROJECT).encode() not in file.read_bytes()


def test_an_unchanged_run_does_nothing_and_imports_no_torch(run_copy, demo):
    before = snapshot(run_copy / "stages/train") | snapshot(run_copy / "model_repository")
    call = f"masksift.run({str(demo)!r}, out={str(run_copy)!r}, settings={QUICK})"
    done = python("-c", f"import masksift, sys; print({call}.approved, 'torch' in sys.modules)")
    assert done.stdout == "True False\n"
    assert snapshot(run_copy / "stages/train") | snapshot(run_copy / "model_repository") == before


@pytest.mark.slow
def test_a_worse_model_is_rejected_and_the_deployed_one_stays(run_copy, finished_run, demo):
    before, image = snapshot(run_copy / "model_repository"), demo / "JPEGImages/val_00.jpg"
    done = cli("run", demo, "--out", run_copy, *as_options(QUICK | {"train.steps": 1, "gate.min_miou": 0}))
    assert done.returncode == 3
    assert f"falls short of the deployed model's {metrics(finished_run)['miou']:.2f}" in done.stderr
    assert metrics(run_copy)["miou"] < metrics(finished_run)["miou"]
    assert "Rejected" in (run_copy / "report.html").read_text()
    assert snapshot(run_copy / "model_repository") == before
    assert np.array_equal(*(masksift.Predictor(run).predict(image) for run in (run_copy, finished_run)))


@pytest.mark.slow
def test_the_deployed_model_is_rescored_by_class_name(run_copy, finished_run, demo, tmp_path):
    first = mask_folder(tmp_path, {"a": blob(1)}, ["background", "<b>moss</b>", "coral"])
    masksift.run([first, demo], out=run_copy, settings=QUICK | {"train.steps": 1, "train.method": "supervised"})
    decision = json.loads((run_copy / "stages/gate/decision.json").read_text())
    assert decision["candidate"]["classes"] == ["background", "<b>moss</b>", "coral", "leaf", "pebble"]
    assert decision["comparison"]["deployed"]["miou"] == pytest.approx(metrics(finished_run)["miou"])
    assert "<b>moss" not in (run_copy / "report.html").read_text()


def test_an_unscored_model_predicts_but_deploys_only_on_request(tmp_path):
    source, out = mask_folder(tmp_path / "data", {"a": blob()}), tmp_path / "run"
    settings = QUICK | {"train.steps": 1, "data.val_share": 0}
    result = masksift.run(source, out=out, settings=settings)
    assert (result.approved, result.metrics["miou"]) == (False, None)
    assert masksift.Predictor(out).predict(source / "images/a.png").shape == (30, 40)
    assert not Repository(out / "model_repository").versions()
    assert masksift.run(source, out=out, settings=settings | {"gate.deploy_unscored": True}).approved
    assert Repository(out / "model_repository").versions() == [1]


def test_a_model_that_was_rolled_back_is_not_deployed_again(run_copy, demo):
    repository, good = Repository(run_copy / "model_repository"), (run_copy / "stages/export")
    toy_models.deploy(run_copy)
    repository.add_version(good, [], Provenance())
    assert cli("rollback", run_copy).returncode == 0
    result = masksift.run(demo, out=run_copy, settings=QUICK)
    assert (result.approved, repository.live_version()) == (False, 4)
    assert "was rolled back" in result.reasons[-1]


def test_deploy_takes_only_the_approved_file(run_copy):
    shutil.rmtree(run_copy / "model_repository")
    with (run_copy / "stages/export/model.onnx").open("ab") as stream:
        stream.write(b"\0")
    with pytest.raises(MasksiftError, match="not the model that the gate approved"):
        run_stages(["deploy"], RunFolder(run_copy), Config())
    assert not Repository(run_copy / "model_repository").versions()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["absent"], "absent: no such folder"),
        (["good", "unreadable"], "unreadable/a.jpg: cannot be read"),
        (["good", "missized"], "missized/masks/a.png: the labels are"),
        (["bare"], "No training image has a mask"),
        (["good", "--val", "bare"], "bare: has no masked image"),
        (["good", "--set", "train.stepz=1"], "unknown config key train.stepz"),
        pytest.param(
            ["good", "--set", "train.network.trunk=vit_nonesuch"], "vit_nonesuch is neither", marks=pytest.mark.slow
        ),
        (["good", "--set", "train.network.trunk=weights"], "The weights of weights cannot be loaded"),
        (["."], "lies inside the source"),
    ],
)
def test_bad_input_gets_one_clear_message(tmp_path, arguments, expected):
    mask_folder(tmp_path / "good", {"a": blob()})
    save(tmp_path / "unreadable/a.jpg", "text")
    save(mask_folder(tmp_path / "missized", {"a": blob()}) / "masks/a.png", blob(1, (50, 50)))
    photo(tmp_path / "bare/a.png")
    save(tmp_path / "weights/config.json", {"architecture": "resnet18", "pretrained_cfg": {}})
    save(tmp_path / "weights/model.safetensors", "damaged")
    done = cli("run", *arguments, "--out", "run", "--set", "data.val_share=0", cwd=tmp_path)
    assert done.returncode == 1
    assert expected in done.stderr
    assert "Traceback" not in done.stderr
    assert (tmp_path / "run/stages/pseudo_label").exists() == ("=weights" in arguments[-1] or arguments == ["bare"])


def test_a_second_process_is_kept_out_of_a_run(run_copy, demo):
    with FileLock(run_copy / "stages/.lock"):
        assert "another masksift is running" in cli("run", demo, "--out", run_copy).stderr


def test_predict_keeps_names_apart_and_overwrites_only_its_own_masks(finished_run, tmp_path):
    images, out = tmp_path / "images", tmp_path / "out"
    for name in ("a.jpg", "a.png", "sub/b.webp"):
        photo(images / name, (35, 53))
    save(images / "broken.jpg", "text")
    for _ in range(2):
        done = cli("predict", finished_run, images, "--out", out)
        assert (done.returncode, "broken.jpg: cannot be read" in done.stderr) == (1, True)
    masks = {file.relative_to(out).as_posix(): Image.open(file).size for file in out.rglob("*.png")}
    assert masks == dict.fromkeys(["a.jpg.png", "a.png.png", "sub/b.png"], (35, 53))
    before = snapshot(images)
    assert "is not a prediction" in cli("predict", finished_run, images / "a.png", "--out", images).stderr
    assert snapshot(images) == before


def test_the_demo_is_deterministic_and_replaces_nothing(demo, tmp_path):
    assert cli("demo", tmp_path).returncode == 0
    assert all(file.read_bytes() == (tmp_path / file.relative_to(demo)).read_bytes() for file in snapshot(demo))
    assert "is not empty" in cli("demo", tmp_path).stderr
