"""What a method declares, and what the training loop asks of it."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

from torch import Tensor, nn

from masksift.config import METHODS, TrainConfig
from masksift.networks.device import Compute
from masksift.networks.segnet import SegNet
from masksift.training.batches import Batches
from masksift.training.plan import Plan
from masksift.training.streams import Stream
from masksift.training.updater import Updater

Logs = dict[str, Tensor]


class Method(ABC):
    needs_masks = True
    needs_withheld_masks = False  # of every weak image, which are then its evidence
    works_on_masks_alone = False  # otherwise `supervised` stands in for it there

    def __init__(self, network: SegNet, plan: Plan, compute: Compute, available: Collection[Stream]) -> None:
        self.network, self.plan, self.compute, self.available = network, plan, compute, list(available)
        self.learners = self.networks_to_train()
        self.updater = Updater(self.learners, plan, compute)
        # A checkpoint holds what is in these two lists.
        self.modules: list[nn.Module] = [*self.learners]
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

    @abstractmethod
    def step(self, step: int, batches: Batches) -> Logs:
        """Update the networks once. The logs hold at least `loss`."""


def method_class(config: TrainConfig) -> type[Method]:
    return pkgutil.resolve_name(METHODS[config.method].path)
