"""The one image path: file to pixels, pixels to the network's tiles, and logits back to a full-size mask.

Training, the gate, `predict` and Triton all use it. Deploy copies this file into the model repository,
so it imports only NumPy (1.26 or 2) and Pillow.
"""

import io
import re
import struct
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

MAX_PIXELS = 160_000_000
MAX_TILES = 2048
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "PPM")

_SAMPLES_PER_PIXEL, _ORIENTATION = 277, 274  # TIFF and EXIF tags
_QUARTERS = 4  # tiles start at multiples of a quarter of their side, and overlap by at least one

Pixels = NDArray[np.uint8]
Logits = NDArray[np.float32]  # (classes, height, width)
Size = tuple[int, int]  # height, width

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit here


class UnreadableImageError(ValueError):
    """The message gives the cause. Callers add the file's name."""


class TooLargeError(UnreadableImageError):
    pass


class Window(NamedTuple):
    """A part of an image, in shares of its width and height."""

    left: float = 0
    top: float = 0
    right: float = 1
    bottom: float = 1

    def box(self, width: int, height: int) -> tuple[float, float, float, float]:
        return self.left * width, self.top * height, self.right * width, self.bottom * height


WHOLE = Window()


class Layout(NamedTuple):
    """How images meet a network that takes `tile`: resized to it whole, or else cut into overlapping tiles."""

    tile: Size
    canvas: Size | None = None  # resize to this before cutting
    scale: float | None = None  # or by this factor

    def quarters(self, size: Size) -> Size:
        """The resized image's sides, in quarters of a tile."""
        resized = (size[0] * self.scale, size[1] * self.scale) if self.scale else self.canvas or self.tile
        rows, columns = (max(_QUARTERS, round(_QUARTERS * a / b)) for a, b in zip(resized, self.tile, strict=True))
        return rows, columns

    def windows(self, size: Size) -> list[Window]:
        rows, columns = self.quarters(size)
        tops, lefts = ([*range(0, n - _QUARTERS, _QUARTERS - 1), n - _QUARTERS] for n in (rows, columns))
        if len(tops) * len(lefts) > MAX_TILES:
            raise TooLargeError(f"it would take more than {MAX_TILES:,} tiles")
        return [
            Window(left / columns, top / rows, (left + _QUARTERS) / columns, (top + _QUARTERS) / rows)
            for top in tops
            for left in lefts
        ]


class Picture(NamedTuple):
    image: Image.Image  # upright RGB, perhaps decoded at a fraction of `size`
    size: Size


def load(file: Path | bytes) -> Image.Image:
    """Decode a whole file, not yet turned upright. Only a full decode notices a truncated one."""
    return _load(file, None)[0]


def picture(file: Path | bytes, layout: Layout) -> Picture:
    """Like `decode`, but a JPEG that is far larger than the network needs is decoded small, many times faster."""
    image, size = _load(file, layout)
    upright = upright_rgb(image)
    size = size or (upright.height, upright.width)
    layout.windows(size)  # refuses too many tiles
    return Picture(upright, size)


def _load(file: Path | bytes, layout: Layout | None) -> tuple[Image.Image, Size | None]:
    """The image and, if it may have been decoded small, its true upright size."""
    size = None
    try:
        with _open(file) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if (bands := getattr(image, "tag_v2", {}).get(_SAMPLES_PER_PIXEL, 1)) > 4:
                raise ValueError(f"it has {bands} bands, and at most four are supported")
            deep_colour = re.search("RGBA?;16[BLN]", str(image.tile[:1]))
            sideways = image.getexif().get(_ORIENTATION) in (5, 6, 7, 8)
            if layout and image.format in ("JPEG", "MPO"):
                size = image.size if sideways else (image.height, image.width)
                rows, columns = (
                    n * side // _QUARTERS for n, side in zip(layout.quarters(size), layout.tile, strict=True)
                )
                image.draft(None, (rows, columns) if sideways else (columns, rows))
            image.load()
            if deep_colour:
                values = np.asarray(image)[..., :3].astype(np.uint16) << 8 | _low_bytes(file)
                image.paste(_stretched(values))
            return image, size
    except Image.DecompressionBombError as error:
        raise TooLargeError(f"it has more than {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise UnreadableImageError(
            "it is not a JPEG, PNG, TIFF, BMP, WebP, GIF or PNM image of at most four integer bands or one float band"
        ) from error
    except (OSError, ValueError, SyntaxError, EOFError, struct.error) as error:
        raise UnreadableImageError(str(error)) from error


def _open(file: Path | bytes) -> ImageFile.ImageFile:
    return Image.open(io.BytesIO(file) if isinstance(file, bytes) else file, formats=FORMATS)


def _low_bytes(file: Path | bytes) -> Pixels:
    """Pillow keeps only the high byte of 16-bit colour, which leaves 12-bit data nearly black.

    Told the opposite byte order, it returns the other half.
    """

    def swapped(layout: Any) -> Any:
        if isinstance(layout, tuple):
            return (swapped(layout[0]), *layout[1:])
        return layout[:-1] + ("L" if layout.endswith("B") else "B")

    with _open(file) as image:
        image.tile = [tile._replace(args=swapped(tile.args)) for tile in image.tile]
        return np.asarray(image)[..., :3]


