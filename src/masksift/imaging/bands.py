"""What a sensor measured, and how its values become the 8-bit levels that a network takes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Pixels, UnreadableImageError

Range = tuple[float, float]

_NO_DATA_CODES = (-999, -9999, -32767, -32768, -99999, -(2**31))  # that files use without declaring them
HUGE = 1e30
TAIL, REACH = 0.001, 0.5
LOOKED_AT = 2**16
_OPACITY_SHARE = 0.9


@dataclass(frozen=True)
class Bands:
    values: NDArray[Any]  # (height, width, bands), upright
    no_data: float | None = None  # as the file declares it

    @property
    def is_deep(self) -> bool:
        return self.values.dtype != np.uint8

    @cached_property
    def count(self) -> int:
        """Without an alpha channel. Files tag near infrared as alpha too, but that is seldom all or nothing."""
        stored, last = self.values.shape[2], thinned(self.values)[..., -1]
        extreme = (last == 0) | (last == last.max())
        return stored - int(stored in (2, 4) and extreme.mean() > _OPACITY_SHARE)

    @property
    def is_ordinary(self) -> bool:
        return not self.is_deep and self.count in (1, 3)

    @cached_property
    def unknown(self) -> NDArray[np.bool_]:
        """For each value, whether it stands for no data."""
        values = self.values
        if not self.is_deep and self.no_data is None:
            return np.broadcast_to(False, values.shape)
        if not self.is_deep:  # one dark band of a colour is no gap
            return np.broadcast_to((values[..., : self.count] == self.no_data).all(2, keepdims=True), values.shape)
        unknown = values == (np.nan if self.no_data is None else self.no_data)
        if values.dtype.kind == "f":
            unknown |= ~(np.abs(values, dtype=np.float64) < HUGE)
        if values.dtype.kind != "u" and (least := values.min(where=~unknown, initial=0).item()) in _NO_DATA_CODES:
            rest = values[~unknown & (values != least)]
            if not rest.size or rest.min() > least / 2:  # air reads -999 in a CT scan, among other such values
                unknown |= values == least
        return unknown

    @property
    def gaps(self) -> NDArray[np.bool_] | None:
        """The pixels of which no band is known, if there are any."""
        if not self.is_deep and self.no_data is None:
            return None
        gaps = np.asarray(self.unknown[..., : self.count].all(2))
        return gaps if gaps.any() else None

    def known(self, band: int) -> NDArray[np.float64]:
        """An even sample of a band's values."""
        return thinned(self.values)[..., band][~thinned(self.unknown)[..., band]].astype(np.float64)

    def levels(self, band: int, within: Range | None = None) -> Pixels:
        """By default the band's own range becomes 0 to 255. No data takes its median."""
        known = self.known(band)
        low, high = within or range_of(known)
        values = np.where(self.unknown[..., band], np.median(known) if known.size else low, self.values[..., band])
        return ((values - low) * (255 / (high - low))).clip(0, 255).round().astype(np.uint8)


def thinned(values: NDArray[Any]) -> NDArray[Any]:
    step = int((values.shape[0] * values.shape[1] / LOOKED_AT) ** 0.5) | 1
    return values[::step, ::step]


def range_of(values: NDArray[np.float64]) -> Range:
    """From the least to the greatest, unless stray values or a flat border would leave the rest few levels."""
    if not values.size or values.min() == values.max():
        return 0, max(1, 2 * abs(values.max(initial=0)))
    least, most = values.min(), values.max()
    inner = values[(values > least) & (values < most)]
    low, high = np.quantile(inner, [TAIL, 1 - TAIL]) if inner.size else (0, 0)
    if low == high:
        return float(least), float(most)
    return float(max(least, low - REACH * (high - low))), float(min(most, high + REACH * (high - low)))


@dataclass(frozen=True)
class InputSpec:
    """The images that a model takes. It is learned from those that it was trained on."""

    bands: int = 0  # 0 for ordinary pictures, in grey or colour
    ranges: tuple[Range, ...] = ()  # of each band, if a value means the same in every image
    relative: bool = False  # each image is scaled by its own range. With `ranges`, the network gets both
    no_data: float | None = None  # for files that declare none
    drops_bands: bool = False  # training mixed ordinary pictures with others, so those are read as pictures too

    @property
    def channels(self) -> int:
        """The first three are what a pretrained trunk sees. With fewer bands, they repeat the first."""
        return max(3, self.bands * (self.relative + bool(self.ranges)) + 2 * (self.bands < 3))

    def planes(self, image: Bands) -> list[Pixels]:
        self._require_fit(image)
        planes = [image.levels(band) for band in range(self.bands * self.relative)]
        planes += [image.levels(band, within) for band, within in enumerate(self.ranges)]
        return planes[:1] * 2 * (self.bands < 3) + planes

    def _require_fit(self, image: Bands) -> None:
        values = thinned(image.values)
        is_opaque = image.count < self.bands and (values[..., -1] == 255).all() and values.min() < 255
        if self.bands not in (image.count, values.shape[2]) or is_opaque:
            raise OtherBandsError.counting(image.count, self.bands)
        if self.ranges and image.is_deep == (is_8_bit := set(map(tuple, self.ranges)) == {(0, 255)}):
            theirs, ours = ("deeper", "8-bit") if is_8_bit else ("8-bit", "the sensor's deeper")
            raise OtherBandsError(f"it has {theirs} values, but the model was trained on {ours} ones")


class OtherBandsError(UnreadableImageError):
    @classmethod
    def counting(cls, found: int, wanted: int) -> "OtherBandsError":
        return cls(f"it has {found} band{'s' * (found > 1)}, but the model was trained on images with {wanted}")
