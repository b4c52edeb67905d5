import json
import re
import shutil
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import yaml
from filelock import FileLock

import masksift
from masksift import MasksiftError
from masksift.cluster.checkout import check_out
from masksift.cluster.launch import train_on
from masksift.cluster.preparation import prepare
from masksift.cluster.resources import Cluster, Resources
from masksift.cluster.steps import step
from masksift.cluster.train_node import run_while_held
from masksift.cluster.volume import copy_artifact
from masksift.config import Config
from masksift.pipeline import GRAPH
from masksift.serving.repository import Repository
from masksift.serving.triton.server import running_triton
from masksift.storage.run_folder import RunFolder
from pipelines.__main__ import COMPILED
from tests import toy_models
from tests.projects import Project
from tests.runs import PROJECT, QUICK, as_options, python, snapshot


def compiled():
    return list(yaml.safe_load_all(COMPILED.read_text()))


def test_kubeflow_and_dvc_follow_the_stage_graph():
    graph, tasks = {stage: set(node.inputs) for stage, node in GRAPH.items()}, compiled()[0]["root"]["dag"]["tasks"]
    kubeflow = {
        re.sub(r"condition-\d", "deploy", name).replace("-", "_"): {n.replace("-", "_") for n in task["dependentTasks"]}
        for name, task in tasks.items()
        if name != "fetch" and "loop" not in name
    }
    assert {name: needs & set(GRAPH) for name, needs in kubeflow.items()} == graph
    stages = yaml.safe_load((PROJECT / "dvc.yaml").read_text())["stages"]
    assert list(stages) == ["keys", *GRAPH]
    for name, node in GRAPH.items():
        assert set(re.findall(r"run/stages/(\w+)", str(stages[name]["deps"]))) == graph[name]
        assert (stages[name]["deps"][0], tuple(stages[name]["params"])) == (f"run/keys/{name}", node.sections)


@pytest.fixture(scope="module")
def pushed(demo, s3, tmp_path_factory):
    """A repository whose data is only on S3."""
    project = Project(tmp_path_factory.mktemp("project"), demo)
    project("dvc", "remote", "add", "--default", "storage", f"{s3}/kubeflow")
    project("dvc", "add", "data")
    project("dvc", "push", "data.dvc")
    project.commit()
    project("git", "tag", "first")
    project.set_params({"train.steps": 1, "export.precision": "float32"})
    project.commit()
    for local in ("data", ".dvc/cache"):
        shutil.rmtree(project.folder / local)
    return project


def test_from_a_revision_on_s3_to_an_answer_from_triton_and_a_worse_model_is_rejected(pushed, demo, tmp_path):
    toy_models.deploy(tmp_path)
    repository, image = Repository(tmp_path / "model_repository"), demo / "JPEGImages/val_00.jpg"
    with running_triton(repository.root) as server, masksift.Client(server.grpc_address) as client:

        def run(revision):
            options = ["--repo", pushed.folder, "--revision", revision, "--shards", 2, "--out", tmp_path]
            verified = as_options({"deploy.triton": server.grpc_address})
            return python("-m", "pipelines", "local", *options, *verified, cwd=PROJECT)

        passing = run("first")
        assert passing.returncode == 0, passing.stdout + passing.stderr
        assert json.loads((tmp_path / "metrics.json").read_text())["miou"] > 60
        assert client.card()["version"] == 2
        assert np.array_equal(mask := client.predict(image), masksift.Predictor(tmp_path).predict(image))
        provenance = json.loads((repository.root / "segment/2/provenance.json").read_text())
        assert provenance["commit"] == pushed("git", "rev-parse", "first").strip()
        assert provenance["config"]["train"]["steps"] == QUICK["train.steps"]
        assert provenance["data_digest"] and provenance["code_version"]

        before = snapshot(repository.root)
        rejected = run("HEAD")
        assert rejected.returncode == 3, rejected.stdout + rejected.stderr
        assert snapshot(repository.root) == before
        assert np.array_equal(client.predict(image), mask)
    assert len(masksift.review(tmp_path, out=tmp_path / "review", top=2)) == 2
    made = {name: len(list(tmp_path.glob(f"kubeflow/*/*/{name}"))) for name in ("pseudo_labels", "model", "report")}
    assert made == {"pseudo_labels": 1, "model": 2, "report": 2}  # only a training setting had changed


@pytest.mark.parametrize(
    ("url", "revision", "expected"),
    [
        (None, "nonesuch", "`git checkout` failed"),
        (None, "--orphan=x", "is not a revision"),
        ("https://me:secret@127.0.0.1/x.git", "HEAD", "holds credentials"),
    ],
)
def test_a_bad_revision_is_named_and_leaves_nothing(pushed, tmp_path, url, revision, expected):
    with pytest.raises(MasksiftError, match=expected):
        check_out(url or str(pushed.folder), revision, tmp_path, "", [])
    assert not list(tmp_path.glob("checkouts/*"))


