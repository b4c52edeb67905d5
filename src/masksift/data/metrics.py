"""Scores from a confusion matrix. All run from 0 to 100."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from masksift.data.records import IGNORE
from masksift.imaging import Pixels

Confusion = NDArray[np.int64]

_RESAMPLES = 1000


class Scores(BaseModel):
    """Means are over the classes that occur in the truth or the prediction. Other classes score None."""

    miou: float
    dice: float
    pixel_accuracy: float
    class_iou: dict[str, float | None]
    class_dice: dict[str, float | None]


class Profile(BaseModel):
    """What a model's predictions look like on average. Served images are compared with it."""

    class_shares: list[float]
    confidence: float


class Evaluation(BaseModel):
    """A model on some images. Each image keeps its own counts, so that subsets can be scored and resampled."""

    confusion: list[list[int]]
    counts: dict[str, dict[int, tuple[int, int]]]  # by image and class: the pixels of the intersection and the union
    profile: Profile | None = None

    @classmethod
    def of(cls, confusions: Iterable[tuple[str, Confusion]], class_count: int) -> "Evaluation":
        total, counts = np.zeros((class_count, class_count + 1), np.int64), {}
        for image, confusion in confusions:
            total += confusion
            hits = confusion.diagonal()
            unions = confusion.sum(1) + confusion.sum(0)[:-1] - hits
            counts[image] = {label: (int(hits[label]), int(unions[label])) for label in unions.nonzero()[0].tolist()}
        return cls(confusion=total.tolist(), counts=counts)

    def miou(self, images: Iterable[str]) -> float:
        return float(_miou(self._table(list(images)).sum(0)))

    def resampled_mious(self, images: list[str]) -> NDArray[np.float64]:
        """For a bootstrap. Every model meets the same resamples of the same images, so differences are paired."""
        table = self._table(images)
        draws = np.random.default_rng(0).multinomial(len(images), np.full(len(images), 1 / len(images)), _RESAMPLES)
        return _miou(np.tensordot(draws, table, 1))

    def _table(self, images: list[str]) -> NDArray[np.float64]:
        table = np.zeros((len(images), len(self.confusion), 2))
        for row, image in zip(table, images, strict=True):
            for label, counts in self.counts[image].items():
                row[label] = counts
        return table


def _miou(counts: NDArray[np.float64]) -> NDArray[np.float64]:
    hits, unions = counts[..., 0], counts[..., 1]
    return 100 * (hits / np.maximum(unions, 1)).sum(-1) / np.maximum((unions > 0).sum(-1), 1)


def confusion_of(truth: Pixels, predicted: Pixels, class_count: int) -> Confusion:
    """Rows are true classes. One extra column counts predictions of no known class."""
    cells = truth.astype(np.uint16) << 8 | np.minimum(predicted, class_count)
    return np.bincount(cells.ravel(), minlength=256 * 256).reshape(256, 256)[
        : min(class_count, IGNORE), : class_count + 1
    ]


def scores_of(confusion: Confusion, classes: list[str]) -> Scores:
    hits = confusion.diagonal()
    sizes = confusion.sum(1) + confusion.sum(0)[:-1]
    present = sizes > 0
    iou, dice = 100 * hits / np.maximum(sizes - hits, 1), 200 * hits / np.maximum(sizes, 1)

    def by_class(values: NDArray[np.float64]) -> dict[str, float | None]:
        return {name: float(values[i]) if present[i] else None for i, name in enumerate(classes)}

    return Scores(
        miou=iou.sum() / max(present.sum(), 1),
        dice=dice.sum() / max(present.sum(), 1),
        pixel_accuracy=100 * hits.sum() / max(confusion.sum(), 1),
        class_iou=by_class(iou),
        class_dice=by_class(dice),
    )


def commonest_class_miou(confusion: Confusion, classes: list[str]) -> float:
    """What always predicting the commonest true class would score."""
    true_pixels = confusion.sum(1)
    constant = np.zeros_like(confusion)
    constant[:, true_pixels.argmax()] = true_pixels
    return scores_of(constant, classes).miou


def miou_of_true_classes(confusion: Confusion) -> float:
    """For few images, where one stray pixel of a class that none of them holds would move the usual mean by points."""
    hits, true_pixels = confusion.diagonal(), confusion.sum(1)
    ious = 100 * hits / np.maximum(true_pixels + confusion.sum(0)[:-1] - hits, 1)
    return float(ious.sum() / max(np.count_nonzero(true_pixels), 1))
