"""MetaSeg's baseline: first the pseudo-labels, then the masks."""

from collections.abc import Sequence

from masksift.training.methods.pseudo_labels import PseudoLabels
from masksift.training.streams import Stream


class FineTune(PseudoLabels):
    def streams(self, step: int) -> Sequence[Stream]:
        return ["weak"] if step < self._masks_from else ["masked"]

    def rate(self, step: int) -> float:
        if self.plan.tunes_trunk:
            return self.updater.rate(step)
        if step < self._masks_from:  # each part has a whole schedule of its own
            return self.updater.rate(step, range(self._masks_from))
        return self.plan.fine_tune_rate * self.updater.rate(step, range(self._masks_from, self.plan.steps))

    @property
    def _masks_from(self) -> int:
        return self.plan.steps - round(self.plan.fine_tune_share * self.plan.steps)
