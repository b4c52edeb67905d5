"""Classes that a model has not learned, and what would help."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from masksift.data.dataset import Dataset
from masksift.data.masks import width_of
from masksift.data.records import Sample
from masksift.evaluation.metrics import Scores
from masksift.inference.model_card import ModelCard

_LEAST_DICE = 50  # below it a model is more often wrong than right about the class
_FEW_MASKS, _THIN_CELLS, _MASKS_LOOKED_AT = 10, 2, 10


class Unlearned(BaseModel):
    classes: dict[str, float]  # their IoU
    advice: str

    def __str__(self) -> str:
        named = ", ".join(f"{name} (IoU {iou:.0f})" for name, iou in self.classes.items())
        return f"The model has not learned {named}. {self.advice}"


def unlearned_classes(
    dataset: Dataset, samples: Sequence[Sample], scores: Scores, full: Scores, card: ModelCard
) -> list[Unlearned]:
    """One entry for each likely cause. `full` differs from `scores` if the model is compact."""
    found: dict[str, dict[str, float]] = {}
    for label, name in enumerate(dataset.classes):
        showing = [sample for sample in samples if label in sample.labels]
        if showing and (dice := scores.class_dice[name]) is not None and dice < _LEAST_DICE:
            if (full.class_dice[name] or 0) >= _LEAST_DICE:
                advice = "The full model has, so the labels are not the cause."
            elif _width_in_cells(dataset, showing[:_MASKS_LOOKED_AT], label, card) < _THIN_CELLS:
                advice = "Such things are too thin or small for its resolution. Raise train.network.image_size."
                advice += "" if card.layout.exact else " Or set train.network.detail=true."
            elif sum(label in sample.labels for sample in dataset.training("mask")) < _FEW_MASKS:
                advice = f"Fewer than {_FEW_MASKS} training masks show such things. Mask more images that do."
            else:
                advice = "Check those labels with `masksift review RUN --kind suspect`, and mask more images."
            found.setdefault(advice, {})[name] = scores.class_iou[name] or 0
    return [Unlearned(classes=classes, advice=advice) for advice, classes in found.items()]


def _width_in_cells(dataset: Dataset, samples: Sequence[Sample], label: int, card: ModelCard) -> float:
    widths = []
    for sample in samples:
        if (inside := dataset.true_mask(sample) == label).any():
            rows = card.layout.resized(sample.size)[0] * card.output_shape[1] / card.input_shape[0]
            widths.append(width_of(inside) * rows / sample.height)
    return float(np.median(widths or [np.inf]))
