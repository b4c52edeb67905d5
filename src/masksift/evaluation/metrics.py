"""Scores from a confusion matrix. All run from 0 to 100."""

from collections.abc import Iterable, Sequence
from typing import Any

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

    shape: tuple[int, int]  # the true classes, and the model's
    cells: dict[str, list[tuple[int, int, int]]]  # by image: a true class, a predicted one, and their pixels
    profile: Profile | None = None

    @classmethod
    def of(cls, masks: Iterable[tuple[str, Pixels, Pixels]], shape: tuple[int, int]) -> "Evaluation":
        """From each image's name, true mask and prediction."""
        return cls(shape=shape, cells={image: _cells(truth, predicted) for image, truth, predicted in masks})

    def confusion(self, images: Iterable[str] | None = None) -> Confusion:
        """Rows are true classes."""
        cells = [cell for image in (self.cells if images is None else images) for cell in self.cells[image]]
        true, predicted, pixels = np.array(cells, np.int64).reshape(-1, 3).T
        np.add.at(total := np.zeros(self.shape, np.int64), (true, predicted), pixels)
        return total

    def relabelled(self, true_to: Sequence[int | None], predicted_to: Sequence[int | None], count: int) -> "Evaluation":
        """Onto `count` classes. Pixels of a true class with no place are left out, and such predictions are wrong."""
        columns = [count if label is None else label for label in predicted_to]
        cells = {
            image: [(row, columns[said], pixels) for true, said, pixels in own if (row := true_to[true]) is not None]
            for image, own in self.cells.items()
        }
        return Evaluation(shape=(count, count + 1), cells=cells)

    def overlaps(self) -> NDArray[np.float64]:
        """(images, 2, classes): the pixels of each intersection and union."""
        return np.array([_overlaps(self.confusion([image])) for image in self.cells], np.float64)

    def image_ious(self) -> dict[str, float]:
        """A stray pixel of another class would halve an image's own mIoU, so its classes are weighed by their area."""
        ious = zip(self.cells, iou(*self.overlaps().sum(2).T).tolist(), strict=True)
        return {image: value for image, value in ious if self.cells[image]}

    def resampled_ious(self) -> NDArray[np.float64]:
        """For a bootstrap. Every model meets the same resamples of the same images, so differences are paired."""
        count = len(self.cells)
        draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
        return iou(*np.tensordot(draws, self.overlaps(), 1).swapaxes(0, 1))


def iou(intersection: NDArray[Any], union: NDArray[Any]) -> NDArray[np.float64]:
    """NaN where there is neither."""
    return 100 * intersection / np.where(union > 0, union, np.nan)


def mean_of_present(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.nansum(scores, -1) / np.maximum(np.isfinite(scores).sum(-1), 1)


def interval(resampled: NDArray[np.float64]) -> tuple[float, float]:
    """At 95 %."""
    low, high = np.quantile(resampled, [0.025, 0.975]).tolist()
    return low, high


def _overlaps(confusion: Confusion) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    hits = confusion.diagonal()
    return hits, confusion.sum(1) + confusion.sum(0)[: len(hits)] - hits


def _cells(truth: Pixels, predicted: Pixels) -> list[tuple[int, int, int]]:
    counts = confusion_of(truth, predicted, IGNORE)
    return [(true, said, int(counts[true, said])) for true, said in np.argwhere(counts).tolist()]


def confusion_of(truth: Pixels, predicted: Pixels, class_count: int) -> Confusion:
    """Rows are true classes. One extra column counts predictions of no known class."""
    cells = truth.astype(np.uint16) << 8 | np.minimum(predicted, class_count)
    return np.bincount(cells.ravel(), minlength=256 * 256).reshape(256, 256)[
        : min(class_count, IGNORE), : class_count + 1
    ]


def scores_of(confusion: Confusion, classes: list[str]) -> Scores:
    hits, unions = _overlaps(confusion)
    ious, dice = iou(hits, unions), iou(2 * hits, unions + hits)

    def by_class(values: NDArray[np.float64]) -> dict[str, float | None]:
        return {name: float(values[i]) if unions[i] else None for i, name in enumerate(classes)}

    return Scores(
        miou=float(mean_of_present(ious)),
        dice=float(mean_of_present(dice)),
        pixel_accuracy=100 * hits.sum() / max(confusion.sum(), 1),
        class_iou=by_class(ious),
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
    return float(mean_of_present(iou(*_overlaps(confusion))[confusion.any(1)]))
