"""What the deployed model and the candidate have in common, when classes were renamed, added, merged or split."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from masksift.data.records import class_key
from masksift.evaluation.metrics import Confusion, iou

_STILL_FOUND = 0.75  # of the IoU that the deployed model had under the old name
_LEAST_IOU = 10


@dataclass
class Unit:
    """Classes of the data and outputs of the deployed model that cover the same things."""

    classes: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)


@dataclass
class Matching:
    units: list[Unit]
    renamed: dict[str, str]  # the old name by the new one
    swapped: list[str]  # names that the deployed model gives to what is now another class


def match_classes(
    classes: Sequence[str], outputs: Sequence[str], confusion: Confusion, recorded: Mapping[str, float | None]
) -> Matching:
    """By name, and for an output whose name is gone by the pixels that it covers.

    `confusion` is the deployed model's on today's masks, and `recorded` its IoU by class when it was deployed.
    """
    ious = np.nan_to_num(iou(confusion, confusion.sum(1, keepdims=True) + confusion.sum(0) - confusion))
    labels = {class_key(name): label for label, name in enumerate(classes)}
    named = {output: labels[key] for output, key in enumerate(map(class_key, outputs)) if key in labels}
    orphans = [output for output in range(len(outputs)) if output not in named]

    def finds(output: int, label: int) -> bool:
        return bool(ious[label, output] >= max(_STILL_FOUND * (recorded.get(outputs[output]) or 0), _LEAST_IOU))

    units: dict[int, Unit] = defaultdict(Unit)
    label_of = named | {output: int(ious[:, output].argmax()) for output in orphans if confusion[:, output].any()}
    for output, label in label_of.items():
        units[label].classes, units[label].outputs = [label], [*units[label].outputs, output]
    for label in sorted(set(range(len(classes))) - set(units)):
        output = int(confusion[label].argmax())
        if output in orphans and 2 * confusion[label, output] > confusion[label].sum():  # a class was split
            units[label_of[output]].classes.append(label)
    pairs = [(unit.classes[0], unit.outputs[0]) for unit in units.values() if len(unit.classes + unit.outputs) == 2]
    renamed = {classes[label]: outputs[output] for label, output in pairs if output in orphans and finds(output, label)}
    swapped = [
        outputs[output]
        for output, label in named.items()
        if confusion[label].any()
        # A model that never learned a class is merely poor at it.
        and 2 * ious[label, output] < min(ious[:, output].max(), recorded.get(outputs[output]) or 0)
        and finds(output, int(ious[:, output].argmax()))
    ]
    return Matching([units[label] for label in sorted(units)], renamed, swapped)


def same_outputs(classes: Sequence[str], outputs: Sequence[str]) -> Matching:
    """The very same network, so each output is what it was, whatever it is called now."""
    old = set(map(class_key, outputs))
    moved = [(new, was) for new, was in zip(classes, outputs, strict=True) if class_key(new) != class_key(was)]
    renamed = {new: was for new, was in moved if class_key(new) not in old}
    swapped = [new for new, _ in moved if new not in renamed]
    return Matching([Unit([label], [label]) for label in range(len(classes))], renamed, swapped)
