"""What a trained network makes of each training image. It is saved beside the network, and read without torch."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

_IMAGES_FILE, _EMBEDDINGS_FILE = "_insights.json", "_embeddings.npy"


class Insight(msgspec.Struct):
    digest: str
    uncertainty: float  # the share of its pixels that the network expects to get wrong
    classes: list[int]  # those that its labels name or the network sees


@dataclass
class Insights:
    images: list[Insight]
    embeddings: NDArray[np.float16]  # one row for each image

    def save(self, folder: Path) -> None:
        (folder / _IMAGES_FILE).write_bytes(msgspec.json.encode(self.images))
        np.save(folder / _EMBEDDINGS_FILE, self.embeddings)

    @classmethod
    def load(cls, folder: Path) -> "Insights":
        images = msgspec.json.decode((folder / _IMAGES_FILE).read_bytes(), type=list[Insight])
        return cls(images, np.load(folder / _EMBEDDINGS_FILE))