@pytest.mark.slow
def test_a_pod_with_two_gpus_trains_under_torchrun(finished_run, tmp_path):
    inputs = tuple(map(RunFolder(finished_run).stage, GRAPH["train"].inputs))
    config = Config().with_settings(QUICK | {"train.steps": 4, "train.device": "cpu"})
    train_on(
        Cluster(tmp_path, "", "", Resources(nodes=1, gpus=2, cores=1, gibibytes=1)), inputs, tmp_path / "model", config
    )
    assert (tmp_path / "model/weights.safetensors").exists()


def test_a_step_that_asks_for_gpus_and_gets_none_stops(demo, tmp_path):
    prepared = prepare("", "HEAD", tmp_path, "", [f"data.sources=[{demo}]"], gpus=1)
    assert (prepared.config.train.device, prepared.worker_needs_gpus) == ("cuda", 1)
    with pytest.raises(SystemExit, match="asked for 99 GPUs"), step("export", "", gpus=99):
        pass
    with pytest.raises(MasksiftError, match="asked for 99 GPUs"):
        train_on(Cluster(tmp_path, "", "", Resources(1, 99, 1, 1)), (), tmp_path / "model", prepared.config)


def test_going_on_from_a_deployed_run_leaves_the_steps_before_training_cached(run_copy, demo):
    def keys(*settings):
        prepared = prepare("", "HEAD", run_copy, "", [f"data.sources=[{demo}]", *settings], gpus=0)
        earlier = [prepared.settings_of(stage) for stage in GRAPH["train"].inputs]
        return [prepared.fingerprint, prepared.shards(2), *earlier], prepared

    going_on = f"train.start_from={run_copy}"
    (cold_keys, cold), (warm_keys, warm) = keys(), keys(going_on)
    assert warm_keys == cold_keys
    assert warm.start != cold.start
    given = compiled()[0]["root"]["dag"]["tasks"]["train"]["inputs"]["parameters"]
    assert given["start"]["taskOutputParameter"] == {"outputParameterKey": "start", "producerTask": "fetch"}

    shutil.rmtree(RunFolder(run_copy).repository)  # now only that run knows what it was trained on
    (_, cold), (_, warm) = keys(), keys(going_on)
    assert warm.fingerprint != cold.fingerprint
    assert json.loads(warm.settings_of("ingest"))["train"] == {"start_from": str(run_copy)}


def test_publishing_again_copies_only_what_differs(finished_run, tmp_path):
    labels = finished_run / "stages/pseudo_label"
    copy_artifact(labels, copy := tmp_path / "copy")
    first = copy.stat().st_ino
    copy_artifact(labels, copy)
    assert copy.stat().st_ino == first
    (lost := next(file for file in snapshot(copy) if file.name != "manifest.json")).unlink()
    copy_artifact(labels, copy)
    assert lost.read_bytes() == (labels / lost.relative_to(copy)).read_bytes()


def test_a_node_trains_only_while_its_step_lives(tmp_path, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    (step_lock := FileLock(lock := tmp_path / "lock", thread_local=False)).acquire()
    assert run_while_held(lock, [sys.executable, "-c", "raise SystemExit(7)"]) == 7
    threading.Timer(1, step_lock.release).start()
    assert run_while_held(lock, [sys.executable, "-c", "import time; time.sleep(100); raise SystemExit(7)"]) == 0


@pytest.mark.parametrize(("cron", "route"), [([], "runs"), (["--cron", "0 0 3 * * *"], "recurringruns")])
def test_submit_sends_the_pipeline_with_its_arguments(cron, route):
    """Kubeflow's API server is not packaged, so a stand-in records what the real client sends."""
    posted = {}

    class Kubeflow(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(dict.fromkeys(["experiment_id", "run_id", "recurring_run_id"], "7")).encode())

        def do_POST(self):
            posted[self.path.split("/")[-1]] = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.do_GET()

    with HTTPServer(("127.0.0.1", 0), Kubeflow) as server:
        threading.Thread(target=server.serve_forever).start()
        options = ["--host", f"http://127.0.0.1:{server.server_port}", "--repo", "/repo", "--nodes", 2, *cron]
        done = python("-m", "pipelines", "submit", *options, "--set", "seed=3", cwd=PROJECT)
        server.shutdown()
    assert done.stdout.split()[-1:] == ["7"], done.stderr
    assert {"repo": "/repo", "nodes": 2}.items() <= posted[route]["runtime_config"]["parameters"].items()
    assert posted[route]["runtime_config"]["parameters"]["settings"] == ["seed=3"]
    assert posted[route]["service_account"] == "masksift-pipeline"
