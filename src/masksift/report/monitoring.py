"""Metrics of short-lived processes for Prometheus, as text files for node_exporter or pushed to a Pushgateway."""

import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from prometheus_client import REGISTRY, CollectorRegistry, Gauge, generate_latest, push_to_gateway

from masksift.config import MonitoringConfig
from masksift.evaluation.decision import Decision
from masksift.report.trackers import Trackers
from masksift.runtime.errors import MasksiftError, first_line
from masksift.runtime.progress import say
from masksift.runtime.tracking import heard_by
from masksift.storage.artifacts import write_atomically

_PUSH_SECONDS = 10


class StageMetrics:
    def __init__(self, run: str, stage: str, trackers: Trackers) -> None:
        self._trackers = trackers
        self.registry, self.labels = CollectorRegistry(), {"run": run, "stage": stage}

    def set(self, name: str, description: str, value: float | None) -> None:
        if value is not None:
            self._gauge(name, description).labels(**self.labels).set(value)

    def gate(self, model: Path, gate: Path) -> None:
        """From the folders of these two stages."""
        self._trackers.results(model, gate)
        metrics = Decision.load(gate).metrics()
        self.set("gate_approved", "1 if the gate approved the candidate", metrics["approved"])
        self.set("miou", "The candidate's mIoU", metrics["miou"])
        self.set("masks_only_miou", "The mIoU of its masks-only baseline", metrics["masks_only_miou"])
        by_class = self._gauge("class_iou", "The candidate's IoU by class", "class")
        for name, iou in (metrics["class_iou"] or {}).items():
            if iou is not None:
                by_class.labels(*self.labels.values(), name).set(iou)

    def _gauge(self, name: str, description: str, *labels: str) -> Gauge:
        return Gauge(f"masksift_pipeline_{name}", description, [*self.labels, *labels], registry=self.registry)


@contextmanager
def monitored(stage: str, run: str, config: MonitoringConfig) -> Iterator[StageMetrics]:
    """Time a stage and export its metrics, also if it fails. Each has its own group, as it may be its own process."""
    trackers = Trackers(config, config.name or run)
    metrics, start, succeeded = StageMetrics(config.name or run, stage, trackers), time.monotonic(), False
    try:
        with closing(trackers), heard_by(trackers.point):
            yield metrics
        succeeded = True
    finally:
        metrics.set("stage_seconds", "Time that the stage last took", time.monotonic() - start)
        metrics.set("stage_succeeded", "1 if the stage last ended without an error", succeeded)
        metrics.set("stage_end_time_seconds", "Unix time at which the stage last ended", time.time())
        try:
            if config.textfile_folder:
                name = re.sub(r"\W", "_", f"masksift_{metrics.labels['run']}_{stage}")
                write_atomically(config.textfile_folder / f"{name}.prom", generate_latest(metrics.registry))
            if config.pushgateway:
                push_to_gateway(config.pushgateway, "masksift", metrics.registry, metrics.labels, _PUSH_SECONDS)
        except OSError as error:  # a model is worth more than its metrics
            say(f"warning: the metrics of {stage} could not be exported ({first_line(error)}). Check `monitoring`.")


@contextmanager
def client_metrics_to(file: Path | None) -> Iterator[None]:
    if file and file.exists() and not file.read_bytes().startswith(b"# HELP masksift_"):
        raise MasksiftError(f"{file}: exists and was not written by masksift, so it is kept. Name another file.")
    try:
        yield
    finally:
        if file:
            ours = [s.name for family in REGISTRY.collect() for s in family.samples if s.name.startswith("masksift_")]
            write_atomically(file, generate_latest(REGISTRY.restricted_registry(ours)))
