"""A mark in a draft mask itself, which outlasts any tool that keeps its pixels, and goes with the first correction.

A mask is marked if the places where its rows change class have a certain checksum. To get there, about a dozen of them
are moved by one pixel. Class numbers play no part. One true mask in 16 million has that checksum by chance.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from masksift.imaging import Pixels

_BITS, _MARK = 24, 0x5A3C96
_MOST_TRIED = 96  # places. A draft with fewer than about 26 may stay without a mark


def is_watermarked(values: NDArray[Any]) -> bool:
    return _checksum(_changes(values)) == _MARK


def watermarked(mask: Pixels) -> Pixels:
    changes, width = _changes(mask), mask.shape[1]
    movable = changes[(np.diff(changes, append=mask.size) > 1) & (changes % width > 0)]
    movable = movable[:: max(1, len(movable) // _MOST_TRIED)][:_MOST_TRIED]
    # Each move flips fixed bits of the checksum, so choosing them is a linear system over GF(2).
    basis: list[tuple[int, int]] = []  # an effect, and the moves that have it, both as bits
    for number, effect in enumerate((_hashes(movable) ^ _hashes(movable + 1)).tolist()):
        if (reduced := _reduced(effect, 1 << number, basis))[0]:
            basis.append(reduced)
    rest, moves = _reduced(_checksum(changes) ^ _MARK, 0, basis)
    chosen, result = movable[[bool(not rest and moves >> number & 1) for number in range(len(movable))]], mask.copy()
    result.flat[chosen] = mask.flat[chosen - 1]
    return result


def _reduced(effect: int, moves: int, basis: list[tuple[int, int]]) -> tuple[int, int]:
    for other, its_moves in basis:
        if effect ^ other < effect:
            effect, moves = effect ^ other, moves ^ its_moves
    return effect, moves


def _changes(values: NDArray[Any]) -> NDArray[np.intp]:
    flat = values.ravel()
    return np.flatnonzero(flat[1:] != flat[:-1]) + 1


def _hashes(places: NDArray[np.intp]) -> NDArray[np.uint64]:
    mixed = places.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed ^ mixed >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(64 - _BITS)


def _checksum(places: NDArray[np.intp]) -> int:
    return int(np.bitwise_xor.reduce(_hashes(places)))
