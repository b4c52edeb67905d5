"""Which labels are likely wrong: where they contradict the network, or the other objects of their class."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from masksift.data.dataset import Dataset
from masksift.data.masks import boxes_around, resampled
from masksift.data.records import IGNORE, Box, Sample
from masksift.imaging import Pixels, Size, best_class
from masksift.reviewing.insights import Concern, Fault, Maps

_MOST_CONCERNS, _MOST_OBJECTS, _LEAST_SCORE = 3, 100, 0.05
_SURE_SHARE = 0.01  # of an image. Of an object this large the network's opinion counts half
_RIDGE = 1.0
# Beside a wrong class. These kinds of evidence raise more false alarms.
_GRAVITY: dict[Fault, float] = {"misplaced box": 0.85, "faulty mask": 0.7, "missing object": 0.6, "loose box": 0.6}


class Object(NamedTuple):
    box: Box
    embedding: NDArray[np.float16]
    network_votes: NDArray[
        np.float32
    ]  # the network's mean probability of each class that no other label there explains


class Signs(NamedTuple):
    objects: list[Object]
    concerns: list[Concern]  # those that need no other image


def signs_in(dataset: Dataset, sample: Sample, labels: Pixels | None, probabilities: Maps, features: Maps) -> Signs:
    """`labels` is the true mask or the pseudo-label."""
    if labels is None or sample.kind in ("unlabeled", "sparse"):
        return Signs([], [])
    grid, background = probabilities.shape[1:], dataset.background
    cells = resampled(labels, grid)
    if sample.kind == "mask":
        cells[(cells == background) & np.isin(best_class(probabilities), sample.unlabelled)] = IGNORE
        boxes = [_scaled(box, grid, sample.size) for box in boxes_around(cells, background)]
    else:
        boxes = [box for box in sample.boxes if box.label != IGNORE]
    explained = cells == np.arange(len(probabilities))[:, None, None]
    explained[list(dataset.open_classes(sample))] = True
    for box in sample.boxes if sample.kind != "mask" else ():
        explained[slice(None) if box.label == IGNORE else box.label, *_scaled(box, sample.size, grid).window] = True
    boxes = sorted(boxes, key=lambda box: -box.area)[:_MOST_OBJECTS]
    objects = [_object(box, sample, cells, probabilities, explained, features) for box in boxes]
    if sample.kind == "mask":
        return Signs(objects, list(_faulty_parts(sample, cells, probabilities)))
    predicted = best_class(probabilities)
    concerns = [*_unboxed_parts(sample, boxes, predicted, probabilities, explained, background)]
    return Signs(objects, concerns + [_looseness(box, sample, predicted, cells) for box in boxes])


def concerns_from(images: Sequence[Signs], class_count: int) -> Iterator[list[Concern]]:
    """The gravest of each image."""
    votes = iter(_votes_of_the_others([one for image in images for one in image.objects], class_count))
    for image in images:
        found = [_wrong_class(one, next(votes)) for one in image.objects] + image.concerns
        gravest = sorted((one for one in found if one.score > _LEAST_SCORE), key=lambda one: -one.score)
        yield [one for rank, one in enumerate(gravest) if not _repeats(one, gravest[:rank])][:_MOST_CONCERNS]


def _repeats(concern: Concern, graver: Sequence[Concern]) -> bool:
    """An object with the wrong class also looks like a missing one of the right class."""
    if concern.fault != "missing object":
        return False
    x, y = np.reshape(concern.box.edges, (2, 2)).mean(0)
    boxes = (one.box for one in graver if one.fault == "wrong class" and one.seen == concern.seen)
    return any(box.x0 <= x < box.x1 and box.y0 <= y < box.y1 for box in boxes)


def _scaled(box: Box, size: Size, to: Size) -> Box:
    """The cells that it touches."""
    (x0, x1), (y0, y1) = np.multiply(box.edges[::2], to[1] / size[1]), np.multiply(box.edges[1::2], to[0] / size[0])
    return Box(box.label, int(x0), int(y0), min(int(np.ceil(x1)), to[1]), min(int(np.ceil(y1)), to[0]))


def _sureness(share: float) -> float:
    return float(share / (share + _SURE_SHARE))


def _object(
    box: Box, sample: Sample, cells: Pixels, probabilities: Maps, explained: NDArray[np.bool_], features: Maps
) -> Object:
    window = _scaled(box, sample.size, cells.shape).window
    region = np.zeros(cells.shape, np.float32)
    region[window] = (cells[window] == box.label) + 1e-3
    region /= region.sum()
    unexplained = ~explained[:, *window]
    unexplained[box.label] = True
    network_votes = (probabilities[:, *window] * unexplained * region[window]).sum((1, 2))
    embedding = np.tensordot(features, cv2.resize(region, features.shape[:0:-1], interpolation=cv2.INTER_AREA))
    return Object(box, (embedding / (np.linalg.norm(embedding) + 1e-9)).astype(np.float16), network_votes)


def _votes_of_the_others(objects: list[Object], class_count: int) -> NDArray[np.float32]:
    """Each object's classes by a ridge regression on all the others, which cannot have learned its label by heart."""
    if not objects:
        return np.empty((0, class_count), np.float32)
    embeddings = np.array([one.embedding for one in objects], np.float32)
    labels = np.eye(class_count, dtype=np.float32)[[one.box.label for one in objects]]
    spread = embeddings @ np.linalg.inv(
        embeddings.T @ embeddings + _RIDGE * np.eye(embeddings.shape[1], dtype=np.float32)
    )
    leverage = (spread * embeddings).sum(1, keepdims=True)
    return ((spread @ (embeddings.T @ labels) - leverage * labels) / (1 - leverage)).clip(0, 1)


