"""The format version of stored files, and the one place where older ones are brought up to date.

A file that holds a JSON object carries its own `format_version`. The manifest of its folder speaks for any other.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel

from masksift.runtime.errors import MasksiftError, first_line

if TYPE_CHECKING:
    from PIL import Image

FORMAT_VERSION = 2

Document = dict[str, Any]
Model = TypeVar("Model", bound=BaseModel)


class NewerFormatError(MasksiftError):
    pass


def _manifest_from_1(old: Document) -> Document:
    """No stage has the revision 0, so each is done again by the next run."""
    return old | {"code_version": old["recipe"]["code_version"], "recipe": old["recipe"] | {"revision": 0}}


def images_from_1(folder: Path, name_digest: Callable[[str], str]) -> list[Document]:
    """Format 1 had no images.json. A version listed its training images, and a pixel digest gave the position."""
    if (listed := folder / "trained_on.txt").exists():
        return [{"pixels": digest, "trained": True} for digest in listed.read_text("ascii").split()]
    return [
        {"pixels": one["digest"], "name": name_digest(one["image"]["path"])}
        | ({"position": position_in_1(one["digest"])} if one["mask"] or (one["outlines"] and not one["boxes"]) else {})
        for one in json.loads((folder / "samples.json").read_bytes())
    ]


def position_in_1(pixel_digest: str) -> float:
    return int(pixel_digest[:8], 16) / 16**8


def mask_values_in_1(image: "Image.Image") -> Any:
    """Format 1 cut every JPEG mask at 127, and took no data for 0 and transparency for black."""
    import numpy as np

    if image.format in ("JPEG", "MPO"):
        return (np.asarray(image.convert("L")) > 127).astype(np.uint8) * 255
    if image.mode == "F" or image.mode.startswith("I"):
        return np.nan_to_num(np.asarray(image)).round().astype(np.int32)
    pixels = np.asarray(image.convert("RGBA"), np.int32)
    return np.where(pixels[..., 3] > 127, pixels[..., :3] @ np.array([1 << 16, 1 << 8, 1], np.int32), 0) | 1 << 24


# By the name of the type and the version that they read. A field that is new and has a default needs no entry.
_MIGRATIONS: dict[tuple[str, int], Callable[[Document], Document]] = {("Manifest", 1): _manifest_from_1}


def migrated(document: Document, kind: str, file: Path) -> Document:
    if (version := document.pop("format_version", 1)) > FORMAT_VERSION:
        raise NewerFormatError(f"{file}: written by a newer masksift. Upgrade masksift to open it.")
    for older in range(version, FORMAT_VERSION):
        document = _MIGRATIONS.get((kind, older), dict)(document)
    return document


def stored(value: BaseModel, indent: int | None = 2) -> bytes:
    return json.dumps({"format_version": FORMAT_VERSION} | value.model_dump(mode="json"), indent=indent).encode()


def stored_settings(settings: Document, kind: type[Model]) -> Model:
    """Settings that a run recorded. A key that this release no longer has is no reason to refuse them."""
    return kind.model_validate(settings, extra="ignore")


def read_stored(file: Path, kind: type[Model], advice: str = "Restore it.") -> Model:
    try:
        return kind.model_validate(migrated(dict(json.loads(file.read_bytes())), kind.__name__, file), extra="ignore")
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise MasksiftError(f"{file}: cannot be read ({first_line(error)}). {advice}") from error
