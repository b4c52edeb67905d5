"""Read a source in whichever formats its files turn out to have."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from masksift.data.readers import (
    coco,
    cvat,
    folders,
    label_studio,
    labelme,
    leftovers,
    nnunet,
    public_sets,
    split_lists,
    stated,
    voc,
    yolo,
)
from masksift.data.readers.entries import Entry, Reading
from masksift.data.readers.listing import Listing, grouped
from masksift.data.readers.source_file import SOURCE_FILE
from masksift.data.readers.split_names import split_of
from masksift.runtime.errors import MasksiftError


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Reading makes millions of objects and frees none, so collections would only cost time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_garbage_collection()
def read_source(listing: Listing) -> Reading:
    """Each reader takes the files it knows. Images that none of them takes are unlabeled."""
    reading = Reading(listing)
    if listing.source_file:
        stated.read(reading, listing.source_file)
        split_lists.apply(reading)
    else:
        _detect(reading)
    if listing.only_file or all(entry.split == "test" for entry in reading.entries):
        for entry in reading.entries:  # the user chose just these, whatever split their name suggests
            entry.split = "train"
    if not reading.entries and not any(problem.severity == "error" for problem in reading.problems):
        raise MasksiftError(
            f"{listing.shown(listing.only_file)}: holds no images or annotations in a supported format. "
            "Name the folder that holds both, unpacked."
        )
    return reading


def _detect(reading: Reading) -> None:
    listing = reading.listing
    for file in listing.annotation_files(f"/{SOURCE_FILE}"):
        raise MasksiftError(
            f"{listing.shown(file)}: this source file lies inside another source. Name its folder itself."
        )
    if not listing.only_file:
        leftovers.set_previews_aside(reading)
        public_sets.read(reading)
        voc.read_masks(reading)
    _read_xml_files(reading)
    _read_json_files(reading)
    voc.check_standard_names(reading)
    if not listing.only_file:
        label_studio.read_brush_files(reading)
        folders.read(reading)
        yolo.read(reading)
        for image in [image for image in listing.images if image not in reading.used]:
            reading.add("bare images", Entry(image, split_of(image)))
        voc.apply_image_sets(reading)
        split_lists.apply(reading)
    _report_files_without_objects(reading)
    leftovers.account_for_other_files(reading)


def _read_xml_files(reading: Reading) -> None:
    if not (files := reading.listing.annotation_files(".xml")):
        return
    not_photographs = set(reading.listing.images).difference(reading.photographs())
    for file in files:
        reading.used.add(file)
        with reading.guard(file, "annotation XML"):
            document = reading.listing.xml(file)
            if voc.matches(document):
                voc.read_boxes(reading, file, document, not_photographs)
            elif cvat.matches(document):
                cvat.read(reading, file, document)
            elif document.tag != "View":  # Label Studio's interface
                reading.used.discard(file)


def _read_json_files(reading: Reading) -> None:
    for file in reading.listing.annotation_files(".json"):
        if file in reading.used:
            continue
        reading.used.add(file)
        with reading.guard(file, "annotation JSON"):
            # An object's values stay undecoded until its reader asks for them.
            document = reading.listing.json(file, dict[str, msgspec.Raw] | list[Any])
            if isinstance(document, list) and label_studio.matches(document):
                label_studio.read(reading, file, document)
            elif isinstance(document, dict) and coco.matches(document):
                coco.read(reading, file, document)
            elif isinstance(document, dict) and labelme.matches(document):
                labelme.read(reading, file, document)
            elif isinstance(document, dict) and nnunet.matches(document):
                nnunet.read(reading, file, document)
            else:
                reading.used.discard(file)


def _report_files_without_objects(reading: Reading) -> None:
    """An export may have lost them all, so its images are only as empty as they look."""
    for entries in grouped(
        (entry for entry in reading.entries if entry.named), lambda entry: entry.label_file
    ).values():
        if entries[0].label_file and not any(entry.shapes or entry.mask or entry.skipped_objects for entry in entries):
            for entry in entries:
                entry.only_listed = True
            reading.report("warning", entries[0].label_file, "holds no object at all. If it should, export it again.")
