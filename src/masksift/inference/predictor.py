"""Local prediction with ONNX Runtime. The gate scores through this very class."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from masksift import imaging
from masksift.imaging import Logits, Pixels, Size
from masksift.inference.model_card import MODEL_FILE, ModelCard
from masksift.inference.onnx_session import device_of, open_session
from masksift.inference.segmentation import Segmentation
from masksift.inference.versions import Versions
from masksift.runtime.errors import MasksiftError, first_line
from masksift.runtime.progress import say
from masksift.storage.run_folder import RunFolder

ImageLike = str | Path | bytes | Image.Image


class Predictor:
    """`Predictor(run)` uses the run's deployed version or, if it has none, its latest candidate."""

    def __init__(self, run: str | Path) -> None:
        folder = RunFolder(Path(run))
        repository = Versions(folder.repository)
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
        card.require_file(file)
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
        mask = imaging.full_size_mask(logits, *size)
        if self.classes != self.card.outputs:
            mask = np.array(self.card.values, np.uint8)[mask]
        return Segmentation(mask, self.classes, self.card.digest, sureness)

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
