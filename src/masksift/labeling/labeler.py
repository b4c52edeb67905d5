"""What a box labeler is, and how its cut-outs become a pseudo-label."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np

from masksift.data import masks
from masksift.data.dataset import Dataset
from masksift.data.evidence import Certainty, PseudoLabel
from masksift.data.records import IGNORE, Box, Sample
from masksift.evaluation.metrics import Scores, confusion_of, scores_of
from masksift.imaging import Pixels
from masksift.runtime.parallel import parallel_map
from masksift.runtime.progress import track
from masksift.storage.artifacts import digest_of
from masksift.storage.cache import cache_folder, read_cached, write_sealed


class Job(NamedTuple):
    sample: Sample
    boxes: Sequence[Box]


class BoxLabeler(Protocol):
    name: str
    settings: Any  # everything that decides its results

    def cut_outs(self, dataset: Dataset, jobs: Sequence[Job]) -> Iterable[list[Pixels]]:
        """For each box of each job an array of the box's size, 1 on the object."""


def prompts(dataset: Dataset, sample: Sample) -> tuple[Box, ...]:
    """A masked image is labelled from boxes too, which shows where the labeler goes wrong.

    They are its own, unless the mask has corrected the class of one. That error would be held against the labeler.
    """
    if sample.kind != "mask":
        return sample.boxes
    mask = dataset.true_mask(sample)
    shown = ((box.label, set(np.unique(mask[box.window])) - {dataset.background, IGNORE}) for box in sample.boxes)
    is_corrected = any(classes and label not in {*classes, IGNORE} for label, classes in shown)
    return masks.boxes_around(mask, dataset.background) if is_corrected or not sample.boxes else sample.boxes


def cached_cut_outs(labeler: BoxLabeler, dataset: Dataset, jobs: Sequence[Job]) -> Iterator[list[Pixels]]:
    """Keyed by pixels and box positions, so that renaming a file or a class costs nothing."""
    folder = cache_folder(labeler.name, labeler.settings)

    def entry(job: Job) -> Path:
        return folder / f"{digest_of([job.sample.digest, [box.edges for box in job.boxes]])}.json"

    def decoded(job: Job) -> list[Pixels]:
        outlines = read_cached(entry(job), list[str]) or []
        return [masks.decode_outline(rle, *box.size) for box, rle in zip(job.boxes, outlines, strict=True)]

    if missing := [job for job in jobs if len(read_cached(entry(job), list[str]) or []) != len(job.boxes)]:
        found = track(labeler.cut_outs(dataset, missing), f"Pseudo-labels ({labeler.name})", len(missing))
        for cut_outs, job in zip(found, missing, strict=True):
            write_sealed(entry(job), msgspec.json.encode([masks.encode_outline(cut_out) for cut_out in cut_outs]))
    return parallel_map(decoded, jobs)


def rectangles(boxes: Sequence[Box]) -> list[Pixels]:
    return [np.ones(box.size, np.uint8) for box in boxes]


def compose(sample: Sample, background: int, boxes: Sequence[Box], cut_outs: Sequence[Pixels]) -> PseudoLabel:
    """Small boxes are painted over large ones, and a mixed image's true outlines over both."""
    labels = np.full(sample.size, background, np.uint8)
    certainty = np.full_like(labels, Certainty.CERTAIN if sample.kind == "empty" else Certainty.IMPLIED)
    for box, cut_out in sorted(zip(boxes, cut_outs, strict=True), key=lambda pair: -pair[0].area):
        labels[box.window][cut_out > 0] = box.label
        if box.label == IGNORE:
            certainty[box.window] = np.where(cut_out, Certainty.CERTAIN, Certainty.GUESSED)
        else:
            certainty[box.window][(cut_out > 0) | (certainty[box.window] == Certainty.IMPLIED)] = Certainty.GUESSED
    for outline in sample.outlines if sample.kind == "mixed" else ():
        inside = masks.decode_outline(outline.counts, *labels.shape) > 0
        labels[inside], certainty[inside] = outline.label, Certainty.CERTAIN
    return PseudoLabel(labels, certainty)


def left_open(pseudo: PseudoLabel, boxes: Iterable[Box], background: int) -> PseudoLabel:
    """With no guess inside `boxes`, except where other objects lie."""
    for box in boxes:
        free = (pseudo.guess[box.window] == background) & (pseudo.certainty[box.window] != Certainty.CERTAIN)
        pseudo.guess[box.window][free], pseudo.certainty[box.window][free] = IGNORE, Certainty.GUESSED
    return pseudo


def quality_of(dataset: Dataset, jobs: Sequence[Job], found: Iterable[list[Pixels]]) -> float:
    """The mIoU of the cut-outs `found` for masked images."""
    return scores_on_masks(dataset, jobs, found).miou


def scores_on_masks(dataset: Dataset, jobs: Sequence[Job], found: Iterable[list[Pixels]]) -> Scores:
    confusions = (
        confusion_of(
            dataset.true_mask(sample), compose(sample, dataset.background, boxes, cut_outs).guess, len(dataset.classes)
        )
        for cut_outs, (sample, boxes) in zip(found, jobs, strict=True)
    )
    return scores_of(sum(confusions, next(confusions)), dataset.classes)
