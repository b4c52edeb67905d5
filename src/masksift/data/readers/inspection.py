"""Decode each image and mask once, on all cores, and remember what was found."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
from PIL import ExifTags, Image

from masksift import imaging
from masksift.data.dataset import image_file, pixel_digest
from masksift.data.likeness import thumbnail_of
from masksift.data.masks import COLOUR, stored_values, values_digest
from masksift.data.pictures import is_predicted_mask
from masksift.data.readers.listing import Listing
from masksift.runtime.parallel import parallel_map
from masksift.runtime.progress import track
from masksift.storage.artifacts import code_version, file_digest
from masksift.storage.cache import cache_folder, read_cached, write_cached

_MOST_VALUES = 1024  # a file with more is no mask, and listing them all would cost memory


@dataclass(slots=True)
class ImageFacts:
    fault: str = ""
    digest: str = ""
    width: int = 0
    height: int = 0
    orientation: int = 1
    file_digest: str = ""
    thumbnail: bytes = b""
    flat: bool = False  # so few colours that it may be a mask


@dataclass(slots=True)
class MaskFacts:
    fault: str = ""
    digest: str = ""
    width: int = 0
    height: int = 0
    counts: dict[int, int] = field(default_factory=dict)
    only_rectangles: bool = False
    palette: dict[int, tuple[int, int, int]] = field(default_factory=dict)  # of the indices in use
    draft: bool = False


Facts = TypeVar("Facts", ImageFacts, MaskFacts)


def inspect_images(listing: Listing, files: Iterable[str]) -> dict[str, ImageFacts]:
    return _inspect(listing, files, _image_facts, dict[str, ImageFacts], "images")


def inspect_masks(listing: Listing, files: Iterable[str]) -> dict[str, MaskFacts]:
    return _inspect(listing, files, _mask_facts, dict[str, MaskFacts], "masks")


def _inspect(
    listing: Listing, files: Iterable[str], measure: Callable[[Path], Facts], kind: type[dict[str, Facts]], noun: str
) -> dict[str, Facts]:
    store = (
        cache_folder("inspections", [listing.root.resolve(), listing.only_file, noun, code_version()]) / "facts.json"
    )
    known = read_cached(store, kind) or {}
    stamps = {file: listing.stamps[file] for file in files}
    facts = {file: known[stamp] for file, stamp in stamps.items() if stamp in known}
    new = [file for file in stamps if file not in facts]
    measured = parallel_map(lambda file: measure(listing.root / file), new)
    facts.update(zip(new, track(measured, f"Reading {noun}", len(new)), strict=True))
    if new:
        write_cached(store, {stamp: facts[file] for file, stamp in stamps.items() if stamp and not facts[file].fault})
    return facts


def _image_facts(file: Path) -> ImageFacts:
    try:
        stored = imaging.load(image_file(file))
        orientation = stored.getexif().get(ExifTags.Base.Orientation, 1)
        image = imaging.upright_rgb(stored)
    except imaging.UnreadableImageError as error:
        return ImageFacts(fault=str(error))
    return ImageFacts(
        digest=pixel_digest(image),
        file_digest=file_digest(file)[:32],
        width=image.width,
        height=image.height,
        orientation=orientation if orientation in range(1, 9) else 1,
        thumbnail=thumbnail_of(image),
        flat=image.getcolors(32) is not None,
    )


def _mask_facts(file: Path) -> MaskFacts:
    try:
        values = stored_values(image := imaging.load(file))
    except imaging.UnreadableImageError as error:
        return MaskFacts(fault=str(error))
    if values.dtype == np.uint8:
        counts = {value: count for value, count in enumerate(Image.fromarray(values).histogram()) if count}
    else:
        counts = dict(zip(*(array.tolist() for array in np.unique(values, return_counts=True)), strict=True))
    if len(counts) > _MOST_VALUES:
        return MaskFacts(fault=f"it holds {len(counts):,} different values, like a photograph")
    objects = (values != 0) & (values != COLOUR)
    contours, _ = cv2.findContours(objects.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    rectangles = bool(contours) and not objects[[0, -1]].all() and all(len(contour) == 4 for contour in contours)
    rgb = image.getpalette() or []
    palette = {i: (rgb[3 * i], rgb[3 * i + 1], rgb[3 * i + 2]) for i in counts if 0 <= 3 * i < len(rgb)}
    digest = values_digest(values)
    return MaskFacts(
        "", digest, values.shape[1], values.shape[0], counts, rectangles, palette, is_predicted_mask(image)
    )
