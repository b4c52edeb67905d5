"""A pseudo-label weighed against the trained network, pixel by pixel."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from masksift import imaging
from masksift.data.dataset import Dataset
from masksift.data.pseudo_label_store import Basis, PseudoLabel
from masksift.data.records import IGNORE, Sample
from masksift.imaging import Logits, Pixels

_TRUST_WITHOUT_CAM_NET = 0.9
_TINY = 1e-3


class Cleaned(NamedTuple):
    labels: Pixels
    doubt: NDArray[np.float32]  # how likely the pseudo-label was wrong


def cleaned(dataset: Dataset, sample: Sample, guess: PseudoLabel, logits: Logits, trust: Pixels | None) -> Cleaned:
    """By Bayes' rule from two witnesses: CAM-Net on the pseudo-label, and the network among the classes boxes allow."""
    anywhere = {dataset.background, *dataset.unmarked_classes.get(sample.image.source, ())} - {IGNORE}
    if dataset.background == IGNORE or sample.kind == "unlabeled":
        anywhere |= set(np.unique(logits.argmax(0)).tolist()) - {box.label for box in sample.boxes}
    chances = imaging.probabilities(logits)
    own, rival, rivals = np.zeros(sample.size, np.float32), np.zeros(sample.size, np.float32), guess.labels.copy()
    for label in sorted((anywhere | sample.labels) - {IGNORE}):
        allowed = np.full(sample.size, label in anywhere)
        for box in sample.boxes:
            allowed[box.window] |= box.label == label
        chance, is_own = _enlarged(chances[label], sample) + _TINY, guess.labels == label
        np.copyto(own, chance, where=is_own)
        better = allowed & ~is_own & (chance > rival)
        np.copyto(rival, chance, where=better)
        rivals[better] = label
    weight = _TRUST_WITHOUT_CAM_NET if trust is None else _enlarged((trust + np.float32(0.5)) / 256, sample)
    weight = np.where(guess.basis == Basis.UNMARKED, np.float32(0.5), weight)  # no box is no evidence there
    against = rival * (1 - weight)
    doubt = against / (against + own * weight + _TINY**4) * (guess.basis != Basis.CERTAIN)
    return Cleaned(np.where(doubt > 0.5, rivals, guess.labels), doubt)


def _enlarged(plane: NDArray[np.float32], sample: Sample) -> NDArray[np.float32]:
    return cv2.resize(plane, (sample.width, sample.height))
