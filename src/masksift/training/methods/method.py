"""What a method declares, and what the training loop asks of it."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

import torch
from torch import Tensor, nn

from masksift.config import METHODS, TrainConfig
from masksift.networks.device import Compute
from masksift.networks.segnet import Pass, SegNet
from masksift.training.batches import Batch, Batches
from masksift.training.losses import known_targets, target_loss
from masksift.training.plan import Plan
from masksift.training.streams import Stream
from masksift.training.updater import Updater

Logs = dict[str, Tensor]

_DICE_WEIGHT = 0.5


class Method(ABC):
    needs_masks = True
    needs_withheld_masks = False  # of every weak image, which are then its evidence
    works_on_masks_alone = False  # otherwise `supervised` stands in for it there
    uses_strokes = False  # whether it takes the `sparse` stream
    trains_detail = False  # whether `step` learns from the first of a batch's crops

    def __init__(
        self,
        network: SegNet,
        plan: Plan,
        compute: Compute,
        available: Collection[Stream],
        aids: Sequence[nn.Module] = (),
    ) -> None:
        self.network, self.plan, self.compute, self.available = network, plan, compute, list(available)
        self.learners = self.networks_to_train()
        self.updater = Updater(self.learners, plan, compute, aids)
        # A checkpoint holds what is in these two lists.
        self.modules: list[nn.Module] = [*self.learners, *aids]
        self.optimizers = list(self.updater.optimizers)

    @classmethod
    def uses_unlabeled(cls, config: TrainConfig) -> bool:
        """Whether it learns from images that have no pseudo-label."""
        return False

    @classmethod
    def uses_mffa(cls, config: TrainConfig) -> bool:
        return False

    @property
    def class_balance(self) -> float:
        return 0

    def networks_to_train(self) -> list[SegNet]:
        return [self.network]

    def streams(self, step: int) -> Sequence[Stream]:
        """The batches that `step` needs."""
        return self.available

    def advance(self, step: int, batches: Batches) -> Logs:
        """`step`, and then the detail branch alone learns from more crops, which costs far less."""
        logs, stream = self.step(step, batches), self.plan.detail_stream
        if (batch := batches.get(stream)) and (crops := batch.crops[self.trains_detail :]):
            coarse = self.pass_for_crops(batch)
            for crop in crops:
                with self.compute.autocast():
                    logits = self.network.refined(coarse, crop.inputs)
                logs["detail_loss"] = self.crop_loss(stream, crop, logits, step)
                self.updater.update(logs["detail_loss"], self.updater.rate(step))
        return logs

    def pass_for_crops(self, batch: Batch) -> Pass:
        with self.compute.autocast(), torch.no_grad():
            return self.network.trace(batch.inputs)

    def crop_loss(self, stream: Stream, crop: Batch, logits: Tensor, step: int) -> Tensor:
        return target_loss(logits, known_targets(logits, crop.evidence), _DICE_WEIGHT)

    @abstractmethod
    def step(self, step: int, batches: Batches) -> Logs:
        """Update the networks once. The logs hold at least `loss`."""


def method_class(config: TrainConfig) -> type[Method]:
    return pkgutil.resolve_name(METHODS[config.method].path)
