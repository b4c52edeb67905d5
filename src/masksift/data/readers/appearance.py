"""What a person sees in mask files, however each stores it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from masksift.data.masks import COLOUR, NO_DATA, TRANSPARENT
from masksift.data.readers.inspection import MaskFacts

_MASKS_LOOKED_AT = 24
_SOLID_SHARE = 0.3  # of a value's pixels that start a 2 x 2 block of it. An edge has next to none


def plain(value: int) -> int:
    """A grey colour as its level."""
    return value & 255 if value == COLOUR | (value & 255) * 0x010101 else value


def described(value: int) -> str:
    return f"#{value ^ COLOUR:06x}" if is_colour(value := plain(value)) else str(value)


def is_colour(value: int) -> bool:
    return COLOUR <= value < TRANSPARENT


def as_rgb(values: Iterable[int]) -> NDArray[np.int64]:
    return np.array([tuple((v ^ COLOUR).to_bytes(3)) if is_colour(v) else (v,) * 3 for v in values]).reshape(-1, 3)


@dataclass
class Appearance:
    """A group of masks, with their palettes taken either as colours or as mere decoration of the indices."""

    masks: Mapping[str, MaskFacts]
    load: Callable[[str], NDArray[np.uint8 | np.int32]]
    by_colour: bool

    def seen(self, facts: MaskFacts, stored: int) -> int:
        value = self._shown(facts, stored)
        if value == TRANSPARENT:
            return 0
        return 255 if value == 0 and self._is_drawn_in_alpha else value

    @cached_property
    def counts(self) -> list[Counter[int]]:
        """For each mask, the pixels of each value that is seen."""
        counts = [Counter[int]() for _ in self.masks]
        for own, facts in zip(counts, self.masks.values(), strict=True):
            for stored, pixels in facts.counts.items():
                if stored != NO_DATA:
                    own[self.seen(facts, stored)] += pixels
        return counts

    @cached_property
    def values(self) -> set[int]:
        return set[int]().union(*self.counts)

    @property
    def is_lossy(self) -> bool:
        return any(facts.lossy and max(facts.counts) >= COLOUR for facts in self.masks.values())

    def edges_among(self, values: Collection[int]) -> set[int]:
        """Those that fill no area in the masks that were looked at, as the values that smoothing leaves do not."""
        solid, unseen, looked_at = set(), set(values), 0
        for (file, facts), own in zip(self.masks.items(), self.counts, strict=True):
            if unseen & own.keys() and looked_at < _MASKS_LOOKED_AT:
                stored, looked_at = self.load(file), looked_at + 1
                corner = stored[:-1, :-1]
                whole = (corner == stored[1:, :-1]) & (corner == stored[:-1, 1:]) & (corner == stored[1:, 1:])
                for value, blocks in zip(
                    *(one.tolist() for one in np.unique(corner[whole], return_counts=True)), strict=True
                ):
                    if blocks > _SOLID_SHARE * facts.counts[value]:
                        solid.add(self.seen(facts, value))
                unseen -= own.keys()
        return set(values) - solid

    def _shown(self, facts: MaskFacts, stored: int) -> int:
        return plain(facts.palette.get(stored, stored) if self.by_colour else stored)

    @cached_property
    def _is_drawn_in_alpha(self) -> bool:
        return {self._shown(facts, stored) for facts in self.masks.values() for stored in facts.counts} == {
            0,
            TRANSPARENT,
        }
