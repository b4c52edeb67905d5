"""From an image to the network's tiles, and from their logits back to the whole image's."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .arrays import Logits, Pixels, Size, TooLargeError
from .bands import InputSpec

MAX_TILES = 2048
_QUARTERS = 4  # tiles start at multiples of a quarter of their side, and overlap by at least one
EXACT_OVERLAP = 1 / 8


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
    exact: bool = False  # tiles start at any pixel, so that rounding the image's size does not blur fine detail
    scene_scale: float | None = None  # the factor for an image too large to resize whole: that of the training images
    input: InputSpec | None = None  # format 1 had none

    @classmethod
    def from_card(cls, card: Mapping[str, Any]) -> Self:
        height, width, _ = card["input_shape"]
        spec = InputSpec(**card["input"]) if card.get("input") else None
        exact = bool(spec) and tuple(card["output_shape"][1:]) == (height, width)
        return cls((height, width), card["canvas"], card["scale"], exact, card.get("scene_scale"), spec)

    @property
    def channels(self) -> int:
        return self.input.channels if self.input else 3

    def resized(self, size: Size, shrink: float = 1) -> Size:
        """The sides, in pixels, at which the network sees an image of `size`, divided by `shrink`."""
        sides = zip(self._steps(size), self.tile, self.tile_steps, strict=True)
        height, width = (max(1, int(steps * side / per_tile / shrink)) for steps, side, per_tile in sides)
        return height, width

    def windows(self, size: Size) -> list[Window]:
        (rows, columns), (high, wide) = self._steps(size), self.tile_steps
        tops, lefts = self._starts(rows, high), self._starts(columns, wide)
        if len(tops) * len(lefts) > MAX_TILES:
            raise TooLargeError(f"it would take more than {MAX_TILES:,} tiles")
        return [
            Window(left / columns, top / rows, (left + wide) / columns, (top + high) / rows)
            for top in tops
            for left in lefts
        ]

    def joined_size(self, size: Size, tile_map: Size) -> Size:
        """Of the whole image's map, if each tile has one of the size `tile_map`."""
        (rows, columns), (high, wide) = self._steps(size), self.tile_steps
        return rows * tile_map[0] // high, columns * tile_map[1] // wide

    @property
    def tile_steps(self) -> Size:
        return self.tile if self.exact else (_QUARTERS, _QUARTERS)

    def _steps(self, size: Size) -> Size:
        """The resized image's sides, in the steps at which tiles may start."""
        resized = (size[0] * self.scale, size[1] * self.scale) if self.scale else self.canvas or self.tile
        rows, columns = (max(n, round(n * a / b)) for n, a, b in zip(self.tile_steps, resized, self.tile, strict=True))
        return rows, columns

    def _starts(self, steps: int, tile: int) -> list[int]:
        if not self.exact:
            return [*range(0, steps - tile, tile - 1), steps - tile]
        count = int(np.ceil((steps - tile) / (tile * (1 - EXACT_OVERLAP)))) + 1
        return np.linspace(0, steps - tile, count).round().astype(int).tolist()


class Picture(NamedTuple):
    image: Image.Image  # upright RGB, perhaps decoded at a fraction of `size`
    size: Size
    further: Sequence[Image.Image] = ()  # the channels after those three
    gaps: NDArray[np.bool_] | None = None  # where it has no data

    def pixels(self, height: int, width: int, window: Window = WHOLE) -> Pixels:
        planes = [network_input(one, height, width, window) for one in (self.image, *self.further)]
        return np.dstack(planes) if self.further else planes[0]


def network_input(image: Image.Image, height: int, width: int, window: Window = WHOLE) -> Pixels:
    return np.array(image.resize((width, height), Image.Resampling.BILINEAR, window.box(*image.size), reducing_gap=3))


def tiles(source: Picture, layout: Layout) -> Iterator[Pixels]:
    return (source.pixels(*layout.tile, window) for window in layout.windows(source.size))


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
            weight = np.zeros(layout.joined_size(size, (height, width)), np.float32)
            total = np.zeros((classes, *weight.shape), np.float32)
            fade = np.outer(*(np.bartlett(side + 2)[1:-1] for side in (height, width))).astype(np.float32)
        top = min(round(window.top * weight.shape[0]), weight.shape[0] - height)
        left = min(round(window.left * weight.shape[1]), weight.shape[1] - width)
        total[:, top : top + height, left : left + width] += logits * fade
        weight[top : top + height, left : left + width] += fade
    total /= weight
    return total
