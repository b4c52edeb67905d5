"""Train one segmentation model from masks, boxes and unlabeled images, and serve it with Triton."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# These libraries report usage by default, and read their switch when they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# A thread that spins while it waits for another holds the very core which that one needs, unless all cores are free.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")

if TYPE_CHECKING:
    from masksift.inference.predictor import Predictor
    from masksift.inference.segmentation import Segmentation
    from masksift.pipeline import run
    from masksift.report.check import check
    from masksift.reviewing.review import review
    from masksift.runtime.errors import MasksiftError
    from masksift.serving.client import Client

__all__ = ["Client", "MasksiftError", "Predictor", "Segmentation", "check", "review", "run"]

_HOMES = {
    "Client": "serving.client",
    "MasksiftError": "runtime.errors",
    "Predictor": "inference.predictor",
    "Segmentation": "inference.segmentation",
    "check": "report.check",
    "review": "reviewing.review",
    "run": "pipeline",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that no command pays for another's libraries."""
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"masksift.{_HOMES[name]}"), name)
