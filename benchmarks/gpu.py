"""The default pipeline on this machine's GPU, from an empty cache: each stage's time, the score, and serving speed.

python -m benchmarks.gpu [DATA] [--only SET]... [--set KEY=VALUE]...

Without DATA it uses the demo set. Without a GPU it runs on the CPU, and says so.
"""

import os
import tempfile
import time
from pathlib import Path
from typing import Annotated

import torch
import typer

from benchmarks.experiment import data_settings
from masksift import Predictor
from masksift.cli import Assignments
from masksift.config import Config
from masksift.data.dataset import Dataset
from masksift.data.demo import write_demo
from masksift.evaluation.decision import Decision
from masksift.networks.device import Compute
from masksift.pipeline import run_stages
from masksift.storage.run_folder import STAGES, RunFolder

_SHOWN = ("pseudo_label", "train", "export", "gate")


def row(config: Config, run: RunFolder) -> list[str]:
    seconds: dict[str, float] = {}
    for stage in STAGES:
        start = time.perf_counter()
        run_stages([stage], run, config)
        seconds[stage] = time.perf_counter() - start
    metrics, dataset = Decision.load(run.stage("gate")).metrics(), Dataset.load(run.stage("ingest"))
    predictor, images = Predictor(run.root), [dataset.path(sample.image) for sample in dataset.validation]
    predictor.predict(images[0])
    start = time.perf_counter()
    for image in images:
        predictor.predict(image)
    speed = f"{len(images) / (time.perf_counter() - start):.0f} ({predictor.device}, {predictor.card.precision})"
    peak = f"{torch.cuda.max_memory_allocated() / 2**30:.1f}" if Compute.choose().is_gpu else ""
    return [f"{metrics['miou']:.1f}", *(f"{seconds[stage]:.0f}" for stage in _SHOWN), peak, speed]


def main(
    data: Annotated[Path | None, typer.Argument()] = None,
    only: Annotated[list[str], typer.Option(metavar="SET")] = ["kvasir", "camvid"],  # noqa: B006 - only read
    assignments: Assignments = None,
) -> None:
    compute = Compute.choose()
    print(f"{torch.cuda.get_device_name() if compute.is_gpu else 'No GPU'}: {compute}, torch {torch.__version__}\n")
    titles = ["Set", "mIoU", *(f"{stage}, s" for stage in _SHOWN), "Peak GiB", "Images/s"]
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    for name in only if data else ["demo"]:
        with tempfile.TemporaryDirectory() as scratch:
            work = Path(scratch)
            os.environ["MASKSIFT_CACHE"] = str(work / "cache")
            if compute.is_gpu:
                torch.cuda.reset_peak_memory_stats()
            if not data:
                write_demo(work / "demo")
            sources = data_settings(data, name) if data else {"data.sources": [work / "demo"]}
            config = Config().with_settings(sources).with_assignments(assignments or ())
            print(f"| {' | '.join([name, *row(config, RunFolder(work / 'run'))])} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
