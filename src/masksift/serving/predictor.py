"""Local prediction with ONNX Runtime. The gate scores through this very class."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from masksift import imaging
from masksift.errors import MasksiftError, first_line
from masksift.imaging import Logits, Pixels, Size
from masksift.progress import say
from masksift.run_folder import RunFolder
from masksift.serving.model_card import MODEL_FILE, ModelCard
from masksift.serving.onnx_session import device_of, open_session
from masksift.serving.repository import Repository
from masksift.serving.segmentation import Segmentation

ImageLike = str | Path | bytes | Image.Image


class Predictor:
    """`Predictor(run)` uses the run's deployed version or, if it has none, its latest candidate."""

    def __init__(self, run: str | Path) -> None:
        folder = RunFolder(Path(run))
        repository = Repository(folder.repository)
        if version := repository.live_version():
            self._open(repository.model_file(version), repository.card(version))
        elif (folder.stage("export") / MODEL_FILE).exists():
            say(f"{run} has no deployed version, so its candidate is used, which the gate has not approved.")
            self._open(folder.stage("export") / MODEL_FILE, ModelCard.load(folder.stage("export")))
        else:
            raise MasksiftError(f"{run}: holds no model. Give the --out folder of a finished `masksift run`.")

    @classmethod
    def from_file(cls, file: Path, card: ModelCard) -> "Predictor":
        predictor = cls.__new__(cls)
        predictor._open(file, card)
        return predictor

    def _open(self, file: Path, card: ModelCard) -> None:
        self.card, self.classes = card, card.classes
        try:
            self._session = open_session(file, gpu=card.device != "cpu")
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise MasksiftError(f"{file}: cannot be loaded ({first_line(error)}). Restore it, or run again.") from error
        self.device = device_of(self._session)

    def predict(self, image: ImageLike) -> Pixels:
        """Indices into `classes`, at the size of the upright image. `image` is a file, its bytes, or a picture."""
        return self.segment(image).mask

    def segment(self, image: ImageLike, confidence: bool = False) -> Segmentation:
        logits, size = self.logits(image)
        sureness = imaging.full_size_confidence(logits, *size) if confidence else None
        return Segmentation(imaging.full_size_mask(logits, *size), self.classes, self.card.digest, sureness)

    def logits(self, image: ImageLike) -> tuple[Logits, Size]:
        """At the network's own resolution, and the upright image's size."""
        layout = self.card.layout
        with naming_faults(image):
            if isinstance(image, Image.Image):
                picture = imaging.Picture(upright := imaging.upright_rgb(image.copy()), (upright.height, upright.width))
            else:
                picture = imaging.picture(image if isinstance(image, bytes) else Path(image), layout)
            tiles = imaging.tiles(picture, layout)
        logits = (self._session.run(None, {"image": tile[np.newaxis]})[0][0] for tile in tiles)
        return imaging.stitched(logits, layout, picture.size), picture.size


@contextmanager
def naming_faults(image: ImageLike) -> Iterator[None]:
    try:
        yield
    except imaging.UnreadableImageError as error:
        name = f"{image}:" if isinstance(image, str | Path) else "The image"
        raise MasksiftError(f"{name} cannot be read: {error}. Replace or remove it.") from error
