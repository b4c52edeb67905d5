"""What every Kubeflow step does around its stage."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from masksift.cluster.resources import require_gpus
from masksift.config import Config, parse_config
from masksift.errors import plain_errors
from masksift.monitoring import StageMetrics, monitored


@contextmanager
def step(name: str, settings: str, gpus: int = 0) -> Iterator[tuple[Config, StageMetrics]]:
    """The step stops unless it finds that many `gpus`."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # so that a stopped run cleans up
    with plain_errors():
        config = parse_config(settings, "config")
        with monitored(name, "kubeflow", config.monitoring) as metrics:
            require_gpus(gpus)
            yield config, metrics
