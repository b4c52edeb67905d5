"""From an image to the network's tiles, and from their logits back to the whole image's."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from .arrays import Logits, Pixels, Size, TooLargeError

MAX_TILES = 2048
_QUARTERS = 4  # tiles start at multiples of a quarter of their side, and overlap by at least one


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

    def resized(self, size: Size) -> Size:
        """The sides, in pixels, at which the network sees an image of `size`."""
        rows, columns = self.quarters(size)
        return rows * self.tile[0] // _QUARTERS, columns * self.tile[1] // _QUARTERS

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
