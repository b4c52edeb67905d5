"""Train one segmentation model from masks, boxes and unlabeled images, and serve it with Triton."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# These libraries report usage by default, and read their switch when they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# A thread that spins while it waits for another holds the very core which that one needs, unless all cores are free.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

if TYPE_CHECKING:
    from masksift.exporting.standalone import export
    from masksift.inference.prediction_files import predict
    from masksift.inference.predictor import Predictor
    from masksift.inference.segmentation import Segmentation
    from masksift.pipeline import run
    from masksift.report.assessing import compare, evaluate
    from masksift.report.check import check
    from masksift.report.review import review
    from masksift.runtime.errors import MasksiftError
    from masksift.serving.client import Client
    from masksift.storage.pruning import cache

__all__ = [
    "Client",
    "MasksiftError",
    "Predictor",
    "Segmentation",
    "cache",
    "check",
    "compare",
    "evaluate",
    "export",
    "predict",
    "review",
    "run",
]

_HOMES = {
    "Client": "serving.client",
    "MasksiftError": "runtime.errors",
    "Predictor": "inference.predictor",
    "Segmentation": "inference.segmentation",
    "cache": "storage.pruning",
    "check": "report.check",
    "compare": "report.assessing",
    "evaluate": "report.assessing",
    "export": "exporting.standalone",
    "predict": "inference.prediction_files",
    "review": "report.review",
    "run": "pipeline",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that no command pays for another's libraries."""
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"masksift.{_HOMES[name]}"), name)
