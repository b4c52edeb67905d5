"""What the training images are like: the measurements from which the network's resolution and inputs follow."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from masksift.data.dataset import Dataset
from masksift.data.masks import boxes_around, labels_in, width_of
from masksift.data.records import IGNORE, Sample
from masksift.data.sensor import input_spec
from masksift.data.symmetry import Symmetry, symmetry
from masksift.imaging import InputSpec, Layout, Pixels, Size
from masksift.runtime.parallel import parallel_map
from masksift.storage.artifacts import code_version
from masksift.storage.cache import Value, cache_folder, read_cached, write_cached

_LOOKED_AT = 30  # masks, or images
_RARE = 0.1  # of those masks. One sliver of a class says little about it


@dataclass(frozen=True)
class Fingerprint:
    size: Size  # the median
    side: float  # of a square with the median area
    longest: float  # the median of the longer sides
    aspect: float  # width over height, if nearly all images are clearly wide or clearly tall. Otherwise 1
    are_tiffs: bool
    small_object: float  # the side of one in the first quartile, as a share of its image's side
    narrowest: float  # the typical width of the narrowest class, likewise
    input: InputSpec


def _kept(dataset: Dataset, settings: Any, kind: type[Value], measure: Callable[[], Value]) -> Value:
    """Every network of a run asks again."""
    entry = cache_folder("fingerprints", [code_version(), settings]) / f"{dataset.training_digest()}.json"
    if (value := read_cached(entry, kind)) is None:
        write_cached(entry, value := measure())
    return value


def fingerprint(dataset: Dataset) -> Fingerprint:
    samples = dataset.training()
    sizes = np.array([sample.size for sample in samples])
    low, high = np.quantile(sizes[:, 1] / sizes[:, 0], [0.1, 0.9]).tolist()
    return Fingerprint(
        (int(np.median(sizes[:, 0])), int(np.median(sizes[:, 1]))),
        float(np.median(sizes.prod(1))) ** 0.5,
        float(np.median(sizes.max(1))),
        min(low, 4) if low > 1.3 else max(high, 1 / 4) if high < 1 / 1.3 else 1,
        all(sample.image.path.lower().endswith((".tif", ".tiff")) for sample in samples),
        *_kept(dataset, "objects", tuple[float, float], lambda: _object_sizes(dataset)),
        _kept(dataset, "input", InputSpec, lambda: input_spec(dataset)),
    )


def _object_sizes(dataset: Dataset) -> tuple[float, float]:
    areas = [box.area / math.prod(one.size) for one in dataset.training("boxes", "mixed") for box in one.boxes]
    widths: dict[int, list[float]] = {}
    for sample in dataset.training("mask")[:_LOOKED_AT]:
        mask = dataset.true_mask(sample)
        areas += [box.area / mask.size for box in boxes_around(mask, dataset.background)]
        for label in set(labels_in(mask)) - {dataset.background}:
            widths.setdefault(label, []).append(width_of(mask == label) / mask.size**0.5)
    return float(np.quantile(areas or [1], 0.25)) ** 0.5, float(min(map(np.median, widths.values()), default=1))


def coarsened_ious(dataset: Dataset, cells: float) -> list[float]:
    """For each class but the rarest, the IoU that its masks keep on a grid of so many cells a side."""

    def overlaps(sample: Sample) -> NDArray[np.int64]:
        mask, counts = dataset.true_mask(sample), np.zeros((2, IGNORE + 1), np.int64)
        grid = [max(1, round(side * cells / mask.size**0.5)) for side in mask.shape[::-1]]
        best, kept = np.zeros(mask.shape, np.uint8), np.full_like(mask, IGNORE)
        for label in labels_in(mask):
            small = cv2.resize((mask == label) * np.uint8(255), grid, interpolation=cv2.INTER_AREA)
            share = cv2.resize(small, mask.shape[::-1])
            kept[share > best] = label
            np.maximum(best, share, out=best)
        for label in labels_in(mask):
            true, said = mask == label, (kept == label) & (mask != IGNORE)
            counts[:, label] = np.count_nonzero(true & said), np.count_nonzero(true | said)
        return counts

    def measure() -> list[float]:
        masks = dataset.training("mask")[:_LOOKED_AT]
        shared, joint = np.reshape(list(parallel_map(overlaps, masks)), (-1, 2, IGNORE + 1)).swapaxes(0, 1)
        shown = np.count_nonzero(joint, 0) > _RARE * len(masks)
        return (100 * shared.sum(0)[shown] / joint.sum(0)[shown]).tolist()

    return _kept(dataset, ["coarsened", cells], list[float], measure)


class Levels(NamedTuple):
    moments: tuple[tuple[float, float], ...]  # the mean and spread of each of the network's channels
    exposure: float  # how far the images' brightness differs, as a share


def levels(dataset: Dataset, spec: InputSpec) -> Levels:
    def thumbnail(sample: Sample) -> Pixels:
        return dataset.picture(sample, Layout((1, 1), input=spec)).pixels(64, 64).reshape(-1, spec.channels)

    def measure() -> Levels:
        values = np.stack(list(parallel_map(thumbnail, dataset.training()[:_LOOKED_AT])))
        means, spreads = values.mean((0, 1)).round().tolist(), values.std((0, 1)).clip(4).round().tolist()
        return Levels(tuple(zip(means, spreads, strict=True)), float(np.log(values.mean((1, 2)) + 1).std()))

    return _kept(dataset, ["levels", spec], Levels, measure)


def stroke_gap(dataset: Dataset) -> float:
    """How far a stroke on an object typically lies from one of another class, as a share of the image's side."""

    def gap(sample: Sample) -> float:
        marks = dataset.marks(sample)
        distances = [
            cv2.distanceTransform(((marks == label) | (marks == IGNORE)).view(np.uint8), cv2.DIST_L2, 3)[marks == label]
            for label in set(labels_in(marks)) - {dataset.background}
        ]
        side = marks.size**0.5  # also stands in for the endless distance where no other class is marked
        return float(np.median(np.concatenate(distances).clip(max=side))) / side if distances else 1

    samples = dataset.training("sparse")[:_LOOKED_AT]
    return _kept(dataset, "stroke gap", float, lambda: float(np.median(list(parallel_map(gap, samples)))))


def symmetry_of(dataset: Dataset) -> Symmetry:
    return _kept(dataset, "symmetry", Symmetry, lambda: symmetry(dataset))
