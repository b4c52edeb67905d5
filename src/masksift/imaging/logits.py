"""From logits to a full-size mask and its confidence."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .arrays import Logits, Pixels

_PROFILED_CELLS = 2**14  # at least, of logits that have many more


def best_class(logits: Logits) -> Pixels:
    """As `argmax(0)`, which is several times slower, since it first moves the classes to the last axis."""
    best, top = np.zeros(logits.shape[1:], np.uint8), logits[0].copy()
    for label in range(1, len(logits)):
        np.maximum(best, (logits[label] > top) * np.uint8(label), out=best)
        np.maximum(top, logits[label], out=top)
    return best


def full_size_mask(logits: Logits, height: int, width: int) -> Pixels:
    """The best class of the bilinearly enlarged logits.

    Between four cells that agree, their class wins everywhere. So logits are enlarged only along the outlines.
    """
    best = best_class(logits)
    if best.shape == (height, width):
        return best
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
    """The share of the image that each class takes, and last the mean confidence. Both are of an even sample."""
    step = max(1, math.isqrt(logits[0].size // _PROFILED_CELLS))
    cells = np.ascontiguousarray(logits[:, ::step, ::step])
    shares = np.bincount(best_class(cells).ravel(), minlength=len(cells)) / cells[0].size
    return np.append(shares, confidence(cells).mean())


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