def _stretched(deep: NDArray[Any]) -> Image.Image:
    """From the least value to the greatest, since files do not say how much of their range is used."""
    values = np.nan_to_num(deep.astype(np.float32), copy=False, posinf=0, neginf=0)
    values -= values.min()
    values *= 255 / (float(values.max()) or 1)
    return Image.fromarray(values.round().astype(np.uint8))


def upright_rgb(image: Image.Image) -> Image.Image:
    """8-bit RGB, turned as EXIF says."""
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode == "F" or image.mode.startswith("I"):
        image = _stretched(np.asarray(image))
    image.info.pop("transparency", None)
    return image if image.mode == "RGB" else image.convert("RGB")


def decode(file: Path | bytes) -> Image.Image:
    return upright_rgb(load(file))


def network_input(image: Image.Image, height: int, width: int, window: Window = WHOLE) -> Pixels:
    return np.array(image.resize((width, height), Image.Resampling.BILINEAR, window.box(*image.size), reducing_gap=3))


def tiles(source: Picture, layout: Layout) -> Iterator[Pixels]:
    return (network_input(source.image, *layout.tile, window) for window in layout.windows(source.size))


def stitched(tile_logits: Iterable[Logits], layout: Layout, size: Size) -> Logits:
    """The whole image's logits. Where tiles overlap, each counts for less towards its edge."""
    windows = layout.windows(size)
    total: Logits = np.empty(0, np.float32)
    weight: Logits = np.empty(0, np.float32)
    for window, logits in zip(windows, tile_logits, strict=True):
        if len(windows) == 1:
            return logits
        classes, height, width = logits.shape
        if not total.size:
            rows, columns = layout.quarters(size)
            weight = np.zeros((rows * height // _QUARTERS, columns * width // _QUARTERS), np.float32)
            total = np.zeros((classes, *weight.shape), np.float32)
            fade = np.outer(*(np.bartlett(side + 2)[1:-1] for side in (height, width))).astype(np.float32)
        top = min(round(window.top * weight.shape[0]), weight.shape[0] - height)
        left = min(round(window.left * weight.shape[1]), weight.shape[1] - width)
        total[:, top : top + height, left : left + width] += logits * fade
        weight[top : top + height, left : left + width] += fade
    total /= weight
    return total


def full_size_mask(logits: Logits, height: int, width: int) -> Pixels:
    """The best class of the bilinearly enlarged logits.

    Between four cells that agree, their class wins everywhere. So logits are enlarged only along the outlines.
    """
    best = logits.argmax(0).astype(np.uint8)
    (above, below, down), (before, after, across) = _neighbours(len(best), height), _neighbours(best.shape[1], width)
    mask = np.empty((height, width), np.uint8)
    starts = np.flatnonzero(np.diff(above, prepend=-1)).tolist()
    for start, stop in zip(starts, [*starts[1:], height], strict=True):
        pair = [above[start], below[start]]
        corners = np.concatenate([best[pair][:, before], best[pair][:, after]])
        mask[start:stop] = corners[0]
        (mixed,) = (corners != corners[0]).any(0).nonzero()
        if mixed.size:
            contenders = np.unique(corners[:, mixed])
            rows = logits[:, pair][contenders]
            upper, lower = _between(rows[..., before[mixed]], rows[..., after[mixed]], across[mixed]).transpose(1, 2, 0)
            mask[start:stop, mixed] = contenders[_between(upper, lower, down[start:stop, None, None]).argmax(-1)]
    return mask


def probabilities(logits: Logits) -> Logits:
    odds = np.exp(logits - logits.max(0))
    return odds / odds.sum(0)


def confidence(logits: Logits) -> Logits:
    """The best class's probability in each cell."""
    return 1 / np.exp(logits - logits.max(0)).sum(0)


def profile(logits: Logits) -> NDArray[np.float64]:
    """The share of the image that each class takes, and last the mean confidence."""
    shares = np.bincount(logits.argmax(0).ravel(), minlength=len(logits)) / logits[0].size
    return np.append(shares, confidence(logits).mean())


def to_runs(mask: Pixels) -> NDArray[np.uint32]:
    """First (height, width), then (class, length) for each run, row by row. Far smaller than a large mask."""
    flat = mask.ravel()
    starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
    return np.vstack([mask.shape, np.column_stack([flat[starts], np.diff(starts, append=flat.size)])]).astype(np.uint32)


def from_runs(runs: NDArray[np.uint32]) -> Pixels:
    return runs[1:, 0].astype(np.uint8).repeat(runs[1:, 1]).reshape(runs[0])


def full_size_confidence(logits: Logits, height: int, width: int) -> Pixels:
    """From 0 to 255."""
    cells = Image.fromarray((255 * confidence(logits)).round().astype(np.uint8))
    return np.array(cells.resize((width, height), Image.Resampling.BILINEAR))


def _neighbours(cells: int, pixels: int) -> tuple[NDArray[np.intp], NDArray[np.intp], Logits]:
    """For each pixel the cells on either side of it, and how far along it lies between them."""
    position = ((np.arange(pixels) + 0.5) * cells / pixels - 0.5).clip(0, cells - 1)
    first = position.astype(np.intp)
    return first, np.minimum(first + 1, cells - 1), (position - first).astype(np.float32)


def _between(first: Logits, second: Logits, share: Logits) -> Logits:
    return first + (second - first) * share
