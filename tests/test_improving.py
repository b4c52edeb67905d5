"""After the first model: going on from it, logging it, and distilling it."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from tensorboardX.proto.event_pb2 import Event

import masksift
from masksift import MasksiftError
from masksift.data.demo import CLASSES
from masksift.evaluation.decision import Decision
from masksift.inference.model_card import ModelCard
from tests.runs import QUICK, snapshot
from tests.servers import eventually, fetch, free_port, running
from tests.test_sensors import infrared, source


def test_a_few_steps_go_on_from_a_run_whose_images_never_validate(finished_run, demo, tmp_path):
    data = shutil.copytree(demo, tmp_path / "data")
    val, dataset = data / "ImageSets/Segmentation/val.txt", masksift.check(demo).dataset
    names = [Path(sample.image.path).stem for sample in dataset.training("mask")[:3]]
    val.write_text("\n".join(val.read_text().split() + names))
    settings = QUICK | {"train.steps": 4, "train.start_from": finished_run, "export.precision": "float32"}
    earlier, result = (
        Decision.load(finished_run / "stages/gate"),
        masksift.run(data, out=tmp_path / "run", settings=settings),
    )
    assert result.metrics["validation_images"] == earlier.validation_images
    assert result.metrics["miou"] > earlier.scores.miou - 3
    assert (tmp_path / "run/reports/1.html").read_bytes() == (tmp_path / "run/report.html").read_bytes()
    assert masksift.evaluate(tmp_path / "run", demo).metrics["validation_images"] == earlier.validation_images
    differences = masksift.compare(finished_run, tmp_path / "run").metrics["settings"]
    assert differences["train.steps"] == [60, 4]
    for wrong, message in (
        ({"train.network.head": "fcn"}, "asks for another"),
        ({"train.start_from": "nil"}, "no folder"),
    ):
        with pytest.raises(MasksiftError, match=message):
            masksift.run(data, out=tmp_path / "run", settings=settings | wrong)


@pytest.mark.slow
def test_a_run_goes_on_from_itself_once_and_learns_a_new_class(run_copy, demo):
    settings = QUICK | {"train.steps": 20, "train.start_from": run_copy, "data.rename": {CLASSES[1]: "a new one"}}
    result = masksift.run(demo, out=run_copy, settings=settings)
    assert result.metrics["class_iou"]["a new one"] > 50
    assert min(result.metrics["class_iou"][name] for name in CLASSES[2:]) > 75
    before = snapshot(run_copy / "stages/train")
    masksift.run(demo, out=run_copy, settings=settings)
    assert snapshot(run_copy / "stages/train") == before


def test_the_compact_model_is_gated_beside_the_full_one(run_copy, demo):
    result = masksift.run(demo, out=run_copy, settings=QUICK | {"export.compact": True, "export.compact_steps": 100})
    compact, full = Decision.load(run_copy / "stages/gate").forms
    assert compact.megabytes < 10 < full.megabytes
    assert result.metrics["miou"] == compact.miou > 70
    assert Decision.load(run_copy / "stages/gate").gain == full.miou - result.metrics["masks_only_miou"]
    assert ModelCard.load(run_copy / "stages/export").input_shape == (128, 128, 3)
    assert "Compact and full" in (run_copy / "report.html").read_text()


def events_in(folder):
    for content in map(Path.read_bytes, folder.rglob("events.*")):
        while content:
            length = int.from_bytes(content[:8], "little")
            event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
            yield from ((value.tag, event.step) for value in event.summary.value)


@pytest.mark.slow
def test_mlflow_and_tensorboard_get_one_run_for_each_training(run_copy, demo, tmp_path, monkeypatch, capsys):
    from mlflow import MlflowClient

    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    address, stores = f"127.0.0.1:{(port := free_port())}", [f"sqlite:///{tmp_path}/db", str(tmp_path / "artifacts")]
    options = f"server --port {port} --workers 1 --backend-store-uri {stores[0]} --artifacts-destination {stores[1]}"
    logged = {"monitoring.mlflow": f"http://{address}", "monitoring.tensorboard": tmp_path / "board"}
    settings = QUICK | logged | {"monitoring.name": "it's"}
    with running("mlflow", *options.split(), log=tmp_path / "log"):
        eventually(lambda: fetch(address, "/health"), 180)
        miou = masksift.run(demo, out=run_copy, settings=settings).metrics["miou"]  # which was trained before
        masksift.run(demo, out=run_copy, settings=settings | {"train.steps": 3, "export.precision": "float32"})
        client = MlflowClient(f"http://{address}")
        live, earlier = client.search_runs([client.get_experiment_by_name("it's").experiment_id])
        assert (earlier.data.metrics["miou"], earlier.data.params["train.steps"]) == (miou, "60")
        assert [len(client.get_metric_history(run.info.run_id, "loss")) for run in (earlier, live)] == [60, 3]
        assert (live.info.status, live.data.metrics["steps_a_second"] > 0) == ("FINISHED", True)
        assert [file.path for file in client.list_artifacts(live.info.run_id)] == ["report.html"]
    events = list(events_in(tmp_path / "board/it_s" / live.info.run_name))
    assert sorted(step for tag, step in events if tag == "loss") == [1, 2, 3]
    assert ("miou", 3) in events
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    masksift.run(demo, out=run_copy, settings=settings | {"train.steps": 3, "export.precision": "float32"})
    assert "nothing more is logged with mlflow" in capsys.readouterr().err


@pytest.mark.slow
def test_a_student_with_a_detail_branch_learns_from_a_fourth_band(tmp_path):
    quick = {
        "train.steps": 30,
        "train.network.image_size": 56,
        "export.precision": "float32",
        "export.compact_steps": 50,
    }
    settings = quick | {"train.network.detail": True, "export.compact": True}
    assert (
        masksift.run(source(tmp_path / "data", infrared), out=tmp_path / "run", settings=settings).metrics["miou"] > 80
    )
    assert masksift.Predictor(tmp_path / "run").card.layout.exact
