"""The stage graph, and its stages wired to a run folder. `masksift run`, DVC and Kubeflow all go through it."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from masksift import training
from masksift.config import Config, NetworkConfig, PathLike, Sources, resolve_config
from masksift.evaluation.decision import METRICS_FILE, REPORT_FILE, Decision
from masksift.report.monitoring import monitored
from masksift.runtime.errors import MasksiftError
from masksift.runtime.progress import say
from masksift.serving.repository import served_code
from masksift.stages import deploy, export, gate, ingest, pseudo_label, train, validate
from masksift.storage.artifacts import code_version, digest_of, write_atomically
from masksift.storage.pruning import cache_in_use
from masksift.storage.run_folder import STAGES, RunFolder, Stage


@dataclass(frozen=True)
class Node:
    """A stage's function is called with the folders of `inputs` and `state`, its output folder, and its settings."""

    function: Callable[..., Any]
    revision: int
    inputs: tuple[Stage, ...]
    sections: tuple[str, ...]  # of the config
    state: tuple[str, ...] = ()  # folders of the run that outlive a stage
    key: Callable[..., Any] = lambda *settings: None  # of the settings: what else decides its result
    borrowed: tuple[tuple[str, str], ...] = ()  # single keys of other sections, which follow its settings


GRAPH: dict[Stage, Node] = {
    "ingest": Node(
        ingest.ingest,
        ingest.REVISION,
        (),
        ("data", "checks"),
        ("repository", "last_ingest"),
        lambda _, __, start: [code_version(), train.start_digest(start)],
        (("train", "start_from"),),
    ),
    "pseudo_label": Node(
        pseudo_label.pseudo_label,
        pseudo_label.REVISION,
        ("ingest",),
        ("pseudo_label",),
        (),
        pseudo_label.pseudo_label_key,
    ),
    "validate": Node(validate.validate, validate.REVISION, ("ingest", "pseudo_label"), ("checks",)),
    "train": Node(train.train, training.REVISION, STAGES[:3], ("train", "seed"), ("checkpoints",), train.train_key),
    "export": Node(
        export.export, export.REVISION, ("ingest", "pseudo_label", "train"), ("export",), (), export.export_key
    ),
    "gate": Node(gate.gate, gate.REVISION, STAGES[:5], ("gate",), ("repository",), lambda _: served_code()),
    "deploy": Node(deploy.deploy, deploy.REVISION, ("ingest", "export", "gate"), ("deploy",), ("repository",)),
}


@dataclass(frozen=True)
class RunResult:
    """The gate's verdict, its `reasons` as sentences, and the `metrics` of `metrics.json`."""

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
    """Train, gate and deploy a model in the folder `out`. Stages that are unchanged are skipped.

    `config` names a YAML file of settings. `settings` holds dotted keys, as `--set` does, and wins over that file.
    """
    resolved, folder = resolve_config(sources, val, config, settings), RunFolder(Path(out))
    try:
        run_stages(STAGES, folder, resolved)
    except deploy.SupersededError as error:
        say(str(error))
        run_stages(["gate"], folder, resolved)  # so that the report and the metrics say so too
        return RunResult(False, [str(error)], Decision.load(folder.stage("gate")).metrics() | {"approved": False})
    if not _leads():
        return RunResult(True, ["Only the first process of a torchrun job gates and deploys."], {})
    decision = Decision.load(folder.stage("gate"))
    return RunResult(decision.approved, decision.reasons, decision.metrics())


def run_stages(stages: Sequence[Stage], folder: RunFolder, config: Config) -> None:
    if _leads():
        with claimed(folder, config), cache_in_use():
            for stage in stages:
                with monitored(stage, folder.root.resolve().name, config.monitoring) as metrics:
                    _run_stage(stage, folder, config)
                    if stage == "gate":
                        metrics.gate(folder.stage("train"), folder.stage("gate"))
    elif "train" in stages:
        _run_stage("train", folder, config)


def _run_stage(stage: Stage, folder: RunFolder, config: Config) -> None:
    out = folder.stage(stage)
    if stage == "pseudo_label" and not out.exists() and config.train.network.trunk != NetworkConfig().trunk:
        from masksift.networks.trunks import architecture_of

        architecture_of(config.train.network.trunk)  # a misspelt name should not wait for the labelling
    result = perform(stage, list(map(folder.stage, GRAPH[stage].inputs)), folder, out, config.resolved())
    if stage == "gate":
        say(str(result))
        publish_results(out, folder)


def perform(stage: Stage, inputs: Sequence[Path], run: RunFolder, out: Path, config: Config, **options: Any) -> Any:
    """`config` must be resolved."""
    node = GRAPH[stage]
    state = (getattr(run, name) for name in node.state)
    with cache_in_use():
        return node.function(*inputs, *state, out, *_settings(stage, config), **options)


def _settings(stage: Stage, config: Config) -> list[Any]:
    """A version records all settings, so deploy gets them whole."""
    own = [getattr(config, section) for section in GRAPH[stage].sections]
    borrowed = [getattr(getattr(config, section), key) for section, key in GRAPH[stage].borrowed]
    return [config] if stage == "deploy" else own + borrowed


def write_keys(folder: RunFolder, config: Config) -> None:
    """DVC sees neither code nor weights, so each of its stages depends on a file that stands for them."""
    for stage, node in GRAPH.items():
        key = digest_of([node.revision, node.key(*_settings(stage, config.resolved()))])
        write_atomically(folder.keys / stage, key.encode())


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
