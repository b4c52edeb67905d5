"""Cross pseudo supervision, and mutual correction on top of it: two networks that teach each other."""

import copy
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from masksift.networks.device import Compute
from masksift.networks.segnet import SegNet
from masksift.training.augment import dropped, mixed, recoloured
from masksift.training.batches import Batch, Batches, Stream
from masksift.training.losses import on_grid, pixel_losses, soft_cross_entropy
from masksift.training.methods.method import Logs
from masksift.training.setup import Plan
from masksift.training.updater import Updater

_CHANNEL_DROPOUT = 0.5


class CrossSupervision:
    """The networks share a pretrained start and differ in their heads. The first one is exported."""

    def __init__(self, network: SegNet, config: Plan, compute: Compute) -> None:
        peer = SegNet(network.spec, network.trunk if network.frozen else copy.deepcopy(network.trunk))
        peer.frozen = network.frozen
        compute.place(peer.learning_part)
        self._networks, self._config, self._compute = (network, peer), config, compute
        self._correction_weight = config.cross.correction_weight if config.method == "mutual-correction" else 0
        self._updater = Updater(self._networks, config, compute)
        self.modules: list[nn.Module] = [network, peer]
        self.optimizers = self._updater.optimizers

    def streams(self, step: int) -> Sequence[Stream]:
        return ["masked", "unlabeled"] if self._ramp(step) else ["masked"]

    def step(self, step: int, batches: Batches) -> Logs:
        masked = batches["masked"]
        logs = {"supervised_loss": _both(pixel_losses(one, masked.truth).mean() for one in self._logits(masked.inputs))}
        loss = logs["supervised_loss"]
        if ramp := self._ramp(step):
            logs |= self._unlabeled_losses(batches["unlabeled"])
            correction = self._correction_weight * logs.get("correction_loss", 0)
            loss = loss + ramp * (self._config.cross.cps_weight * logs["cps_loss"] + correction)
        self._updater.update(loss, self._updater.rate(step))
        return {"loss": loss} | logs

    def _ramp(self, step: int) -> float:
        """Masks alone for `ramp_share` of the steps, then a linear rise over as many again."""
        ramp_steps = self._config.cross.ramp_share * self._config.steps
        return min(max(step / ramp_steps - 1, 0), 1) if ramp_steps else 1

    def _logits(self, inputs: list[Tensor]) -> list[Tensor]:
        with self._compute.autocast():
            return [network.trace(inputs).logits for network in self._networks]

    def _strong(self, batch: Batch) -> list[Tensor]:
        if not self._config.cross.strong_augmentation:
            return batch.inputs
        if self._networks[0].frozen:
            return dropped(batch.inputs, batch.chance, _CHANNEL_DROPOUT)
        return [recoloured(batch.inputs[0], batch.chance, 2)]

    def _unlabeled_losses(self, batch: Batch) -> Logs:
        with torch.set_grad_enabled(self._correction_weight > 0):
            first, second = (on_grid(logits, batch.mix) for logits in self._logits(batch.inputs))
        # Labels come from the unmixed images, and are mixed as the inputs are.
        targets = [mixed(logits.detach().max(1, keepdim=True).indices, batch.mix)[:, 0] for logits in (second, first)]
        students = self._logits([mixed(level, batch.mix) for level in self._strong(batch)])
        logs = {"cps_loss": _both(pixel_losses(s, t).mean() for s, t in zip(students, targets, strict=True))}
        if self._correction_weight:
            logs["correction_loss"] = soft_cross_entropy(first, second) + soft_cross_entropy(second, first)
        return logs


def _both(losses: Iterable[Tensor]) -> Tensor:
    return torch.stack(list(losses)).sum()
