"""Score an ONNX file on true masks, at the images' original size."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from masksift import imaging
from masksift.data.dataset import Dataset, image_file
from masksift.data.records import IGNORE, Sample
from masksift.evaluation.metrics import Evaluation, Profile
from masksift.imaging import Pixels
from masksift.inference.model_card import ModelCard
from masksift.inference.predictor import Predictor
from masksift.runtime.parallel import parallel_map
from masksift.runtime.progress import track
from masksift.storage.artifacts import code_version, digest_of
from masksift.storage.cache import cache_folder, read_cached, write_cached


def scored_truth(dataset: Dataset, sample: Sample, said: Pixels, outputs: list[str]) -> Pixels:
    """Where a mask's source was never labelled for a class, finding it on the background is neither right nor wrong."""
    if sample.kind == "sparse":
        return dataset.marks(sample)
    truth, unlabelled = dataset.true_mask(sample), {dataset.classes[label] for label in sample.unlabelled}
    if unlabelled:
        truth[np.array([name in unlabelled for name in outputs])[said] & (truth == dataset.background)] = IGNORE
    return truth


def score_entry(model_key: list[Any], dataset: Dataset, samples: Sequence[Sample]) -> Path:
    content = [dataset.classes, [sample.unnamed() for sample in samples]]  # a new source renumbers the others
    return cache_folder("scores", [code_version(), *model_key]) / f"{digest_of(content)}.json"


def evaluate(file: Path, card: ModelCard, dataset: Dataset, samples: Sequence[Sample]) -> Evaluation:
    """Predictions are the model's own outputs, whatever the data set calls its classes."""
    card.require_file(file)
    entry = score_entry([card.digest, card.layout, card.device], dataset, samples)
    if cached := read_cached(entry, dict[str, Any]):
        return Evaluation.model_validate(cached)
    predictor, profiles = Predictor.from_file(file, card), []

    def masks_of(sample: Sample) -> tuple[str, Pixels, Pixels]:
        dataset.image(sample)  # refuses a file that has changed
        logits, size = predictor.logits(image_file(dataset.path(sample.image)))
        profiles.append(imaging.profile(logits))
        said = imaging.full_size_mask(logits, *size)
        return sample.digest, scored_truth(dataset, sample, said, card.outputs), said

    masks = track(parallel_map(masks_of, samples), "Scoring", len(samples))
    evaluation = Evaluation.of(masks, (len(dataset.classes), len(card.outputs)))
    # Threads finish in any order, and only an exact sum does not depend on it.
    *shares, confidence = (math.fsum(column) / len(samples) for column in np.array(profiles).T)
    evaluation.profile = Profile(class_shares=shares, confidence=confidence)
    write_cached(entry, evaluation.model_dump())
    return evaluation
