import json
import re
import shutil

from masksift.serving.repository import Repository
from masksift.storage.run_folder import STAGES
from tests.projects import Project


def test_dvc_reruns_only_what_a_change_touches_and_experiments_never_deploy(demo, s3, tmp_path):
    project, repository = Project(tmp_path, demo), Repository(tmp_path / "run/model_repository")
    lenient = {"gate.max_drop": 100, "train.baseline": False, "export.precision": "float32"}

    def stages_run(*command):
        return re.findall(r"Running stage '(?!keys)(\w+)'", project("dvc", *command))

    project.set_params(lenient)
    assert stages_run("repro") == list(STAGES)
    assert stages_run("repro") == []
    assert {"loss", "pixel weights"} <= set(json.loads(project("dvc", "plots", "show", "--json"))["data"])

    project.set_params(lenient | {"checks.min_box_fill": 0.9})
    (tmp_path / "data/SegmentationClass/val_00.png").unlink()
    assert stages_run("repro") == ["ingest", "validate", "gate", "deploy"]

    project("dvc", "remote", "add", "--default", "storage", f"{s3}/dvc")
    project("dvc", "push")
    project.commit()
    for local in ("data", "run/stages/train", ".dvc/cache"):
        shutil.rmtree(tmp_path / local)
    project("dvc", "pull")
    assert stages_run("repro") == []

    assert stages_run("exp", "run", "-S", "train.steps=30") == ["train", "export", "gate", "deploy"]
    assert json.loads((tmp_path / "run/metrics.json").read_text())["approved"]
    assert json.loads(project("dvc", "metrics", "diff", "--json"))["run/metrics.json"]["miou"]["old"] > 60
    assert repository.versions() == [1]
    project("dvc", "repro", "--force", "--single-item", "deploy")
    assert repository.versions() == [1, 2]
