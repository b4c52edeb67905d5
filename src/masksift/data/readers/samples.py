"""Hold one source's labels against its images, and make a sample and a finding of each image."""

import posixpath
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

from masksift.data.dataset import image_file
from masksift.data.findings import Finding
from masksift.data.masks import as_outlines, outline_areas, read_mask_file
from masksift.data.readers import geometry
from masksift.data.readers.appearance import described
from masksift.data.readers.classes import ClassList
from masksift.data.readers.drafts import is_untouched
from masksift.data.readers.entries import BitmapShape, Entry, Legend, Reading
from masksift.data.readers.inspection import ImageFacts, MaskFacts
from masksift.data.readers.meanings import Meaning
from masksift.data.records import IGNORE, Location, MaskFile, Outline, Sample, Split
from masksift.imaging import Size

_SPLITS_BY_CAUTION: tuple[Split, ...] = ("train", "test", "val")


@dataclass
class Source:
    reading: Reading
    images: dict[str, ImageFacts]
    masks: dict[str, MaskFacts]
    meanings: dict[Legend, Meaning]

    @cached_property
    def class_names(self) -> list[str]:
        in_masks = [name for meaning in self.meanings.values() for name in meaning.names.values() if name]
        in_shapes = {shape.name for entry in self.reading.entries for shape in entry.shapes}
        return in_masks + self.reading.classes + sorted(name for name in in_shapes if name is not None)


def findings_of(index: int, source: Source, classes: ClassList, background: int, without_objects: str) -> list[Finding]:
    """`without_objects` is the setting data.images_without_objects."""
    entries_of = defaultdict(list)
    for entry in source.reading.entries:
        entries_of[entry.image].append(entry)
    findings, shown = [], source.reading.listing.shown
    for image, entries in entries_of.items():
        facts, labelled = source.images[image], [entry for entry in entries if entry.label_file]
        labelled = [entry for entry in labelled if not entry.draft] or labelled
        label_file = shown(labelled[0].label_file if labelled else image)
        finding = Finding(shown(image), label_file, facts.file_digest, facts.thumbnail, facts.fault)
        findings.append(finding)
        if facts.fault:
            continue
        placed = _shapes([entry for entry in labelled if not entry.mask], facts, classes, finding)
        mask = _mask_file(index, [entry for entry in labelled if entry.mask], source, classes, finding)
        strokes = tuple(stroke for stroke in placed.strokes if stroke.label != IGNORE and not mask)
        if mask and any(entry.unmarked for entry in labelled):
            strokes, mask = _strokes_in(mask, source, finding) + tuple(placed.strokes), None
        # An image that lost its objects or its mask is not known to be empty.
        empty = bool(labelled) and not any(entry.shapes or entry.skipped_objects or entry.mask for entry in labelled)
        listed = empty and without_objects == "auto" and all(entry.only_listed for entry in labelled)
        empty &= without_objects != "unlabeled"
        finding.sample = sample = Sample(
            image=Location(index, image),
            digest=facts.digest,
            width=facts.width,
            height=facts.height,
            split=max((entry.split for entry in entries), key=_SPLITS_BY_CAUTION.index),
            annotated=bool(mask or placed.boxes or placed.outlines or strokes or empty),
            boxes=tuple(dict.fromkeys(placed.boxes)),
            outlines=() if mask else tuple(placed.outlines),
            mask=mask,
            listed=listed,
            draft=any(entry.draft for entry in labelled),
            bands=0 if facts.is_ordinary else facts.bands,
            gaps=facts.gaps,
            strokes=strokes,
        )
        if finding.usable and is_untouched(sample, labelled, source.masks, background):
            finding.sample = replace(sample, draft=True)
        if drawn := [*sample.outlines, *strokes]:
            finding.only_rectangles = placed.rectangles == len(sample.outlines) > 0
            finding.pixels, finding.hidden_objects = outline_areas(drawn, sample.height, sample.width)
            if sample.kind == "mask":
                rest = sample.height * sample.width - sum(finding.pixels.values())
                finding.pixels[background] = finding.pixels.get(background, 0) + rest
    read = [(finding, finding.sample) for finding in findings if finding.sample]
    if without_objects == "auto" and {sample.kind for _, sample in read} - {"empty", "unlabeled"} == {"sparse"}:
        for finding, sample in read:  # where people draw only strokes, an image without one says nothing
            finding.sample = replace(sample, annotated=bool(sample.strokes), listed=False)
    return findings


def _strokes_in(mask: MaskFile, source: Source, finding: Finding) -> tuple[Outline, ...]:
    finding.only_rectangles, finding.pixels = False, {}
    if not finding.usable:
        return ()
    return as_outlines(read_mask_file(image_file(source.reading.listing.root / mask.file.path), mask))


def _shapes(entries: list[Entry], image: ImageFacts, classes: ClassList, finding: Finding) -> geometry.Placed:
    placed = geometry.Placed()
    for entry in entries:
        size = entry.size or next((shape.size for shape in entry.shapes if isinstance(shape, BitmapShape)), None)
        if orientation := _orientation(size, image, entry, finding):
            geometry.place(entry, image, orientation, classes.label, placed)
    finding.degenerate_shapes, finding.outside_shapes = placed.degenerate, placed.outside
    finding.overhanging_boxes = placed.overhanging
    return placed


def _mask_file(
    index: int, entries: list[Entry], source: Source, classes: ClassList, finding: Finding
) -> MaskFile | None:
    if not entries:
        return None
    entry, facts = entries[0], source.masks[entries[0].mask]
    finding.label_file = source.reading.listing.shown(entry.mask)
    finding.mask_fault = f"its image also has the mask {entries[1].mask}" if entries[1:] else facts.fault
    if finding.mask_fault or entry.legend is None or entry.legend not in source.meanings:
        return None
    names = source.meanings[entry.legend].of(facts) | dict.fromkeys(entry.unmarked)
    orientation = _orientation((facts.height, facts.width), source.images[entry.image], entry, finding)
    finding.unknown_values = ", ".join([described(value) for value in facts.counts if value not in names][:8])
    finding.only_rectangles = facts.only_rectangles
    labels = {value: classes.label(names[value]) for value in facts.counts if value in names}
    for value, label in labels.items():
        finding.pixels[label] = finding.pixels.get(label, 0) + facts.counts[value]
    return MaskFile(Location(index, entry.mask), facts.digest, labels, orientation or 1)


def _orientation(size: Size | None, image: ImageFacts, entry: Entry, finding: Finding) -> int | None:
    """The EXIF turn that labels of `size` still need, or None if they fit the image in neither orientation."""
    if size is None or size == (image.height, image.width):
        return 1
    if image.orientation >= 5 and size == (image.width, image.height):
        return image.orientation
    name = posixpath.basename(entry.image)
    finding.size_mismatch = f"the labels are {size[1]} x {size[0]} but {name} is {image.width} x {image.height}"
    return None
