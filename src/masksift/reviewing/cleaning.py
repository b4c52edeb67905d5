"""A pseudo-label weighed against the trained network, pixel by pixel."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from masksift.data.dataset import Dataset
from masksift.data.evidence import Certainty, PseudoLabel, candidates_of
from masksift.data.records import IGNORE, Sample
from masksift.imaging import Logits, Pixels, best_class
from masksift.reviewing.insights import Concern

# Both witnesses are too sure of themselves, CAM-Net by far the more: it learned from the few masks alone.
_NETWORK_SAY, _CAM_NET_SAY = 0.5, 0.05
_OVERRULED = 0.75  # above a half, since pseudo-labels have finer outlines than the network
_RULED_OUT = -1e4


class Cleaned(NamedTuple):
    labels: Pixels
    doubt: NDArray[np.float32]  # how likely the pseudo-label was wrong


def cleaned(dataset: Dataset, sample: Sample, pseudo: PseudoLabel, logits: Logits, trust: Pixels | None) -> Cleaned:
    """From two witnesses: the network among the classes that the boxes allow, and CAM-Net on the pseudo-label."""
    seen = set(np.unique(best_class(logits)).tolist()) - {box.label for box in sample.boxes}
    anywhere = set(np.flatnonzero(candidates_of(dataset, sample)[Certainty.OPEN]).tolist())
    if dataset.background == IGNORE:
        anywhere |= seen
    own, rival = (np.full(sample.size, least, np.float32) for least in (_RULED_OUT, 2 * _RULED_OUT))
    rivals = pseudo.guess.copy()
    for label in sorted((anywhere | sample.labels) - {IGNORE}):
        allowed = np.full(sample.size, label in anywhere)
        for box in sample.boxes:
            allowed[box.window] |= box.label == label
        logit, is_own = _enlarged(logits[label], sample), pseudo.guess == label
        np.copyto(own, logit, where=is_own)
        better = allowed & ~is_own & (logit > rival)
        np.copyto(rival, logit, where=better)
        rivals[better] = label
    log_odds, unmarked = _NETWORK_SAY * (rival - own), pseudo.certainty >= Certainty.OPEN  # no box is no evidence there
    if trust is not None:
        weight = (trust + np.float32(0.5)) / 256
        log_odds += _CAM_NET_SAY * _enlarged(np.log(1 / weight - 1), sample) * ~unmarked
    doubt = (pseudo.certainty != Certainty.CERTAIN) / (1 + np.exp(-log_odds.clip(-50, 50)))
    return Cleaned(np.where(doubt > np.where(unmarked, 0.5, _OVERRULED), rivals, pseudo.guess), doubt)


def _enlarged(plane: NDArray[np.float32], sample: Sample) -> NDArray[np.float32]:
    return cv2.resize(plane, (sample.width, sample.height))


def without_flagged_errors(predicted: Pixels, sample: Sample, concerns: Sequence[Concern]) -> Pixels:
    """A network may have learned a wrong class by heart, and would then repeat it. Other faults it found itself."""
    labels = predicted.copy()
    for concern in (one for one in concerns if one.fault == "wrong class"):
        flagged = np.zeros(labels.shape, bool)
        flagged[concern.box.window] = True
        alone = flagged.copy()
        for box in sample.boxes:
            alone[box.window] &= box == concern.box or box.label != concern.box.label
        region = alone if 2 * alone.sum() > flagged.sum() else flagged
        labels[region & (predicted == concern.box.label)] = concern.seen
    return labels
