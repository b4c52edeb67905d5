"""The data set that ingest writes and later stages read. It refers to the users' files and copies none."""

import codecs
import hashlib
import json
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from masksift import imaging
from masksift.data import masks
from masksift.data.records import BACKGROUND, IGNORE, Kind, Location, Sample
from masksift.imaging import Pixels
from masksift.runtime.errors import MasksiftError
from masksift.storage.artifacts import read_manifest, relative_path, require_undamaged

_SAMPLES_FILE, ROOTS_FILE, _CLASSES_FILE = "samples.json", "_roots.json", "classes.json"
STACK_SUFFIXES = (".tif", ".tiff")


class _EmbeddedImage(msgspec.Struct, rename="camel"):
    image_data: bytes


def image_file(path: Path) -> Path | bytes:
    """What to decode for an image at `path`. A LabelMe file may hold its image itself.

    The pages of a stack are named as if it were a folder: cells.tif/0007.tif.
    """
    if path.parent.suffix.lower() in STACK_SUFFIXES and path.parent.is_file():
        return imaging.page_file(path.parent, int(path.stem))
    if path.suffix.lower() != ".json":
        return path
    try:
        return msgspec.json.decode(path.read_bytes().removeprefix(codecs.BOM_UTF8), type=_EmbeddedImage).image_data
    except (OSError, ValueError) as error:
        raise imaging.UnreadableImageError(str(error)) from error


def page_path(stack: str, number: int) -> str:
    return f"{stack}/{number:04}.tif"


def pixel_digest(image: Image.Image) -> str:
    """Repositories of format 1 know their training images by this alone, so it never changes for a file."""
    digest = hashlib.sha256(str(image.size).encode())
    digest.update(image.tobytes())
    return digest.hexdigest()[:32]


@dataclass
class Dataset:
    roots: list[Path]
    classes: list[str]
    samples: list[Sample] = field(default_factory=list)

    @classmethod
    def load(cls, folder: Path) -> "Dataset":
        require_undamaged(folder)
        classes = read_manifest(folder).classes
        roots = [(folder.resolve() / root).resolve() for root in json.loads((folder / ROOTS_FILE).read_bytes())]
        return cls(roots, classes, msgspec.json.decode((folder / _SAMPLES_FILE).read_bytes(), type=list[Sample]))

    def files(self, folder: Path) -> dict[str, bytes]:
        """The content of this data set's artifact, were it saved in `folder`."""
        return {
            _SAMPLES_FILE: msgspec.json.encode(self.samples),
            _CLASSES_FILE: json.dumps(self.classes).encode(),
            ROOTS_FILE: json.dumps([relative_path(root, folder) for root in self.roots]).encode(),
        }

    @property
    def background(self) -> int:
        """The label of pixels outside every object. Without a background class they are unknown."""
        return 0 if self.classes[:1] == [BACKGROUND] else IGNORE

    @property
    def validation(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.split == "val"]

    def training(self, *kinds: Kind) -> list[Sample]:
        return [sample for sample in self.samples if sample.split == "train" and (not kinds or sample.kind in kinds)]

    @cached_property
    def unmarked_classes(self) -> dict[int, set[int]]:
        """For each source with boxes, the classes that it never marks and others do. Its images may well hold them."""
        marked: dict[int, set[int]] = defaultdict(set)
        for sample in self.training("boxes", "mixed"):
            marked[sample.image.source] |= sample.labels
        known = {label for sample in self.training() for label in sample.labels} - {self.background, IGNORE}
        return {source: known - labels for source, labels in marked.items()}

    def training_digest(self) -> str:
        """Of all that training sees. File names and the validation images are not part of it."""

        def unnamed(sample: Sample) -> Sample:
            mask = sample.mask and replace(sample.mask, file=Location(0, ""))
            return replace(sample, image=Location(sample.image.source, ""), mask=mask)

        return hashlib.sha256(msgspec.json.encode([self.classes, list(map(unnamed, self.training()))])).hexdigest()

    def path(self, location: Location) -> Path:
        return self.roots[location.source] / location.path

    def image(self, sample: Sample) -> Image.Image:
        try:
            image = imaging.decode(image_file(self.path(sample.image)))
        except imaging.UnreadableImageError as error:
            raise self._changed(sample.image, error) from error
        if pixel_digest(image) != sample.digest:  # results are cached under the digest
            raise self._changed(sample.image, "its pixels differ")
        return image

    def true_mask(self, sample: Sample) -> Pixels:
        if not sample.mask:
            canvas = np.full((sample.height, sample.width), self.background, np.uint8)
            return masks.paint_outlines(canvas, sample.outlines)
        try:
            return masks.read_mask_file(image_file(self.path(sample.mask.file)), sample.mask)
        except imaging.UnreadableImageError as error:
            raise self._changed(sample.mask.file, error) from error

    def _changed(self, location: Location, cause: object) -> MasksiftError:
        return MasksiftError(f"{self.path(location)}: changed since it was ingested ({cause}). Run again.")
