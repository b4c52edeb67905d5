"""Which pictures are near-copies of each other, judged from small grey thumbnails."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from masksift.runtime.parallel import parallel_map

Descriptors = NDArray[np.float32]  # a row of unit length for each picture. Their products are cosines

_SIDE = 16
_LEAST_CONTRAST = 16  # the length of a thumbnail's detail, in grey levels. Plain sky would match everything
_LEAST_COSINE, _STANDS_OUT = 0.88, (0.1, 0.35)
_TILT_DEGREES = 10
_EXACT, _KD_TREES = {"algorithm": 0}, {"algorithm": 1, "trees": 4}
_WORTH_TREES, _CHECKS = 500, 128
_WORTH_SCREENING, _BITS, _COMPARED_WORDS = 2000, 512, 2
_MOST_DIFFERING = 30  # of the 128 bits that are compared. At the least cosine, about 20 differ


def thumbnail_of(image: Image.Image) -> bytes:
    return image.resize((_SIDE, _SIDE), Image.Resampling.BOX, reducing_gap=2).convert("L").tobytes()


def descriptors(thumbnails: Sequence[bytes]) -> Descriptors:
    return _described(_as_arrays(thumbnails))


def perceptual_hashes(thumbnails: Sequence[bytes]) -> list[str]:
    """256 bits each, most of which survive saving a picture in another format or size."""
    return [np.packbits(row > 0).tobytes().hex() for row in descriptors(thumbnails)]


def hash_descriptors(hashes: Sequence[str]) -> Descriptors:
    bits = np.unpackbits(np.frombuffer(bytes.fromhex("".join(hashes)), np.uint8)).reshape(-1, _SIDE**2)
    return ((2.0 * bits - 1) / _SIDE).astype(np.float32)


def near_copies(thumbnails: Sequence[bytes], asked: Sequence[int], crowd: int) -> list[tuple[int, int]]:
    """Pairs of one of the `asked` pictures and another that is the same but for a flip, a turn or a small shift."""
    pictures = _as_arrays(thumbnails)
    if len(asked) > _WORTH_SCREENING:
        asked = _screened(pictures, np.array(asked, int))
    variants = [_described(variant) for variant in _variants(pictures[list(asked)])]
    pairs = matches(_described(pictures), variants, crowd, _LEAST_COSINE, own=asked)
    return [(asked[query], other) for query, other in pairs]


def matches(
    known: Descriptors, variants: Sequence[Descriptors], crowd: int, least_cosine: float, own: Sequence[int] = ()
) -> Iterator[tuple[int, int]]:
    """Pairs of a row of the variants and a row of `known`, other than its `own`.

    A fixed camera makes all pictures alike. So a match must also be far closer than the `crowd`-th nearest picture.
    """
    if not len(known) or not len(variants[0]):
        return
    cv2.setRNGSeed(0)
    index, count = (
        cv2.flann.Index(known, _KD_TREES if len(known) > _WORTH_TREES else _EXACT),
        min(crowd + 2, len(known)),
    )
    found = np.hstack([index.knnSearch(one, count, params={"checks": _CHECKS})[0] for one in variants])
    for query, row in enumerate(found):
        others = np.setdiff1d(row, [-1, *own[query : query + 1]])
        distances = 1 - (known[others] @ np.stack([one[query] for one in variants]).T).max(1, initial=-1)
        usual = np.sort(distances)[min(crowd, len(known) // 2, len(others) - 1)] if len(others) > 2 else 1
        share = np.clip(3 * usual, *_STANDS_OUT)  # the more alike all are, the less a thumbnail can tell
        for other in others[distances < min(1 - least_cosine, share * usual)].tolist():
            yield query, other


def _screened(pictures: NDArray[np.float32], asked: NDArray[np.int64]) -> list[int]:
    """Those that may have a near-copy, by locality-sensitive hashing, which is far quicker than the search.

    Each 32 bits of a hash sort the pictures in another order, in which a copy tends to lie next to its original.
    """
    pixels = np.eye(_SIDE**2, dtype=np.float32).reshape(-1, _SIDE, _SIDE)
    planes = np.random.default_rng(0).standard_normal((_SIDE**2, _BITS), np.float32)

    def hashes(rows: NDArray[np.float32], variant: NDArray[np.float32]) -> NDArray[np.uint64]:
        """Variants and details are linear in the pixels, so one product makes both."""
        return np.packbits(rows @ (_detail(variant) @ planes) > 0, axis=1).view(np.uint64)

    rows = pictures.reshape(len(pictures), -1)
    known, own = hashes(rows, pixels), rows[asked]
    queries = np.vstack([hashes(own, variant) for variant in _variants(pixels)])
    owners = np.resize(asked, len(queries))
    words = [(known[:, word].copy(), queries[:, word].copy()) for word in range(known.shape[1])]

    def close_in_order(table: int) -> NDArray[np.int64]:
        keys = known.view(np.uint32)[:, table]
        order = keys.argsort()
        place, found = keys[order].searchsorted(queries.view(np.uint32)[:, table]), []
        compared = [words[(table // 2 + 1 + step) % len(words)] for step in range(_COMPARED_WORDS)]
        for step in (-1, 0, 1):
            others = order.take(place + step, mode="clip")
            differing = sum(np.bitwise_count(theirs[others] ^ ours) for theirs, ours in compared)
            found.append(owners[(differing <= _MOST_DIFFERING) & (others != owners)])
        return np.concatenate(found)

    return np.unique(np.concatenate(list(parallel_map(close_in_order, range(_BITS // 32))))).tolist()


def _as_arrays(thumbnails: Sequence[bytes]) -> NDArray[np.float32]:
    return np.frombuffer(b"".join(thumbnails), np.uint8).reshape(-1, _SIDE, _SIDE).astype(np.float32)


def _described(pictures: NDArray[np.float32]) -> Descriptors:
    detail = _detail(pictures)
    return detail / np.maximum(np.linalg.norm(detail, axis=1, keepdims=True), _LEAST_CONTRAST)


def _detail(pictures: NDArray[np.float32]) -> NDArray[np.float32]:
    """Only the detail counts: lighting and vignettes are the same in pictures of other things."""
    blur = cv2.GaussianBlur(np.eye(_SIDE, dtype=np.float32), (13, 1), 2, borderType=cv2.BORDER_REFLECT)
    return (pictures - blur.T @ pictures @ blur).reshape(-1, _SIDE**2)


def _variants(pictures: NDArray[np.float32]) -> Iterator[NDArray[np.float32]]:
    centre = ((_SIDE - 1) / 2,) * 2
    for side in (pictures, pictures[..., ::-1].copy()):
        yield from (np.rot90(side, turns, (1, 2)) for turns in range(4))
        for degrees in (-_TILT_DEGREES, _TILT_DEGREES):
            tilt = cv2.getRotationMatrix2D(centre, degrees, 1)
            yield np.array([cv2.warpAffine(one, tilt, one.shape) for one in side], np.float32).reshape(side.shape)
    padded = np.pad(pictures, ((0, 0), (1, 1), (1, 1)), "edge")
    for top, left in ((0, 1), (2, 1), (1, 0), (1, 2)):
        yield padded[:, top : top + _SIDE, left : left + _SIDE]
