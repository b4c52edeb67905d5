"""Local prediction with ONNX Runtime. The gate scores through this very class."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from masksift import imaging
from masksift.config import PathLike
from masksift.imaging import Logits, Pixels, Size
from masksift.inference.model_card import ModelCard
from masksift.inference.models import Model
from masksift.inference.onnx_session import device_of, open_session
from masksift.inference.segmentation import ImageLike, Segmentation, encoded
from masksift.runtime.errors import MasksiftError, first_line
from masksift.runtime.parallel import core_count


class UnfitImageError(MasksiftError):
    pass


class Predictor:
    """Predicts in this process, with the run's deployed version or, if it has none, its latest candidate.

    `"run@2"` and `"run@candidate"` name a model outright.
    """

    def __init__(self, run: PathLike) -> None:
        model = Model.named(run)
        self._open(model.file, model.card)

    @classmethod
    def from_file(cls, file: Path, card: ModelCard) -> "Predictor":
        predictor = cls.__new__(cls)
        predictor._open(file, card)
        return predictor

    def _open(self, file: Path, card: ModelCard) -> None:
        card.require_file(file)
        self.card, self.classes, self._card_fields = card, card.classes, card.model_dump()
        try:
            self._session = open_session(file, gpu=card.device != "cpu", threads=core_count())
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise MasksiftError(f"{file}: cannot be loaded ({first_line(error)}). Restore it, or run again.") from error
        self.device = device_of(self._session)

    def predict(self, image: ImageLike) -> Pixels:
        """Indices into `classes`, at the size of the upright image. `image` is a file, its bytes or its pixels."""
        return self.segment(image).mask

    def segment(self, image: ImageLike, confidence: bool = False) -> Segmentation:
        """The mask with its classes and, if asked for, its confidence."""
        with naming_faults(image):
            result = imaging.segmented(_source(image), self._network, self._card_fields, confidence)
        return Segmentation(result.mask, self.classes, self.card.digest, result.confidence)

    def logits(self, image: ImageLike) -> tuple[Logits, Size]:
        """At the network's own resolution, and the upright image's size."""
        with naming_faults(image):
            picture = imaging.picture(_source(image), layout := self.card.layout)
        return imaging.stitched(self._network(imaging.tiles(picture, layout)), layout, picture.size), picture.size

    def _network(self, tiles: Iterator[Pixels]) -> Iterator[Logits]:
        return (self._session.run(None, {"image": tile[np.newaxis]})[0][0] for tile in tiles)


def _source(image: ImageLike) -> Path | bytes | Image.Image:
    return Path(image) if isinstance(image, str) else image if isinstance(image, Path | Image.Image) else encoded(image)


@contextmanager
def naming_faults(image: ImageLike) -> Iterator[None]:
    try:
        yield
    except imaging.UnreadableImageError as error:
        name = f"{image}:" if isinstance(image, str | Path) else "The image"
        if isinstance(error, imaging.OtherBandsError):
            raise UnfitImageError(f"{name} does not fit this model: {error}. Give images of that kind.") from error
        raise MasksiftError(f"{name} cannot be read: {error}. Replace or remove it.") from error
