"""What release 0.1.0 stored opens for good, and a later release redoes only what it changes."""

import io
import json
import shutil
import tarfile

import cv2
import numpy as np
import pytest
from PIL import Image

import masksift
from masksift import MasksiftError, imaging
from masksift.config import load_config
from masksift.data.dataset import Dataset, pixel_digest
from masksift.data.masks import COLOUR, read_mask_file, values_digest
from masksift.data.records import Location, MaskFile
from masksift.evaluation.decision import Decision
from masksift.networks.segnet import SegNet
from masksift.pipeline import write_keys
from masksift.serving import repository as repositories
from masksift.serving.repository import Repository
from masksift.serving.triton.server import running_triton
from masksift.stages import export
from masksift.storage import artifacts
from masksift.storage.run_folder import STAGES, RunFolder
from tests import toy_models
from tests.runs import PROJECT, QUICK, cli, snapshot
from tests.servers import eventually
from tests.sources import save

FIXTURES = PROJECT / "tests/fixtures"


@pytest.fixture
def old(tmp_path, monkeypatch):
    """`finished` has two versions and a rollback to the first. `masks` is what it predicted."""
    with tarfile.open(FIXTURES / "format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads((tmp_path / "expected.json").read_text())


def same_masks(segmenter, old):
    pairs = [(f"data/{file}", f"masks/{file[11:-4]}.png") for file in old["validation"]]
    return all((segmenter.predict(image) == Image.open(mask)).mean() > 0.999 for image, mask in pairs)


def validating(run):
    return sorted(sample.image.path.rpartition(".")[0] for sample in Dataset.load(run / "stages/ingest").validation)


def test_a_run_of_format_1_predicts_and_reviews_as_it_did(old, tmp_path):
    assert same_masks(masksift.Predictor("finished"), old)
    for kind, names in old["review"].items():
        assert [pick.name for pick in masksift.review("finished", kind=kind, top=3, out=kind)] == names
    assert Decision.load(tmp_path / "finished/stages/gate").metrics()["miou"] == pytest.approx(85.45, abs=0.01)
    assert SegNet.load(tmp_path / "finished/stages/train").spec.size == (64, 64)


def test_its_versions_serve_and_roll_back_beside_new_ones(old, tmp_path):
    repository = Repository(tmp_path / "finished/model_repository")
    assert [repository.is_withdrawn(repository.identity(version)) for version in (1, 2, 3)] == [False, True, False]
    with running_triton(repository.root) as server, masksift.Client(server.grpc_address, retries=0) as client:
        assert same_masks(client, old)
        for version, change in enumerate([lambda: toy_models.deploy(tmp_path / "finished"), repository.roll_back], 4):
            change()
            eventually(lambda: client.segment(toy_models.red_file()) and client.card()["version"] == version)  # noqa: B023
        assert same_masks(client, old)
    assert repository.card(4).values == [4, 5, 6]


@pytest.mark.parametrize(
    "kept",
    [
        pytest.param("everything", marks=pytest.mark.slow),
        "the repository",
        pytest.param("other files", marks=pytest.mark.slow),
    ],
)
def test_it_keeps_its_validation_images(old, tmp_path, kept):
    if kept == "the repository":  # as in a DVC project
        shutil.rmtree("finished/stages")
    for file in list(tmp_path.glob("data/JPEGImages/*")) if kept == "other files" else ():
        Image.open(file).save(file.with_suffix(".webp"))
        file.unlink()
    for share in (0.3, 0.3, 0.9):
        done = cli("stage", "ingest", "--config", "tiny.yaml", "--out", "finished", "--set", f"data.val_share={share}")
        assert validating(tmp_path / "finished") == [file[:-4] for file in old["validation"]], done.stderr


def test_an_interrupted_run_says_why_it_starts_again_and_a_finished_one_goes_on(old, tmp_path, capfd):
    short = {"train.steps": 5, "train.baseline": False, "gate.min_miou": 0}
    masksift.run(config="tiny.yaml", out="interrupted", settings=short)
    assert "a release that trains differently, so training starts again" in capfd.readouterr().err
    assert masksift.run(config="tiny.yaml", out="finished", settings=short).approved
    decision = Decision.load(tmp_path / "finished/stages/gate")
    assert decision.comparison.deployed.miou == pytest.approx(89.97, abs=0.1)


def test_params_with_every_key_of_format_1_load():
    config = load_config(FIXTURES / "format-1-params.yaml")
    assert (config.seed, config.train.steps, config.pseudo_label.teaching.steps, config.gate.min_miou) == (
        3,
        500,
        40,
        60,
    )


def test_pixel_digests_are_those_that_repositories_of_format_1_hold():
    values, exif = np.arange(6 * 8 * 4).reshape(6, 8, 4) * 21 % 4096, Image.Exif()
    exif[0x0112] = 6

    def saved(array, file_format, **options):
        Image.fromarray(array).save(buffer := io.BytesIO(), file_format, **options)
        return buffer.getvalue()

    expected = {
        saved(values.astype(np.uint8), "PNG", exif=exif): "d8fc9dee67b3075632336c969f907fbd",
        saved(values.astype(np.uint8), "TIFF"): "d68ea5c95b1a3a5cf090377c4450236c",
        saved(values[..., 0].astype(np.uint16), "TIFF"): "3ad49676a31f82cac486f36154475c7a",
        saved(np.float32(values[..., 0] / 7), "TIFF"): "3ad49676a31f82cac486f36154475c7a",
        cv2.imencode(".png", values[..., :3].astype(np.uint16))[1].tobytes(): "2efaf3c0a507e38e168c2ea0747f31c6",
    }
    assert [pixel_digest(imaging.decode(file)) for file in expected] == list(expected.values())


def test_stored_files_carry_their_version_and_a_newer_one_is_refused(run_copy, demo):
    names = ("manifest", "model", "provenance", "network", "decision", "_images")
    files = [file for name in names for file in run_copy.rglob(f"{name}.json")]
    assert (len(files), {json.loads(file.read_text())["format_version"] for file in files}) == (16, {2})
    for file in ("model_repository/segment/1/model.json", "stages/train/manifest.json"):
        save(run_copy / file, json.loads((run_copy / file).read_text()) | {"format_version": 99})
    for job in (lambda: masksift.Predictor(run_copy), lambda: masksift.run(demo, out=run_copy, settings=QUICK)):
        with pytest.raises(MasksiftError, match="written by a newer masksift"):
            job()


def test_a_recorded_setting_that_no_longer_exists_is_no_obstacle(run_copy):
    spec = json.loads((file := run_copy / "stages/train/network.json").read_text())
    save(file, spec | {"config": spec["config"] | {"former_key": 1}})
    assert SegNet.load(file.parent).spec.size == (112, 112)


def redone(run, demo, **changes):
    before = {stage: snapshot(run / "stages" / stage) for stage in STAGES[1:-1]}
    masksift.run(demo, out=run, settings=QUICK | changes)
    return [stage for stage, files in before.items() if snapshot(run / "stages" / stage) != files]


def test_each_change_redoes_only_what_depends_on_it(run_copy, demo, tmp_path, monkeypatch):
    monkeypatch.setattr(artifacts, "code_version", lambda: "with a typo fixed")
    assert redone(run_copy, demo) == []
    val = shutil.copytree(demo, tmp_path / "val", ignore=shutil.ignore_patterns("val_1*", "boxed*", "masked*", "unl*"))
    shutil.rmtree(val / "ImageSets")
    assert redone(run_copy, demo, **{"data.val": val, "checks.min_box_fill": 0.9}) == ["validate", "gate"]
    metrics = json.loads((run_copy / "metrics.json").read_text())
    assert (metrics["validation_images"], metrics["masks_only_miou"] > 60) == (10, True)
    monkeypatch.setattr(export, "REVISION", export.REVISION + 1)
    assert redone(run_copy, demo) == ["validate", "export", "gate"]
    assert Repository(run_copy / "model_repository").versions() == [1]


def test_a_fix_to_the_image_code_reaches_triton_and_dvc(run_copy, demo, tmp_path, monkeypatch):
    def keys():
        write_keys(folder := RunFolder(run_copy), load_config())
        return {(file.name, file.read_text()) for file in folder.keys.iterdir()}

    before, name = keys(), "imaging/decoding.py"
    fixed = save(tmp_path / "fixed.py", repositories._CODE[name].read_text() + "# fixed\n")
    monkeypatch.setitem(repositories._CODE, name, fixed)
    assert [stage for stage, _ in keys() - before] == ["gate"]
    assert redone(run_copy, demo) == ["gate"]
    assert (run_copy / "model_repository/segment/2" / name).read_text() == fixed.read_text()


def test_weights_that_changed_on_disk_are_not_exported(run_copy, demo):
    with (run_copy / "stages/train/weights.safetensors").open("r+b") as stream:
        stream.seek(-4, 2)
        stream.write(b"1234")
    with pytest.raises(MasksiftError, match="stages/train: has changed since"):
        masksift.run(demo, out=run_copy, settings=QUICK | {"export.precision": "float32"})


@pytest.mark.parametrize(
    ("name", "ground", "thing", "stored"),
    [
        ("a.png", np.uint8([9, 9, 9, 0]), np.uint8([0, 0, 7, 255]), np.int32([COLOUR, COLOUR | 7])),
        ("a.tif", np.float32(np.nan), np.float32(3), np.int32([0, 3])),
        ("a.jpg", np.uint8(0), np.uint8(160), np.uint8([0, 255])),
    ],
)
def test_masks_that_are_now_read_otherwise_keep_their_labels_in_an_old_run(tmp_path, name, ground, thing, stored):
    labels = np.kron(np.eye(2, dtype=np.uint8), np.ones((16, 16), np.uint8))
    save(tmp_path / name, np.array([ground, thing])[labels])
    mask = MaskFile(Location(0, name), values_digest(stored[labels]), dict(zip(stored.tolist(), (0, 1), strict=True)))
    assert np.array_equal(read_mask_file(tmp_path / name, mask), labels)
