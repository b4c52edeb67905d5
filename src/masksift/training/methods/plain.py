"""Methods with one network and no learned weights: masks only, and MetaSeg's comparisons."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from masksift.networks.device import Compute
from masksift.networks.segnet import SegNet
from masksift.training.batches import Batch, Batches, Stream
from masksift.training.losses import pixel_losses
from masksift.training.methods.method import Logs
from masksift.training.setup import Plan
from masksift.training.updater import Updater


class Plain:
    """`supervised`, `pseudo-labels` (taken as true), `ideal-weights`, and `fine-tune` (pseudo-labels, then masks)."""

    def __init__(self, network: SegNet, config: Plan, compute: Compute) -> None:
        self._network, self._config, self._compute = network, config, compute
        self._updater = Updater([network], config, compute)
        self._masks_from = config.steps - round(config.fine_tune_share * config.steps)
        self.modules: list[nn.Module] = [network]
        self.optimizers = self._updater.optimizers

    def streams(self, step: int) -> Sequence[Stream]:
        if self._config.method == "fine-tune":
            return ["weak"] if step < self._masks_from else ["masked"]
        return ["masked"] if self._config.method == "supervised" else ["masked", "weak"]

    def step(self, step: int, batches: Batches) -> Logs:
        loss = torch.stack([self._loss(stream, batch) for stream, batch in batches.items()]).sum()
        self._updater.update(loss, self._rate(step))
        return {"loss": loss}

    def _loss(self, stream: Stream, batch: Batch) -> Tensor:
        with self._compute.autocast():
            logits = self._network.trace(batch.inputs).logits
        losses = pixel_losses(logits, batch.truth if stream == "masked" else batch.pseudo)
        if stream == "weak" and self._config.method == "ideal-weights":
            losses = losses * (batch.pseudo == batch.truth)
        return losses.mean()

    def _rate(self, step: int) -> float:
        if self._config.method != "fine-tune" or self._config.tunes_trunk:
            return self._updater.rate(step)
        if step < self._masks_from:  # each part has a whole schedule of its own
            return self._updater.rate(step, range(self._masks_from))
        return self._config.fine_tune_rate * self._updater.rate(step, range(self._masks_from, self._config.steps))
