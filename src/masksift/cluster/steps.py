"""What every Kubeflow step does around its stage."""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from masksift.cluster.resources import require_gpus
from masksift.cluster.volume import take_published
from masksift.config import Config, parse_config
from masksift.pipeline import perform
from masksift.report.monitoring import StageMetrics, monitored
from masksift.runtime.errors import plain_errors
from masksift.storage.run_folder import RunFolder, Stage

RUN_NAME = "kubeflow"


@contextmanager
def step(name: str, settings: str, gpus: int = 0) -> Iterator[tuple[Config, StageMetrics]]:
    """The step stops unless it finds that many `gpus`."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # so that a stopped run cleans up
    with plain_errors():
        config = parse_config(settings, "config")
        with monitored(name, RUN_NAME, config.monitoring) as metrics:
            require_gpus(gpus)
            yield config, metrics


def perform_step(stage: Stage, inputs: Sequence[Any], out: Any, volume: str, config: Config, **options: Any) -> Any:
    """`inputs` and `out` are Kubeflow's artifacts."""
    if stage in ("pseudo_label", "export"):  # Kubeflow's own cache misses these if only the validation images change
        take_published(stage, Path(volume), Path(out.path))
    folders = [Path(artifact.path) for artifact in inputs]
    return perform(stage, folders, RunFolder(Path(volume)), Path(out.path), config, **options)
