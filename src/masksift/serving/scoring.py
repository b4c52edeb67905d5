"""Score an ONNX file on true masks, at the images' original size."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from masksift import imaging
from masksift.artifacts import code_version, digest_of, file_digest
from masksift.cache import cache_folder, recalled, remember
from masksift.data.dataset import Dataset, image_file
from masksift.data.metrics import Confusion, Evaluation, Profile, confusion_of
from masksift.data.records import IGNORE, Sample
from masksift.errors import MasksiftError
from masksift.formats.classes import class_key
from masksift.parallel import parallel_map
from masksift.progress import track
from masksift.serving.model_card import ModelCard
from masksift.serving.predictor import Predictor


def evaluate(file: Path, card: ModelCard, dataset: Dataset, samples: Sequence[Sample]) -> Evaluation:
    """The model's classes are joined to the data set's by name, so that older models can be scored too."""
    if file_digest(file) != card.digest:
        raise MasksiftError(f"{file}: has changed since it was exported. Restore it.")
    entry = cache_folder("scores", [code_version(), card]) / f"{digest_of([dataset.classes, samples])}.json"
    if stored := recalled(entry, dict[str, Any]):
        return Evaluation.model_validate(stored)
    predictor = Predictor.from_file(file, card)
    labels = {class_key(name): label for label, name in enumerate(dataset.classes)}
    to_label = np.array([labels.get(class_key(name), IGNORE) for name in card.classes], np.uint8)

    profiles = []

    def score(sample: Sample) -> tuple[str, Confusion]:
        dataset.image(sample)  # refuses a file that has changed
        logits, size = predictor.logits(image_file(dataset.path(sample.image)))
        profiles.append(imaging.profile(logits))
        predicted = to_label[imaging.full_size_mask(logits, *size)]
        return sample.digest, confusion_of(dataset.true_mask(sample), predicted, len(dataset.classes))

    evaluation = Evaluation.of(track(parallel_map(score, samples), "Scoring", len(samples)), len(dataset.classes))
    # Threads finish in any order, and only an exact sum does not depend on it.
    *shares, confidence = (math.fsum(column) / len(samples) for column in np.array(profiles).T)
    evaluation.profile = Profile(class_shares=shares, confidence=confidence)
    remember(entry, evaluation.model_dump())
    return evaluation
