"""Decode each image and mask once, on all cores, and remember what was found."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np
from PIL import ExifTags, Image

from masksift import imaging
from masksift.data.dataset import image_file, pixel_digest
from masksift.data.likeness import thumbnail_of
from masksift.data.masks import COLOUR, TRANSPARENT, encode_outline, has_binary_palette, stored_values, values_digest
from masksift.data.pictures import is_predicted_mask
from masksift.data.readers.listing import Listing
from masksift.data.scene_pieces import scene_size
from masksift.data.watermark import is_watermarked
from masksift.runtime.parallel import chunks, parallel_map
from masksift.runtime.progress import track
from masksift.storage.artifacts import code_version, file_digest
from masksift.storage.cache import cache_folder, read_cached, write_cached

_MOST_COLOURS, _MOST_NUMBERS = 4096, 65536  # a file with more is no mask, and listing them all would cost memory
_THIN = 0.1  # of the side
_SMALL_FILE, _FILES_A_JOB = 2**20, 32
_FEW_COLOURS, _SMOOTHED_COLOURS = 32, 1024


@dataclass(slots=True)
class ImageFacts:
    fault: str = ""
    digest: str = ""
    width: int = 0
    height: int = 0
    orientation: int = 1
    file_digest: str = ""
    thumbnail: bytes = b""
    colours: int = 0  # if they are few
    like_a_mask: bool = False
    bands: int = 3  # without an alpha channel
    stored_bands: int = 3
    is_ordinary: bool = True  # an 8-bit picture in grey or colour
    gaps: str = ""
    pages: int = 1
    is_scene: bool = False  # then only its size is known, and its pieces are inspected


@dataclass(slots=True)
class MaskFacts:
    fault: str = ""
    digest: str = ""
    width: int = 0
    height: int = 0
    counts: dict[int, int] = field(default_factory=dict)
    only_rectangles: bool = False
    is_thin: bool = False  # what it marks, on average
    palette: dict[int, int] = field(default_factory=dict)  # the packed colours of the indices in use
    draft: bool = False
    watermarked: bool = False
    lossy: bool = False
    pages: int = 1


Facts = TypeVar("Facts", ImageFacts, MaskFacts)


def inspect_images(listing: Listing, files: Iterable[str], noun: str = "images") -> dict[str, ImageFacts]:
    return _inspect(listing, files, _image_facts, dict[str, ImageFacts], noun)


def inspect_masks(listing: Listing, files: Iterable[str], noun: str = "masks") -> dict[str, MaskFacts]:
    return _inspect(listing, files, _mask_facts, dict[str, MaskFacts], noun)


def _inspect(
    listing: Listing, files: Iterable[str], measure: Callable[[Path], Facts], kind: type[dict[str, Facts]], noun: str
) -> dict[str, Facts]:
    store = (
        cache_folder("inspections", [listing.root.resolve(), listing.only_file, noun, code_version()]) / "facts.json"
    )
    known = read_cached(store, kind) or {}
    stamps = {file: listing.stamp(file) for file in files}
    facts = {file: known[stamp] for file, stamp in stamps.items() if stamp in known}
    new = [file for file in stamps if file not in facts]
    jobs = chunks(new, min(len(new) // 100 + 1, _FILES_A_JOB))
    measured = chain.from_iterable(parallel_map(lambda job: [measure(listing.root / file) for file in job], jobs))
    facts.update(zip(new, track(measured, f"Reading {noun}", len(new)), strict=True))
    if new:
        write_cached(store, {stamp: facts[file] for file, stamp in stamps.items() if stamp and not facts[file].fault})
    return facts


def _content(file: Path) -> Path | bytes:
    """Opening a small file costs as much as decoding it, so it is read once."""
    content = image_file(file)
    with suppress(OSError):  # the decoder says why
        if isinstance(content, Path) and content.stat().st_size < _SMALL_FILE:
            return content.read_bytes()
    return content


def _image_facts(file: Path) -> ImageFacts:
    try:
        if size := scene_size(content := _content(file)):
            return ImageFacts(
                width=size[1], height=size[0], thumbnail=thumbnail_of(Image.new("L", (1, 1))), is_scene=True
            )
        bands = imaging.bands_of(stored := imaging.load(content))
        orientation = stored.getexif().get(ExifTags.Base.Orientation, 1)
        image = imaging.upright_rgb(stored)
    except imaging.UnreadableImageError as error:
        return ImageFacts(fault=str(error))
    digest, image, gaps = pixel_digest(image, bands), imaging.viewable(image, bands), bands.gaps if bands else None
    count = bands.count if bands else 1 if stored.mode in ("1", "L") else 3
    colours = image.getcolors(_SMOOTHED_COLOURS) or []
    return ImageFacts(
        digest=digest,
        file_digest=(hashlib.sha256(content).hexdigest() if isinstance(content, bytes) else file_digest(file))[:32],
        width=image.width,
        height=image.height,
        orientation=orientation if orientation in range(1, 9) else 1,
        thumbnail=thumbnail_of(image),
        colours=len(colours),
        like_a_mask=_is_like_a_mask(colours, "A" in stored.getbands()),
        bands=count,
        stored_bands=bands.values.shape[2] if bands else count,
        is_ordinary=not bands or bands.is_ordinary,
        gaps="" if gaps is None else encode_outline(gaps),
        pages=imaging.page_count(file),
    )


def _is_like_a_mask(colours: list[Any], has_alpha: bool) -> bool:
    """A few flat colours, perhaps with smoothed edges. One plain colour is a blank frame."""
    if len(colours) <= _FEW_COLOURS:
        return len(colours) > (not has_alpha)
    counts, levels = np.array([(count, sum(colour) / 3) for count, colour in colours]).T
    black, white = counts[levels < 8].sum() / counts.sum(), counts[levels > 247].sum() / counts.sum()
    return bool(
        (black + white > 0.9 and min(black, white) > 0.002) or np.sort(counts)[-6:].sum() > 0.985 * counts.sum()
    )


def _mask_facts(file: Path) -> MaskFacts:
    try:
        if size := scene_size(content := _content(file), is_mask=True):
            return MaskFacts(fault="it is far larger than its image", width=size[1], height=size[0])
        image = imaging.load(content)
        lossy, values = image.format in ("JPEG", "MPO"), stored_values(image)
    except imaging.UnreadableImageError as error:
        return MaskFacts(fault=str(error))
    if values.dtype == np.uint8:
        counts = {value: count for value, count in enumerate(Image.fromarray(values).histogram()) if count}
    else:
        counts = dict(zip(*(array.tolist() for array in np.unique(values, return_counts=True)), strict=True))
    if len(counts) > (_MOST_COLOURS if max(counts) >= COLOUR else _MOST_NUMBERS):
        return MaskFacts(fault=f"it holds {len(counts):,} different values, like a photograph")
    objects = values != 0 if values.dtype == np.uint8 else ~np.isin(values, (0, COLOUR, TRANSPARENT))
    contours, _ = cv2.findContours(objects.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    rectangles = bool(contours) and not objects[[0, -1]].all() and all(len(contour) == 4 for contour in contours)
    area, outline = np.count_nonzero(objects), sum(cv2.arcLength(contour, True) + 4 for contour in contours)
    return MaskFacts(
        digest=values_digest(values),
        width=values.shape[1],
        height=values.shape[0],
        counts=counts,
        only_rectangles=rectangles,
        is_thin=bool(0 < area < values.size / 2 and 2 * area < _THIN * values.size**0.5 * outline),
        palette=_palette(image, counts),
        draft=is_predicted_mask(image),
        watermarked=is_watermarked(values),
        lossy=lossy,
        pages=imaging.page_count(file),
    )


def _palette(image: Image.Image, indices: Iterable[int]) -> dict[int, int]:
    if image.mode != "P" or has_binary_palette(image):
        return {}
    image.apply_transparency()
    rgba = bytes(image.getpalette("RGBA") or ()).ljust(1024, b"\xff")
    return {
        i: COLOUR | int.from_bytes(rgba[4 * i : 4 * i + 3]) if rgba[4 * i + 3] > 127 else TRANSPARENT for i in indices
    }
