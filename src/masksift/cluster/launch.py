"""Train in a folder on the volume, which a retried pod and the nodes of a TrainJob all find."""

import shutil
import subprocess
from pathlib import Path

from filelock import FileLock

from masksift.artifacts import code_version, digest_of, read_manifest
from masksift.cluster.resources import Cluster, require_gpus
from masksift.cluster.train_node import TORCHRUN
from masksift.cluster.volume import copy_artifact
from masksift.config import Config
from masksift.errors import MasksiftError
from masksift.pipeline import run_stages
from masksift.run_folder import RunFolder, Stage


def train_on(cluster: Cluster, inputs: dict[Stage, Path], out: Path, config: Config) -> None:
    """`inputs` holds the artifacts of the stages before."""
    if cluster.resources.nodes == 1 and config.train.device == "cuda":  # a TrainJob's processes look for themselves
        require_gpus(cluster.resources.processes)
    config = Config(seed=config.seed, train=config.train)
    key = digest_of([code_version(), config, [read_manifest(folder).digest for folder in inputs.values()]])[:16]
    work = RunFolder(cluster.volume / "training" / key)
    work.root.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock := work.root.with_suffix(".lock")):
        for stage, folder in inputs.items():
            if not work.stage(stage).exists():
                copy_artifact(folder, work.stage(stage))
        (settings := work.root / "config.json").write_text(config.model_dump_json(), "utf-8")
        arguments = ["-m", "masksift", "stage", "train", "--config", str(settings), "--out", str(work.root)]
        if cluster.resources.nodes > 1:
            from masksift.cluster.train_job import run_train_job

            node = ["python", "-m", "masksift.cluster.train_node", str(lock)]
            run_train_job(f"masksift-{key}", [*node, *arguments], cluster)
        elif (processes := cluster.resources.processes) > 1:
            if subprocess.call([*TORCHRUN, "--standalone", f"--nproc-per-node={processes}", *arguments]):
                raise MasksiftError("Training under torchrun failed. The cause is in its output, above.")
        else:
            run_stages(["train"], work, config)
        copy_artifact(work.stage("train"), out)
        shutil.rmtree(work.root)
