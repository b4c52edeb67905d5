"""Labels that are our own model's predictions: by a mark in their file, by `predict`'s ledger, or by their pixels."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from masksift.data.findings import Finding
from masksift.data.ledger import Ledger
from masksift.data.masks import paint_outlines
from masksift.data.readers.entries import BitmapShape, Entry, Reading
from masksift.data.readers.inspection import MaskFacts
from masksift.data.records import Sample
from masksift.data.watermark import is_watermarked


def note_predicted_files(reading: Reading) -> None:
    root = reading.listing.root

    @cache
    def ledgers(folder: str) -> list[Ledger]:
        above = ledgers(posixpath.dirname(folder)) if folder else []
        return [*above, own] if (own := Ledger(root / folder)) else above

    @cache
    def is_predicted(file: str) -> bool:
        return any(ledger.holds(root / file) for ledger in ledgers(posixpath.dirname(file)))

    for entry in reading.entries:
        entry.draft |= bool(entry.label_file) and is_predicted(entry.mask or entry.label_file)


def is_untouched(sample: Sample, entries: Sequence[Entry], masks: Mapping[str, MaskFacts], background: int) -> bool:
    if sample.mask:
        return masks[sample.mask.file.path].watermarked
    # A draft has one bitmap for each class. Nothing else is worth painting.
    shapes = [shape for entry in entries for shape in entry.shapes]
    if not sample.outlines or len({shape.name for shape in shapes if isinstance(shape, BitmapShape)}) < len(shapes):
        return False
    return is_watermarked(paint_outlines(np.full(sample.size, background, np.uint8), sample.outlines))


def refuse_drafts(reading: Reading, findings: Sequence[Finding]) -> None:
    """If a person has corrected some of an export, the rest only lose their labels."""
    labelled = [(finding, finding.sample) for finding in findings if finding.sample and finding.sample.labels]
    drafts = [(finding, sample) for finding, sample in labelled if sample.draft]
    marked = [entry for entry in reading.entries if entry.draft]
    if marked or (drafts and len(drafts) == len(labelled)):
        reading.ambiguous(
            (marked or [entry for entry in reading.entries if entry.label_file])[0].label_file,
            f"holds uncorrected drafts: a model predicted the labels of {len(marked or drafts):,} images here. "
            "Correct them and put your tool's export in their place, or set data.allow_drafts=true to train on them.",
        )
        return
    for finding, sample in drafts:
        finding.sample, finding.pixels = replace(sample, annotated=False, mask=None, outlines=(), draft=False), {}
        reading.report(
            "warning",
            sample.image.path,
            "its mask is still our draft, pixel for pixel, so it is not used. Correct it, or set data.allow_drafts.",
        )
