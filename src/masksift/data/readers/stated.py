"""Read a source by its source file."""

import re
from functools import partial

import numpy as np

from masksift import imaging
from masksift.data.masks import COLOUR, encode_outline, stored_values
from masksift.data.readers.appearance import plain
from masksift.data.readers.entries import BitmapShape, Entry, Legend, Reading, Shape
from masksift.data.readers.folders import only_partner
from masksift.data.readers.inspection import inspect_masks
from masksift.data.readers.legends import LegendFinder, class_or_void
from masksift.data.readers.listing import LookupFault
from masksift.data.readers.meanings import Meaning, decide_meaning
from masksift.data.readers.patterns import CLASS_FIELD, fields_of, paired
from masksift.data.readers.source_file import SourceFile
from masksift.data.readers.split_names import split_of
from masksift.data.records import BACKGROUND
from masksift.runtime.errors import MasksiftError
from masksift.runtime.parallel import parallel_map

_FORMAT = "its source file says"


def read(reading: Reading, source: SourceFile) -> None:
    files = reading.listing.images
    pairing, stated = paired(files, source.images, source.masks), _legend(source)
    if not pairing.images or (source.masks and not pairing.faults and not any(pairing.images.values())):
        wrong = f"masks: {source.masks}" if pairing.images else f"images: {source.images}"
        example = f" Its images have paths such as {files[0]} and {files[-1]}." if files else ""
        raise MasksiftError(f"{source.path}: `{wrong}` matches no image in {source.root}.{example} Correct it.")
    for mask, owners in pairing.faults.items():
        with reading.guard(mask, "mask"):
            only_partner(owners)
    by_class = CLASS_FIELD in fields_of(source.masks) - fields_of(source.images)
    if by_class or any(len(masks) > 1 for masks in pairing.images.values()):
        _read_layers(reading, pairing.images, stated or Legend())
    else:
        legends, unnamed = LegendFinder(reading), Legend()
        for image, masks in pairing.images.items():
            mask = masks[0][0] if masks else ""
            legend = (stated or legends.nearest(mask) or unnamed) if mask else None
            reading.add(_FORMAT, Entry(image, split_of(image), mask, mask=mask, legend=legend))
    if others := len(files) - len(pairing.images) - sum(map(len, pairing.images.values())) - len(pairing.faults):
        reading.assume(f"{others:,} other image files fit neither of its paths, and are not read.")


def _legend(source: SourceFile) -> Legend | None:
    legend = Legend(source.path.name, stated=True)
    for key, name in source.classes.items():
        if key == "*":
            legend.others = [class_or_void(name)]
        elif colour := re.fullmatch(r"#([0-9a-f]{6})", key, re.IGNORECASE):
            legend.colours[COLOUR | int(colour[1], 16)] = class_or_void(name)
        elif key.isdecimal() and int(key) < COLOUR:
            legend.names[int(key)] = class_or_void(name)
        elif not (re.fullmatch(r"-\d+", key) and class_or_void(name) is None):  # those are ignored anyway
            raise MasksiftError(
                f'{source.path}: {key} is no mask value. Write a number, a colour as "#rrggbb", or "*".'
            )
    values = [*legend.names, *map(plain, legend.colours)]
    if len(set(values)) + len(legend.others) < sum(not key.startswith("-") for key in source.classes):
        raise MasksiftError(f"{source.path}: classes gives one value or colour twice. Remove one.")
    return legend if source.classes else None


def _read_layers(reading: Reading, images: dict[str, list[tuple[str, str]]], legend: Legend) -> None:
    """Each of an image's masks shows some of its objects."""
    reading.assume("An image's masks are laid over each other, with the smallest objects on top.")
    facts = inspect_masks(reading.listing, (mask for masks in images.values() for mask, _ in masks), "layers")

    def load(mask: str) -> np.ndarray:
        return stored_values(imaging.load(reading.listing.root / mask))

    def shapes(meaning: Meaning, masks: list[tuple[str, str]]) -> list[Shape] | LookupFault:
        found: list[Shape] = []
        for mask, own_class in masks:
            names = meaning.of(facts[mask])
            if fault := facts[mask].fault or (
                "it holds values that name no class" * bool(facts[mask].counts.keys() - names.keys())
            ):
                return LookupFault(f"its mask {mask} cannot be used: {fault}. Correct or remove it.")
            values = load(mask)
            for name in {names[value] for value in facts[mask].counts} - {BACKGROUND}:
                pixels = np.isin(values, [value for value in names if names[value] == name])
                found.append(BitmapShape(name and (own_class or name), encode_outline(pixels), pixels.shape))
        return found

    with reading.guard(next(iter(facts)), "mask", skippable=False):
        meaning = decide_meaning(legend, {mask: one for mask, one in facts.items() if not one.fault}, load)
        for (image, masks), found in zip(
            images.items(), parallel_map(partial(shapes, meaning), images.values()), strict=True
        ):
            if isinstance(found, LookupFault):
                reading.report("error", image, str(found))
            else:
                reading.add(_FORMAT, Entry(image, split_of(image), masks[0][0] if masks else "", found, unordered=True))
