"""Pseudo-labels on disk: one two-channel PNG per image, named by the image's digest."""

from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from masksift.data.records import Sample
from masksift.imaging import Pixels

TABLES_FILE = "tables.json"


class Basis(IntEnum):
    """Why a pixel has its pseudo-label."""

    CERTAIN = 0  # a true outline, or a region to ignore
    IN_BOX = 1
    OUTSIDE = 2  # of every box, in a source that marks every class
    UNMARKED = 3  # outside every box, but objects here may have no box


class PseudoLabel(NamedTuple):
    labels: Pixels
    basis: Pixels


class PseudoLabelStore:
    def __init__(self, artifact: Path) -> None:
        self._folder = artifact / "labels"

    def __contains__(self, sample: Sample) -> bool:
        return self._file(sample).exists()

    def write(self, sample: Sample, pseudo_label: PseudoLabel) -> None:
        self._folder.mkdir(exist_ok=True)
        Image.fromarray(np.dstack(pseudo_label)).save(self._file(sample), compress_level=1)

    def read(self, sample: Sample) -> PseudoLabel:
        with Image.open(self._file(sample)) as image:
            return PseudoLabel(*map(np.asarray, image.split()))

    def _file(self, sample: Sample) -> Path:
        return self._folder / f"{sample.digest}.png"
