"""What the local predictor and the gRPC client both return."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from masksift.imaging import Pixels


@dataclass(frozen=True)
class Segmentation:
    mask: Pixels  # indices into `classes`, at the size of the upright image
    classes: list[str]
    digest: str  # of the model that answered
    confidence: Pixels | None = None  # the probability of each pixel's class, from 0 to 255


class Segmenter(Protocol):
    @property
    def classes(self) -> list[str]: ...

    def segment(self, image: str | Path | bytes, confidence: bool = False) -> Segmentation: ...
