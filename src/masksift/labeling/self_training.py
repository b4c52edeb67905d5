"""Pseudo-labels from a teacher network that was trained on the masks alone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from masksift import imaging
from masksift.data.evidence import Certainty, PseudoLabel
from masksift.data.records import IGNORE, Box, Sample
from masksift.labeling.labeler import compose, rectangles


def from_teacher(
    logits: NDArray[np.float32], sample: Sample, background: int, boxes: Sequence[Box] | None
) -> PseudoLabel:
    """With `boxes`, the teacher may name a class only inside that class's boxes. Without, every pixel is a guess."""
    if boxes is None:
        labels = imaging.full_size_mask(logits, sample.height, sample.width)
        return PseudoLabel(labels, np.full_like(labels, Certainty.OPEN))
    allowed = {box.label for box in boxes} - {IGNORE} | ({background} if background != IGNORE else set())
    candidates = np.array(sorted(allowed) or range(len(logits)), np.uint8)
    predicted = candidates[imaging.full_size_mask(logits[candidates], sample.height, sample.width)]
    cut_outs = [
        whole if box.label == IGNORE else (predicted[box.window] == box.label).view(np.uint8)
        for box, whole in zip(boxes, rectangles(boxes), strict=True)
    ]
    return compose(sample, background, boxes, cut_outs)