def _wrong_class(one: Object, votes: NDArray[np.float32]) -> Concern:
    support = (one.network_votes + votes) / 2
    others = np.where(np.arange(len(votes)) == one.box.label, 0, support)
    return Concern(
        "wrong class", float(others.max() * (1 - support[one.box.label]) ** 2), one.box, int(others.argmax())
    )


def _parts(pixels: NDArray[np.bool_], label: int) -> Iterator[tuple[Box, NDArray[np.bool_]]]:
    """The largest connected ones."""
    _, numbers, stats, _ = cv2.connectedComponentsWithStats(pixels.view(np.uint8))
    for number in np.argsort(-stats[1:, 4], kind="stable")[:_MOST_CONCERNS] + 1:
        x, y, width, height, _ = stats[number].tolist()
        yield Box(label, x, y, x + width, y + height), numbers == number


def _faulty_parts(sample: Sample, cells: Pixels, probabilities: Maps) -> Iterator[Concern]:
    doubt = 1 - np.take_along_axis(probabilities, np.minimum(cells, len(probabilities) - 1)[None], 0)[0]
    disputed = cv2.morphologyEx(((doubt > 0.5) & (cells != IGNORE)).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3)))
    for box, part in _parts(disputed.view(bool), 0):
        marked, seen = int(np.bincount(cells[part]).argmax()), int(probabilities[:, part].sum(1).argmax())
        where = _scaled(Box(marked, *box.edges), cells.shape, sample.size)
        if seen != marked:
            weight = float(doubt[part].mean()) * _sureness(part.mean())
            yield Concern("faulty mask", _GRAVITY["faulty mask"] * weight, where, seen)


def _unboxed_parts(
    sample: Sample,
    boxes: list[Box],
    predicted: Pixels,
    probabilities: Maps,
    explained: NDArray[np.bool_],
    background: int,
) -> Iterator[Concern]:
    """What the network sees outside the boxes of its class: an object of its own, or the rest of one that has a box."""
    for label in (
        set(np.unique(predicted).tolist()) - {background} if background != IGNORE else sample.labels - {IGNORE}
    ):
        seen = predicted == label
        own = [(box, _scaled(box, sample.size, seen.shape)) for box in boxes if box.label == label]
        for extent, part in _parts(seen & ~explained[label], label):
            weight = float(probabilities[label][part].mean()) * _sureness(part.mean())
            near = cv2.dilate(part.view(np.uint8), np.ones((3, 3))).view(bool) & seen
            contact, box, cells = max(
                ((near[c.window].sum(), b, c) for b, c in own), key=lambda t: t[0], default=(0, None, None)
            )
            fault: Fault = "missing object"
            where = _scaled(extent, seen.shape, sample.size)
            if box and cells and contact:
                outside = part.sum() / (part.sum() + seen[cells.window].sum())
                weight *= min(1, 2 * float(outside))
                if contact > 0.3 * min(cells.size):
                    fault, where = "misplaced box", box
            yield Concern(fault, _GRAVITY[fault] * weight, where, label)


def _looseness(box: Box, sample: Sample, predicted: Pixels, cells: Pixels) -> Concern:
    """Both the network and the pseudo-label must find the object smaller than its box."""
    window = _scaled(box, sample.size, cells.shape).window
    inside = (predicted[window] == box.label) | (cells[window] == box.label)
    _, _, width, height = cv2.boundingRect(inside.view(np.uint8))
    slack = 1 - min((width + 2) * (height + 2) / inside.size, 1)  # each edge may be a cell off
    return Concern("loose box", _GRAVITY["loose box"] * slack * _sureness(inside.size / cells.size), box, box.label)
