"""MetaSeg's upper bound: withheld masks say which pixels of the pseudo-labels are wrong, and those are left out."""

from dataclasses import replace

from masksift.data.records import IGNORE
from masksift.training.batches import Batches
from masksift.training.methods.method import Logs
from masksift.training.methods.pseudo_labels import PseudoLabels


class IdealWeights(PseudoLabels):
    needs_withheld_masks = True

    def step(self, step: int, batches: Batches) -> Logs:
        weak = batches["weak"]
        right = weak.pseudo.guess.where(weak.pseudo.guess == weak.evidence.guess, IGNORE)
        return super().step(step, batches | {"weak": replace(weak, evidence=weak.pseudo._replace(guess=right))})
