"""What a Kubeflow run asks of the cluster."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from masksift.runtime.errors import MasksiftError

USER = 10001  # the Dockerfile's
HUB_SECRET, HUB_KEYS = "masksift-huggingface", ("HF_TOKEN", "HF_ENDPOINT", "HF_HUB_OFFLINE")


class Request(NamedTuple):
    """Kubernetes quantities. Kubeflow's driver reads them as text, and takes a number for no request at all."""

    cores: str
    memory: str
    gpus: str


@dataclass(frozen=True)
class Resources:
    nodes: int
    gpus: int  # of each training node
    cores: float  # of each process, as is the memory
    gibibytes: float

    def __post_init__(self) -> None:
        if self.nodes < 1 or self.gpus < 0 or not (self.cores > 0 and self.gibibytes > 0):
            raise MasksiftError("nodes, cores and memory must be above 0, and gpus at least 0. Correct the parameters.")

    @property
    def processes(self) -> int:
        return max(self.gpus, 1)

    @property
    def worker(self) -> Request:
        """For labelling, export and the gate."""
        return self._request(1, min(self.gpus, 1))

    @property
    def training_node(self) -> Request:
        return self._request(self.processes, self.gpus)

    @property
    def training_step(self) -> Request:
        """With several nodes, the step only waits for its TrainJob."""
        return self.training_node if self.nodes == 1 else Request("100m", "512Mi", "0")

    def _request(self, processes: int, gpus: int) -> Request:
        cores, memory = round(1000 * processes * self.cores), round(1024 * processes * self.gibibytes)
        return Request(f"{cores}m", f"{memory}Mi", str(gpus))


@dataclass(frozen=True)
class Cluster:
    volume: Path
    volume_claim: str
    image: str
    resources: Resources


def require_gpus(count: int) -> None:
    """Without this, a pod that lacks its GPUs would work on the CPU for days."""
    if not count:
        return
    import torch

    if (found := torch.cuda.device_count() if torch.cuda.is_available() else 0) < count:
        raise MasksiftError(
            f"This step asked for {count} GPU{'s' * (count > 1)}, but PyTorch finds {found}. "
            "Check the node's driver and device plugin, or submit with --gpus 0."
        )
