"""Whether a candidate is worse than the deployed model by more than chance would explain."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from pydantic import BaseModel

from masksift.data.records import BACKGROUND
from masksift.evaluation.class_matching import Matching
from masksift.evaluation.metrics import Evaluation, Scores, interval, mean_of_present, scores_of

_FALSE_ALARMS = 0.025  # for the mean, and as many again for all classes together
# A bootstrap sees the images' noise but not that of training, and on few images it may excuse anything.
_LEAST_MEAN_MARGIN, _MOST_MEAN_MARGIN = 1, 5
_LEAST_CLASS_MARGIN, _MARGIN_OF_ONE_IMAGE, _CLEAR_CLASS_FALL = 2, 20, 10


class Comparison(BaseModel):
    """Both models on the classes that they share. Classes that were merged or split count as one."""

    candidate: Scores
    deployed: Scores
    change_interval: tuple[float, float]  # of the mIoU
    mean_fell: bool
    fallen: list[str]
    renamed: dict[str, str]  # the old name by the new one
    obstacle: str  # why they cannot be compared, if so
    same_classes: bool


def compare(
    candidate: Evaluation, deployed: Evaluation, classes: Sequence[str], matching: Matching, max_drop: float
) -> Comparison:
    units = matching.units
    names = [" + ".join(classes[label] for label in sorted(unit.classes)) for unit in units]
    of_class = {label: index for index, unit in enumerate(units) for label in unit.classes}
    of_output = {output: index for index, unit in enumerate(units) for output in unit.outputs}
    true_to = list(map(of_class.get, range(len(classes))))
    new = candidate.relabelled(true_to, true_to, len(units))
    old = deployed.relabelled(true_to, list(map(of_output.get, range(deployed.shape[1]))), len(units))
    ours, theirs = (scores_of(one.confusion(), names) for one in (new, old))
    # A class that no mask shows would count against whichever model names one stray pixel of it.
    shown = np.sum([new.confusion([image]).any(1) for image in new.cells], 0)
    resampled = (new.resampled_ious() - old.resampled_ious())[:, shown > 0]
    present = [name for name, count in zip(names, shown, strict=True) if count]
    before, after = (np.array([scores.class_iou[name] for name in present], float) for scores in (theirs, ours))
    ours.miou, theirs.miou = float(mean_of_present(after)), float(mean_of_present(before))
    changes = mean_of_present(resampled)
    mean_margin = np.clip(_deviations(1) * changes.std(), _LEAST_MEAN_MARGIN, _MOST_MEAN_MARGIN)
    least = np.maximum(_LEAST_CLASS_MARGIN, _MARGIN_OF_ONE_IMAGE / shown[shown > 0] ** 0.5)
    noise = np.maximum(_deviations(len(present)) * np.nanstd(resampled, 0), least)
    margins = np.minimum(noise, np.maximum(_CLEAR_CLASS_FALL, before / 2))
    obstacle = "they share no class that the validation masks show" if set(present) <= {BACKGROUND} else ""
    if matching.swapped:
        obstacle = f"the deployed model gives the name {' and '.join(matching.swapped)} to other things"
    return Comparison(
        candidate=ours,
        deployed=theirs,
        change_interval=interval(changes),
        mean_fell=theirs.miou - ours.miou > mean_margin + max_drop,
        fallen=[name for name, fell in zip(present, before - after > margins + max_drop, strict=True) if fell],
        renamed=matching.renamed,
        obstacle=obstacle,
        same_classes=len(units) == len(classes) == deployed.shape[1],
    )


def _deviations(tests: int) -> float:
    return NormalDist().inv_cdf(1 - _FALSE_ALARMS / max(tests, 1))
