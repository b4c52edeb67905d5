"""Train in a folder on the volume, which a retried pod and the nodes of a TrainJob all find."""

import shutil
import subprocess
from pathlib import Path

from filelock import FileLock

from masksift.cluster.resources import Cluster, require_gpus
from masksift.cluster.steps import RUN_NAME
from masksift.cluster.train_node import TORCHRUN
from masksift.cluster.volume import copy_artifact, take_published
from masksift.config import Config, MonitoringConfig
from masksift.pipeline import GRAPH, run_stages
from masksift.runtime.errors import MasksiftError
from masksift.stages.train import train_recipe
from masksift.storage.artifacts import digest_of, is_current
from masksift.storage.run_folder import RunFolder


def train_on(cluster: Cluster, inputs: tuple[Path, Path, Path], out: Path, config: Config) -> None:
    """`inputs` holds the artifacts of the stages before."""
    if cluster.resources.nodes == 1 and config.train.device == "cuda":  # a TrainJob's processes look for themselves
        require_gpus(cluster.resources.processes)
    take_published("train", cluster.volume, out)
    if is_current(out, recipe := train_recipe(*inputs, config.train, config.seed)):
        return
    trackers = config.monitoring.model_dump(include={"mlflow", "tensorboard"})  # the step exports the other metrics
    monitoring = MonitoringConfig(**trackers, name=config.monitoring.name or RUN_NAME)
    config, key = Config(seed=config.seed, train=config.train, monitoring=monitoring), digest_of(recipe)[:16]
    work = RunFolder(cluster.volume / "training" / key)
    work.root.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock := work.root.with_suffix(".lock")):
        for stage, folder in zip(GRAPH["train"].inputs, inputs, strict=True):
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
