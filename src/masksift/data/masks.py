"""Label maps as arrays: from mask files, from outlines, and the boxes around them."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from pycocotools import mask as coco_mask

from masksift import imaging
from masksift.data.records import IGNORE, Box, MaskFile, Outline
from masksift.imaging import WHOLE, Pixels, Size, Window

COLOUR = 1 << 24  # set in stored values that are packed RGB colours rather than indices

_SMALLEST_PART = 0.0005  # share of the image below which a speck beside larger parts gets no box of its own
_BLACK_AND_WHITE = ([0] * 3 + [255] * 3, [255] * 3 + [0] * 3, [255] * 3)
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def stored_values(image: Image.Image) -> NDArray[np.uint8 | np.int32]:
    """A mask file's indices, or its packed colours. JPEG masks are binary: compression blurs their values."""
    if image.format in ("JPEG", "MPO"):
        return (np.asarray(ImageOps.exif_transpose(image).convert("L")) > 127).astype(np.uint8) * 255
    ImageOps.exif_transpose(image, in_place=True)
    # An optimiser stores a binary mask with a palette of just black and white, in either order.
    if image.mode == "1" or (image.mode == "P" and image.getpalette() in _BLACK_AND_WHITE):
        return np.asarray(image.convert("L"))
    if image.mode in ("L", "P"):
        return np.asarray(image)
    if image.mode == "F" or image.mode.startswith("I"):
        return np.nan_to_num(np.asarray(image)).round().astype(np.int32)
    red, green, blue, alpha = np.moveaxis(np.asarray(image.convert("RGBA")), -1, 0)
    packed = red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue
    return np.where(alpha > 127, packed, 0) | COLOUR


def values_digest(values: NDArray[np.uint8 | np.int32]) -> str:
    return hashlib.sha256(values.tobytes()).hexdigest()[:32]


def read_mask_file(file: Path, mask: MaskFile) -> Pixels:
    values = stored_values(imaging.load(file))
    if values_digest(values) != mask.digest:
        raise imaging.UnreadableImageError("its values differ")
    if values.dtype == np.uint8:
        table = np.full(256, IGNORE, np.uint8)
        table[list(mask.labels)] = list(mask.labels.values())
        return turned(table[values], mask.orientation)
    known = sorted(mask.labels)
    table = np.array([mask.labels[value] for value in known], np.uint8)
    return turned(table[np.searchsorted(known, values)], mask.orientation)


def turned(labels: Pixels, orientation: int) -> Pixels:
    return np.array(Image.fromarray(labels).transpose(_TURNS[orientation])) if orientation in _TURNS else labels


def resampled(labels: Pixels, size: Size, window: Window = WHOLE) -> Pixels:
    image = Image.fromarray(labels)
    return np.array(image.resize(size[::-1], Image.Resampling.NEAREST, window.box(*image.size)))


def encode_outline(pixels: NDArray[np.uint8 | np.bool_]) -> str:
    return coco_mask.encode(np.asfortranarray(pixels, np.uint8))["counts"].decode()


def decode_outline(counts: str, height: int, width: int) -> Pixels:
    return coco_mask.decode({"size": [height, width], "counts": counts})


def paint_outlines(labels: Pixels, outlines: Iterable[Outline]) -> Pixels:
    """Paint in order, so that later outlines win."""
    for outline in outlines:
        labels[decode_outline(outline.counts, *labels.shape).view(bool)] = outline.label
    return labels


def outline_areas(outlines: Sequence[Outline], height: int, width: int) -> dict[int, int]:
    """The pixels that painting would give each label, counted on the runs without painting."""
    areas: dict[int, int] = {}
    covered: list[Any] = []
    covered_area = 0
    for outline in reversed(outlines):
        covered = [coco_mask.merge([*covered, {"size": [height, width], "counts": outline.counts}])]
        area = int(coco_mask.area(covered[0]))
        areas[outline.label] = areas.get(outline.label, 0) + area - covered_area
        covered_area = area
    return areas


def boxes_around(labels: Pixels, background: int) -> tuple[Box, ...]:
    """One box for each connected part of each class."""
    boxes = []
    for label in np.flatnonzero(np.bincount(labels.ravel())).tolist():
        if label not in (background, IGNORE):
            parts = cv2.connectedComponentsWithStats((labels == label).view(np.uint8))[2][1:]
            least = min(_SMALLEST_PART * labels.size, parts[:, 4].max() / 2)
            boxes += [Box(label, x, y, x + w, y + h) for x, y, w, h, area in parts.tolist() if area >= least]
    return tuple(boxes)
