"""What the local predictor and the gRPC client both return."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from masksift.imaging import Pixels
from masksift.imaging.tiff import MAX_BANDS
from masksift.runtime.errors import MasksiftError

ImageLike = str | Path | bytes | Image.Image | NDArray[Any]


@dataclass(frozen=True)
class Segmentation:
    """`mask` holds indices into `classes`, at the size of the upright image. `digest` names the model that answered.

    `confidence`, if it was asked for, is the probability of each pixel's class, from 0 to 255.
    """

    mask: Pixels
    classes: list[str]
    digest: str
    confidence: Pixels | None = None


class Segmenter(Protocol):
    @property
    def classes(self) -> list[str]: ...

    def segment(self, image: ImageLike, confidence: bool = False) -> Segmentation: ...


def encoded(image: bytes | Image.Image | NDArray[Any]) -> bytes:
    """As an uncompressed file, so that pixels in memory take the same path as those on disk."""
    if isinstance(image, bytes):
        return image
    buffer = io.BytesIO()
    if isinstance(image, Image.Image):
        ImageOps.exif_transpose(image).save(buffer, "TIFF", compression="raw")
        return buffer.getvalue()
    import tifffile

    values = np.asarray(image)
    bands = values.shape[2] if values.ndim == 3 else 1
    if values.ndim not in (2, 3) or not values.size or bands > MAX_BANDS or values.dtype.kind not in "uif":
        raise MasksiftError(
            f"An array of {values.dtype} with the shape {values.shape} is no image. "
            "Give numbers as (height, width) or (height, width, bands)."
        )
    layout: dict[str, Any] = {
        "photometric": "rgb" if bands in (3, 4) else "minisblack",
        "planarconfig": "contig" if bands > 1 else None,
    }
    tifffile.imwrite(buffer, values if bands > 1 else values.reshape(values.shape[:2]), **layout)
    return buffer.getvalue()
