"""From a file to upright 8-bit RGB pixels."""

import io
import re
import struct
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from . import tiff
from .arrays import MAX_PIXELS, Pixels, Size, TooLargeError, UnreadableImageError, require_within_limits
from .tiling import Layout, Picture

FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "PPM")

_ORIENTATION = 274  # the EXIF tag

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit here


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
        if _is_tiff(file) and (page := tiff.first_page(file)):
            return _from_page(page), None
        with _open(file) as image:
            require_within_limits((image.height, image.width))
            deep_colour = re.search("RGBA?;16[BLN]", str(image.tile[:1]))
            sideways = image.getexif().get(_ORIENTATION) in (5, 6, 7, 8)
            if layout and image.format in ("JPEG", "MPO"):
                size = image.size if sideways else (image.height, image.width)
                rows, columns = layout.resized(size)
                image.draft(None, (rows, columns) if sideways else (columns, rows))
            image.load()
            if deep_colour:
                values = np.asarray(image)[..., :3].astype(np.uint16) << 8 | _low_bytes(file)
                image.paste(_stretched(values))
            return image, size
    except UnreadableImageError:
        raise
    except Image.DecompressionBombError as error:
        raise TooLargeError(f"it has more than {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise UnreadableImageError("it is not a JPEG, PNG, TIFF, BMP, WebP, GIF or PNM image") from error
    except (OSError, ValueError, SyntaxError, EOFError, struct.error) as error:
        raise UnreadableImageError(str(error)) from error


def _is_tiff(file: Path | bytes) -> bool:
    with io.BytesIO(file) if isinstance(file, bytes) else file.open("rb") as stream:
        return stream.read(4) in tiff.SIGNATURES


def _from_page(page: tiff.Page) -> Image.Image:
    """Of three or more bands the first three, and of two the first. One deep band keeps its values, as a mask must."""
    values, bands = page.values, page.values.shape[2]
    if values.dtype == np.uint8:
        image = Image.fromarray(values[..., 0] if bands < 3 else values[..., : 4 if page.is_rgb else 3])
    elif bands >= 3:
        image = _stretched(values[..., :3])
    else:
        with np.errstate(over="ignore"):
            image = Image.fromarray(
                values[..., 0].astype(np.int32 if np.can_cast(values.dtype, np.int32) else np.float32)
            )
    image.info |= {"bands": bands, "no_data": page.no_data}
    image.getexif()[_ORIENTATION] = page.orientation
    return image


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
