"""Train in a folder on the volume, which a retried pod and the nodes of a TrainJob all find."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from masksift.artifacts import code_version, digest_of, read_manifest, staged_folder
from masksift.config import Config
from masksift.data.dataset import Dataset
from masksift.errors import MasksiftError
from masksift.pipeline import run_stages
from masksift.run_folder import RunFolder, Stage


@dataclass(frozen=True)
class Cluster:
    volume: Path
    volume_claim: str
    image: str
    nodes: int
    gpus: int  # of each node


def train_on(cluster: Cluster, inputs: dict[Stage, Path], out: Path, config: Config) -> None:
    """`inputs` holds the artifacts of the stages before."""
    config = Config(seed=config.seed, train=config.train)
    key = digest_of([code_version(), config, [read_manifest(folder).digest for folder in inputs.values()]])[:16]
    work = RunFolder(cluster.volume / "training" / key)
    work.root.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(work.root.with_suffix(".lock")):
        for stage, folder in inputs.items():
            if not work.stage(stage).exists():
                _copy(folder, work.stage(stage))
        (settings := work.root / "config.json").write_text(config.model_dump_json(), "utf-8")
        arguments = ["-m", "masksift", "stage", "train", "--config", str(settings), "--out", str(work.root)]
        if cluster.nodes > 1:
            from masksift.cluster.train_job import run_train_job

            run_train_job(f"masksift-{key}", ["torchrun", *arguments], cluster)
        elif cluster.gpus > 1:
            torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
            if subprocess.call([*torchrun, f"--nproc-per-node={cluster.gpus}", *arguments]):
                raise MasksiftError("Training under torchrun failed. The cause is in its output, above.")
        else:
            run_stages(["train"], work, config)
        _copy(work.stage("train"), out)
        shutil.rmtree(work.root)


def _copy(artifact: Path, to: Path) -> None:
    with staged_folder(to) as draft:
        shutil.copytree(artifact, draft, dirs_exist_ok=True)
        if read_manifest(artifact).recipe.kind == "dataset":  # its way to the sources is relative
            for name, content in Dataset.load(artifact).files(to).items():
                (draft / name).write_bytes(content)
