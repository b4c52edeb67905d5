"""A compact model beside the full one that taught it."""

import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from pydantic import BaseModel

from masksift.data.dataset import Dataset, image_file
from masksift.data.records import Sample
from masksift.evaluation.metrics import scores_of
from masksift.evaluation.scoring import evaluate
from masksift.inference.model_card import MODEL_FILE, ModelCard, full_model
from masksift.inference.predictor import Predictor

_TIMED_IMAGES = 7


class Form(BaseModel):
    name: str
    miou: float | None
    megabytes: float
    images_a_second: float  # one at a time, on the machine of the gate

    def __str__(self) -> str:
        score = "" if self.miou is None else f"scores {self.miou:.2f} mIoU, "
        speed = f"{self.images_a_second:.1f} images a second"
        return f"The {self.name} model {score}takes {self.megabytes:.1f} MB and predicts {speed}."


def forms_of(export: Path, dataset: Dataset, samples: Sequence[Sample]) -> list[Form]:
    """None unless the candidate is compact."""
    folders = {"compact": export, "full": full_model(export)}
    return [_measured(*pair, dataset, samples) for pair in folders.items()] if folders["full"] != export else []


def _measured(name: str, folder: Path, dataset: Dataset, samples: Sequence[Sample]) -> Form:
    file, card = folder / MODEL_FILE, ModelCard.load(folder)
    miou = scores_of(evaluate(file, card, dataset, samples).confusion(), dataset.classes).miou if samples else None
    predictor, seconds = Predictor.from_file(file, card), []
    for sample in (samples or dataset.training())[:_TIMED_IMAGES]:
        image, start = image_file(dataset.path(sample.image)), time.perf_counter()
        predictor.predict(image)
        seconds.append(time.perf_counter() - start)
    return Form(name=name, miou=miou, megabytes=file.stat().st_size / 1e6, images_a_second=1 / median(seconds))
