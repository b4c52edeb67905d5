"""TIFF files as microscopes and satellites write them: deep values, many bands, and stacks of pages."""

import io
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import MAX_PIXELS, TooLargeError, UnreadableImageError, require_within_limits

MAX_BANDS = 64
SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_MAX_BYTES = 16 * MAX_PIXELS  # of one page's values
_GREY, _RGB, _PREMULTIPLIED = 1, 2, 1
_ORIENTATION, _NO_DATA = 274, 42113


class Page(NamedTuple):
    values: NDArray[Any]  # (height, width, bands)
    is_rgb: bool
    orientation: int
    no_data: str | None


def page_count(file: Path) -> int:
    if file.suffix.lower() not in (".tif", ".tiff"):
        return 1
    try:
        with _opened(file) as tiff:
            return len(_pages(tiff))
    except UnreadableImageError:  # decoding it says why
        return 1


def page_file(file: Path, number: int) -> bytes:
    """One page of a stack, as a file of its own."""
    import tifffile

    with _opened(file) as tiff:
        page = _pages(tiff)[number]
        first, values, buffer = page[0].keyframe, _values(page), io.BytesIO()
        if values.dtype == bool:
            values = 255 * (values ^ (first.photometric == 0)).astype(np.uint8)
        kind = "palette" if first.colormap is not None else "rgb" if first.samplesperpixel in (3, 4) else "minisblack"
        planes = "contig" if values.shape[2] > 1 else None
        tifffile.imwrite(
            buffer, values if planes else values[..., 0], photometric=kind, planarconfig=planes, colormap=first.colormap
        )
    return buffer.getvalue()


def first_page(file: Path | bytes) -> Page | None:
    """None for an ordinary picture whose colours need converting, such as one with a palette. Pillow does that."""
    with _opened(file) as tiff:
        page = _pages(tiff)[0]
        first = page[0].keyframe
        is_plain = first.photometric in (_GREY, _RGB) and first.extrasamples[:1] != (_PREMULTIPLIED,)
        if first.bitspersample not in range(8, 65) or not (is_plain or first.samplesperpixel > 4):
            return None
        return Page(
            _values(page),
            first.photometric == _RGB,
            int(first.tags.valueof(_ORIENTATION, 1)),
            first.tags.valueof(_NO_DATA),
        )


@contextmanager
def _opened(file: Path | bytes) -> Iterator[Any]:
    import tifffile

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    try:
        with tifffile.TiffFile(io.BytesIO(file) if isinstance(file, bytes) else file) as tiff:
            yield tiff
    except UnreadableImageError:
        raise
    except Exception as error:  # tifffile and its codecs share no exception type
        raise UnreadableImageError(f"it is not a whole TIFF file ({error})") from error


def _pages(tiff: Any) -> list[list[Any]]:
    """Each is the file's directories that hold its channels. Previews and a pyramid's levels are none."""
    pages = []
    for series in (one for one in tiff.series if one.keyframe.shape == tiff.series[0].keyframe.shape):
        outer = series.ndim - series.keyframe.ndim
        if math.prod(series.shape[:outer]) != len(series):
            raise UnreadableImageError("its stack lacks pages, or is stored as one block")
        numbers = np.arange(len(series)).reshape(series.shape[:outer])
        channels = series.axes[:outer].find("C")
        numbers = np.moveaxis(numbers, channels, -1) if channels >= 0 else numbers[..., None]
        pages += [[series[n] for n in row] for row in numbers.reshape(-1, numbers.shape[-1]).tolist()]
    return pages


def _values(page: list[Any]) -> NDArray[Any]:
    first = page[0].keyframe
    require_within_limits((first.imagelength, first.imagewidth))
    if (bands := len(page) * first.samplesperpixel) > MAX_BANDS:
        raise TooLargeError(f"it has {bands} bands, and the limit is {MAX_BANDS}")
    if len(page) * first.nbytes > _MAX_BYTES:
        raise TooLargeError(f"its values take more than {_MAX_BYTES / 1e9:g} GB")
    planes = [one.asarray(maxworkers=1) for one in page]
    return np.dstack([np.moveaxis(plane, 0, -1) if first.axes[0] == "S" else plane for plane in planes])
