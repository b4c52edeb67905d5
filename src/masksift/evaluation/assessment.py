"""Any model on any labelled images. Their classes are matched by name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from masksift import imaging
from masksift.data.dataset import Dataset, image_file
from masksift.data.records import BACKGROUND, MAX_CLASSES, Sample, class_key
from masksift.evaluation.boundaries import boundary_overlaps
from masksift.evaluation.metrics import Evaluation, interval, iou, mean_of_present, scores_of
from masksift.evaluation.scoring import scored_truth
from masksift.imaging import Pixels
from masksift.inference.models import Model
from masksift.inference.predictor import Predictor
from masksift.runtime.errors import MasksiftError
from masksift.runtime.parallel import parallel_map
from masksift.runtime.progress import track

Interval = tuple[float, float]


def joint_classes(dataset: Dataset, models: Sequence[Model]) -> list[str]:
    """The data's, and then those that only the models know."""
    names = {class_key(name): name for name in dataset.classes}
    own = names.keys() - {BACKGROUND}
    for model in models:
        outputs = model.card.outputs
        if own and own.isdisjoint(map(class_key, outputs)):
            raise MasksiftError(
                f"{model} knows {', '.join(outputs)}, but the labels name {', '.join(dataset.classes)}. "
                "Say which is which with --set data.rename.OLD=NEW."
            )
        names |= {class_key(name): name for name in outputs if class_key(name) not in names}
    if len(names) > MAX_CLASSES:
        raise MasksiftError(f"The model and the labels have over {MAX_CLASSES} classes between them. Set data.rename.")
    return list(names.values())


class Examinee:
    """A model that answers in the joint classes."""

    def __init__(self, model: Model, dataset: Dataset, classes: list[str]) -> None:
        self._predictor, self._dataset = Predictor.from_file(model.file, model.card), dataset
        keys = list(map(class_key, classes))
        self._labels = np.array([keys.index(class_key(name)) for name in model.card.outputs], np.uint8)

    def mask(self, sample: Sample) -> Pixels:
        logits, size = self._predictor.logits(image_file(self._dataset.path(sample.image)))
        return self._labels[imaging.full_size_mask(logits, *size)]


@dataclass
class Assessment:
    classes: list[str]
    evaluation: Evaluation
    boundaries: NDArray[np.int64]

    @classmethod
    def of(cls, examinee: Examinee, dataset: Dataset, classes: list[str]) -> "Assessment":
        overlaps, samples = [], dataset.samples

        def masks_of(sample: Sample) -> tuple[str, Pixels, Pixels]:
            truth = scored_truth(dataset, sample, said := examinee.mask(sample), classes)
            overlaps.append(boundary_overlaps(truth, said, len(classes)))
            return sample.digest, truth, said

        masks = track(parallel_map(masks_of, samples), "Scoring", len(samples))
        return cls(classes, Evaluation.of(masks, (len(classes),) * 2), np.sum(overlaps, 0))

    def figures(self) -> dict[str, Any]:
        near, resampled = iou(*self.boundaries), self.evaluation.resampled_ious()
        return scores_of(self.evaluation.confusion(), self.classes).model_dump() | {
            "miou_interval": interval(mean_of_present(resampled)),
            "class_iou_interval": _by_class(resampled, self.classes),
            "boundary_iou": float(mean_of_present(near)),
            "class_boundary_iou": {
                name: None if np.isnan(one) else one for name, one in zip(self.classes, near.tolist(), strict=True)
            },
        }

    def change_from(self, other: "Assessment") -> dict[str, Any]:
        """Intervals are paired: both meet the same resamples of the images."""
        ours, theirs = (one.evaluation.resampled_ious() for one in (self, other))
        return {
            "miou_change_interval": interval(mean_of_present(ours) - mean_of_present(theirs)),
            "class_iou_change_interval": _by_class(ours - theirs, self.classes),
        }


def _by_class(resampled: NDArray[np.float64], classes: list[str]) -> dict[str, Interval | None]:
    known = (column[np.isfinite(column)] for column in resampled.T)
    # A class that only one image shows has the same score in every resample that has it, which proves nothing.
    varied = (values if len(values) == len(resampled) or len(set(values.round(6))) > 1 else None for values in known)
    return {name: None if values is None else interval(values) for name, values in zip(classes, varied, strict=True)}
