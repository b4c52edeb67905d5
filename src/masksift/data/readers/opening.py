"""Open the files that a source's entries name, and settle what its masks mean."""

import posixpath
from collections import defaultdict
from dataclasses import replace

import numpy as np

from masksift import imaging
from masksift.data.dataset import image_file, page_path
from masksift.data.masks import stored_values
from masksift.data.readers.brushes import settle_brushes
from masksift.data.readers.drafts import note_predicted_files
from masksift.data.readers.entries import Entry, Legend, Reading
from masksift.data.readers.inspection import ImageFacts, MaskFacts, inspect_images, inspect_masks
from masksift.data.readers.leftovers import account_for_images
from masksift.data.readers.listing import LookupFault
from masksift.data.readers.meanings import Meaning, UnclearValues, decide_meaning
from masksift.data.readers.samples import Source
from masksift.data.readers.scenes import pieces_of
from masksift.data.readers.suggestion import advice
from masksift.data.records import BACKGROUND, class_key


def inspected(reading: Reading) -> Source:
    listing = reading.listing
    images = inspect_images(listing, (entry.image for entry in reading.entries))
    account_for_images(reading, images)
    masks = inspect_masks(listing, (entry.mask for entry in reading.entries if entry.mask))
    whole_files = list(reading.entries)
    reading.entries = [page for entry in whole_files for page in _pages(reading, entry, images, masks)]
    if pages := [entry for entry in reading.entries if entry.image not in images]:
        from_scenes = sum(images[posixpath.dirname(entry.image)].is_scene for entry in pages)
        for count, parts in ((len(pages) - from_scenes, "pages of stacks"), (from_scenes, "pieces of large scenes")):
            if count:
                reading.assume(f"{count:,} images are the {parts}.")
        images |= inspect_images(listing, (entry.image for entry in pages), "pages")
        masks |= inspect_masks(listing, (entry.mask for entry in pages if entry.mask), "pages of masks")
    if turned := sum(facts.orientation != 1 for facts in images.values()):
        reading.assume(f"{turned:,} images are turned as EXIF says. Their labels are too, if their size demands it.")
    note_predicted_files(reading)
    governed: dict[Legend, dict[str, MaskFacts]] = defaultdict(dict)
    for entry in reading.entries:
        entry.draft |= bool(entry.mask) and masks[entry.mask].draft
        if entry.legend and not masks[entry.mask].fault:
            governed[entry.legend][entry.mask] = masks[entry.mask]
    decided = {legend: _meaning(reading, legend, own, whole_files) for legend, own in governed.items()}
    meanings = {legend: meaning for legend, meaning in decided.items() if meaning}
    settle_brushes(reading, images, masks, meanings)
    _require_the_same_classes(reading, meanings)
    return Source(reading, images, masks, meanings)


def _pages(reading: Reading, entry: Entry, images: dict[str, ImageFacts], masks: dict[str, MaskFacts]) -> list[Entry]:
    count, mask = images[entry.image].pages, masks.get(entry.mask)
    if images[entry.image].is_scene:
        return pieces_of(reading, entry, images[entry.image], mask)
    if images[entry.image].fault or (mask and mask.fault):
        return [entry]
    if entry.label_file and (labelled := mask.pages if mask else 1) != count:
        reading.report(
            "error",
            entry.label_file,
            f"labels {labelled} pages, but {entry.image} has {count}. Give each page its labels.",
        )
        return []
    if count == 1:
        return [entry]
    return [
        replace(entry, image=page_path(entry.image, n), mask=entry.mask and page_path(entry.mask, n))
        for n in range(count)
    ]


def _meaning(reading: Reading, legend: Legend, masks: dict[str, MaskFacts], entries: list[Entry]) -> Meaning | None:
    def load(mask: str) -> np.ndarray:
        return stored_values(imaging.load(image_file(reading.listing.root / mask)))

    folder = posixpath.dirname(next(iter(masks)))
    try:
        meaning = decide_meaning(legend, masks, load)
    except UnclearValues as fault:
        photos, files = [entry.image for entry in entries], [entry.mask for entry in entries if entry.legend is legend]
        reading.ambiguous(folder, f"{fault} {advice(reading.listing, photos, [files], fault.readings)}")
        return None
    except LookupFault as fault:
        reading.ambiguous(folder, str(fault))
        return None
    reading.assume(meaning.sentence)
    if not (legend.names or legend.lines or legend.colours or legend.others):
        reading.made_up.update(name for name in meaning.names.values() if name and name != BACKGROUND)
    return meaning


def _require_the_same_classes(reading: Reading, meanings: dict[Legend, Meaning]) -> None:
    """Where one batch of a source was never labelled for a class, its background may well show that class."""
    listed: dict[str, dict[str, str]] = defaultdict(dict)
    for legend, meaning in meanings.items():
        listed[legend.file] |= {class_key(name): name for name in meaning.names.values() if name}
    listed = {
        file: names for file, names in listed.items() if file in reading.listing.stamps and not file.endswith(".json")
    }
    every = {key: name for names in listed.values() for key, name in names.items()}
    for file, names in listed.items():
        if BACKGROUND in names and (missing := ", ".join(every[key] for key in every if key not in names)):
            reading.ambiguous(
                file,
                f"lacks {missing}, which other masks of this source have, so its background may hide them. "
                "If its images show none, add them at its end. Otherwise label them, or leave this folder out.",
            )
