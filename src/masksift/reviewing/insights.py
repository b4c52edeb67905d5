"""What a trained network makes of each training image. It is saved beside the network, and read without torch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from masksift.data.records import Box
from masksift.imaging import Pixels

_IMAGES_FILE, _WORDS_FILE, _TRUST_FILE = "_insights.json", "_words.npy", "_trust.npz"

UNTRAINED = 1.0  # the uncertainty of every image while there is no network

Maps = NDArray[np.float32]  # (channels, height, width)
Fault = Literal["wrong class", "missing object", "misplaced box", "loose box", "faulty mask"]


class Concern(msgspec.Struct):
    fault: Fault
    score: float  # from 0 to 1
    box: Box  # the labelled object or, if there is none, what the network sees
    seen: int  # the class that the network sees there

    def reason(self, classes: list[str]) -> str:
        box, name, seen = self.box, classes[self.box.label], classes[self.seen]
        where = f"at ({box.x0}, {box.y0}) to ({box.x1}, {box.y1})"
        return f"{self.fault.capitalize()}: " + {
            "wrong class": f"the {name} {where} looks like {seen}.",
            "missing object": f"the {seen} {where} has no label.",
            "misplaced box": f"the box {where} misses much of its {name}.",
            "loose box": f"the box {where} is larger than its {name}.",
            "faulty mask": f"what is marked as {name} {where} looks like {seen}.",
        }[self.fault]  # fmt: skip


class Insight(msgspec.Struct):
    digest: str
    uncertainty: float  # the share of its pixels that the network expects to get wrong
    classes: list[int]  # those that its labels name or the network sees
    concerns: list[Concern] = []  # the gravest first


@dataclass
class Insights:
    images: list[Insight]  # in the order of `Dataset.training`
    words: NDArray[np.float16]  # each image's `Vocabulary.tally`
    trust: dict[str, Pixels] = field(default_factory=dict)  # CAM-Net's weights by image, coarse, from 0 to 255

    def suspects(self) -> list[Insight]:
        return sorted((one for one in self.images if one.concerns), key=lambda one: -one.concerns[0].score)

    def save(self, folder: Path) -> None:
        (folder / _IMAGES_FILE).write_bytes(msgspec.json.encode(self.images))
        np.save(folder / _WORDS_FILE, self.words)
        np.savez_compressed(folder / _TRUST_FILE, allow_pickle=False, **self.trust)

    @classmethod
    def load(cls, folder: Path) -> "Insights":
        images = msgspec.json.decode((folder / _IMAGES_FILE).read_bytes(), type=list[Insight])
        return cls(images, np.load(folder / _WORDS_FILE), np.load(folder / _TRUST_FILE))
