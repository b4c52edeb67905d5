"""The data set that ingest writes and later stages read. It refers to the users' files and copies none."""

import codecs
import hashlib
import json
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from masksift import imaging
from masksift.data import masks
from masksift.data.records import BACKGROUND, IGNORE, Kind, Location, Outline, Sample
from masksift.data.scene_pieces import PIECE_NAME, piece_file
from masksift.imaging import Bands, Layout, Picture, Pixels
from masksift.runtime.errors import MasksiftError
from masksift.storage.artifacts import read_manifest, relative_path, require_undamaged

_SAMPLES_FILE, ROOTS_FILE, _CLASSES_FILE = "samples.json", "_roots.json", "classes.json"
_STACK_SUFFIXES = (".tif", ".tiff")


class _EmbeddedImage(msgspec.Struct, rename="camel"):
    image_data: bytes


def image_file(path: Path) -> Path | bytes:
    """What to decode for an image at `path`. A LabelMe file may hold its image itself.

    The pages of a stack are named as if it were a folder: cells.tif/0007.tif.
    """
    if PIECE_NAME.fullmatch(path.name) and path.parent.is_file():
        return piece_file(path)
    if path.parent.suffix.lower() in _STACK_SUFFIXES and path.parent.is_file():
        return imaging.page_file(path.parent, int(path.stem))
    if path.suffix.lower() != ".json":
        return path
    try:
        return msgspec.json.decode(path.read_bytes().removeprefix(codecs.BOM_UTF8), type=_EmbeddedImage).image_data
    except (OSError, ValueError) as error:
        raise imaging.UnreadableImageError(str(error)) from error


def page_path(stack: str, number: int) -> str:
    return f"{stack}/{number:04}.tif"


def pixel_digest(image: Image.Image, bands: Bands | None = None) -> str:
    """`image` is the `upright_rgb` form. Repositories of format 1 know their training images by its digest alone.

    Images from a sensor may differ in what that form leaves out, so half of their digest is of their values.
    """
    digest = hashlib.sha256(str(image.size).encode())
    digest.update(image.tobytes())
    if not bands or bands.is_ordinary:
        return digest.hexdigest()[:32]
    values = np.ascontiguousarray(bands.values, np.promote_types(bands.values.dtype, np.float32))
    return digest.hexdigest()[:16] + hashlib.sha256(values.data).hexdigest()[:16]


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

    @property
    def held_out_strokes(self) -> list[Sample]:
        """They give an estimate where no mask can give a score."""
        return [sample for sample in self.samples if sample.split == "test"]

    def training(self, *kinds: Kind) -> list[Sample]:
        return [sample for sample in self.samples if sample.split == "train" and (not kinds or sample.kind in kinds)]

    @cached_property
    def unmarked_classes(self) -> dict[int, set[int]]:
        """For each source with boxes or strokes, the classes that it never marks and others do."""
        marked: dict[int, set[int]] = defaultdict(set)
        for sample in self.training("boxes", "mixed", "sparse"):
            marked[sample.image.source] |= sample.labels
        known = {label for sample in self.training() for label in sample.labels} - {self.background, IGNORE}
        return {source: known - labels for source, labels in marked.items()}

    def open_classes(self, sample: Sample) -> set[int]:
        """Those that may be found where the image has no label of theirs."""
        if sample.kind == "mask":
            return set(sample.unlabelled)
        drawn = {one.label for one in sample.boxes} | {one.label for one in sample.outlines}
        stroked = sample.labels - drawn if sample.strokes else set()
        return {*sample.unlabelled, *self.unmarked_classes.get(sample.image.source, ()), *stroked} - {
            self.background,
            IGNORE,
        }

    def training_digest(self) -> str:
        """Of all that training sees. File names and the validation images are not part of it."""
        samples = [sample.unnamed(sample.image.source) for sample in self.training()]
        return hashlib.sha256(msgspec.json.encode([self.classes, samples])).hexdigest()

    def path(self, location: Location) -> Path:
        return self.roots[location.source] / location.path

    def image(self, sample: Sample) -> Image.Image:
        """As people and the labelers see it."""
        image, bands = self._opened(sample)
        return imaging.viewable(image, bands)

    def bands(self, sample: Sample) -> Bands:
        image, bands = self._opened(sample)
        return bands or Bands(np.asarray(image))

    def picture(self, sample: Sample, layout: Layout) -> Picture:
        """As a network sees it."""
        try:
            return imaging.picture_of(*self._opened(sample), layout)
        except imaging.UnreadableImageError as error:
            raise MasksiftError(f"{self.path(sample.image)}: {error}. Replace or remove it.") from error

    def _opened(self, sample: Sample) -> tuple[Image.Image, Bands | None]:
        try:
            bands = imaging.bands_of(stored := imaging.load(image_file(self.path(sample.image))))
        except imaging.UnreadableImageError as error:
            raise self._changed(sample.image, error) from error
        image = imaging.upright_rgb(stored)
        # Results are cached under the digest. Format 1 took it without the bands.
        if pixel_digest(image, bands) != sample.digest and pixel_digest(image) != sample.digest:
            raise self._changed(sample.image, "its pixels differ")
        return image, bands

    def true_mask(self, sample: Sample) -> Pixels:
        if not sample.mask:
            canvas = np.full((sample.height, sample.width), self.background, np.uint8)
            labels = masks.paint_outlines(canvas, sample.outlines)
        else:
            try:
                labels = masks.read_mask_file(image_file(self.path(sample.mask.file)), sample.mask)
            except imaging.UnreadableImageError as error:
                raise self._changed(sample.mask.file, error) from error
        return masks.paint_outlines(labels, [Outline(IGNORE, sample.gaps)] * bool(sample.gaps))

    def marks(self, sample: Sample) -> Pixels:
        """What was drawn of an image that has no full mask: its outlines and strokes. The rest is IGNORE."""
        labels = np.full(sample.size, IGNORE, np.uint8)
        return masks.paint_outlines(labels, [*(() if sample.withheld else sample.outlines), *sample.strokes])

    def _changed(self, location: Location, cause: object) -> MasksiftError:
        return MasksiftError(f"{self.path(location)}: changed since it was ingested ({cause}). Run again.")
