"""The stages wired to a run folder. `masksift run` calls them in turn, and `dvc repro` one at a time."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from masksift.artifacts import write_atomically
from masksift.config import Config, NetworkConfig, PathLike, Sources, resolve_config
from masksift.errors import MasksiftError
from masksift.monitoring import monitored
from masksift.progress import say
from masksift.reporting.decision import METRICS_FILE, REPORT_FILE, Decision
from masksift.run_folder import STAGES, RunFolder, Stage
from masksift.stages.deploy import deploy
from masksift.stages.export import export
from masksift.stages.gate import gate
from masksift.stages.ingest import ingest
from masksift.stages.pseudo_label import pseudo_label
from masksift.stages.train import train
from masksift.stages.validate import validate


@dataclass(frozen=True)
class RunResult:
    approved: bool
    reasons: list[str]
    metrics: dict[str, Any]


def run(
    sources: Sources = (),
    *,
    out: PathLike,
    val: PathLike | None = None,
    config: Config | PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
) -> RunResult:
    """Perform every stage, skipping what is unchanged. `settings` holds dotted keys, as `--set` does."""
    resolved, folder = resolve_config(sources, val, config, settings), RunFolder(Path(out))
    run_stages(STAGES, folder, resolved.without_idle_labeler())
    if not _leads():
        return RunResult(True, ["Only the first process of a torchrun job gates and deploys."], {})
    decision = Decision.load(folder.stage("gate"))
    return RunResult(decision.approved, decision.reasons, decision.metrics())


def run_stages(stages: Sequence[Stage], folder: RunFolder, config: Config) -> None:
    if _leads():
        with claimed(folder, config):
            for stage in stages:
                with monitored(stage, folder.root.resolve().name, config.monitoring) as metrics:
                    _run_stage(stage, folder, config)
                    if stage == "gate":
                        metrics.gate(Decision.load(folder.stage("gate")).metrics())
    elif "train" in stages:
        _run_stage("train", folder, config)


def _run_stage(stage: Stage, folder: RunFolder, config: Config) -> None:
    at, out = folder.stage, folder.stage(stage)
    match stage:
        case "ingest":
            ingest(folder.repository, out, config.data, config.checks)
        case "pseudo_label":
            if not out.exists() and config.train.network.trunk != NetworkConfig().trunk:
                from masksift.networks.trunks import architecture_of

                architecture_of(config.train.network.trunk)  # a misspelt name should not wait for the labelling
            pseudo_label(at("ingest"), out, config.labelling)
        case "validate":
            validate(at("ingest"), at("pseudo_label"), out, config.checks)
        case "train":
            train(at("ingest"), at("pseudo_label"), at("validate"), folder.checkpoints, out, config.train, config.seed)
        case "export":
            export(at("ingest"), at("train"), out, config.export)
        case "gate":
            inputs = at("ingest"), at("pseudo_label"), at("validate"), at("train"), at("export")
            say(str(gate(*inputs, folder.repository, out, config.gate)))
            publish_results(out, folder)
        case "deploy":
            deploy(at("ingest"), at("export"), at("gate"), folder.repository, out, config)


def publish_results(gate_folder: Path, folder: RunFolder) -> None:
    for name in (METRICS_FILE, REPORT_FILE):
        write_atomically(folder.root / name, (gate_folder / name).read_bytes())


def _leads() -> bool:
    """False in the processes of a torchrun job that only help to train."""
    return os.environ.get("RANK", "0") == "0"


@contextmanager
def claimed(folder: RunFolder, config: Config) -> Iterator[None]:
    """Hold the run folder, once it is clear that writing there harms nothing."""
    for source in config.data.all_sources:
        if not source.exists():
            raise MasksiftError(f"{source}: no such folder or file. Check the path.")
        if folder.root.resolve().is_relative_to(source.resolve()):
            raise MasksiftError(
                f"{folder.root}: lies inside the source {source}, which is only read. Choose another --out."
            )
    stages = folder.stage("ingest").parent
    for name, mark in ((METRICS_FILE, b'"masks_only_miou"'), (REPORT_FILE, b'content="masksift"')):
        if not stages.exists() and (file := folder.root / name).exists() and mark not in file.read_bytes():
            raise MasksiftError(f"{folder.root}: holds a {name} of something else. Choose another --out.")
    stages.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(stages / ".lock").acquire(blocking=False)
    except Timeout as error:
        raise MasksiftError(
            f"{folder.root}: another masksift is running in it. Wait, or choose another --out."
        ) from error
    with lock:
        yield
