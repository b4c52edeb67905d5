"""Mutual correction: Cross Pseudo Supervision with the MFFA module, and a loss between the two confidence maps."""

from torch import Tensor

from masksift.config import TrainConfig
from masksift.training.batches import Batch
from masksift.training.losses import soft_cross_entropy
from masksift.training.methods.cps import CrossPseudoSupervision
from masksift.training.methods.method import Logs


class MutualCorrection(CrossPseudoSupervision):
    @classmethod
    def uses_mffa(cls, config: TrainConfig) -> bool:
        return config.cross.mffa

    def unlabeled_loss(self, batch: Batch, logs: Logs) -> Tensor:
        if not (weight := self.plan.cross.correction_weight):
            return super().unlabeled_loss(batch, logs)
        first, second = plain = self.plain_logits(batch)
        loss = self.cps_loss(batch, plain, logs)
        logs["correction_loss"] = soft_cross_entropy(first, second) + soft_cross_entropy(second, first)
        return loss + weight * logs["correction_loss"]
