"""An optimiser with its schedule."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from masksift.networks.device import Compute
from masksift.networks.distributed import averaged
from masksift.networks.segnet import SegNet
from masksift.training.muon import Muon
from masksift.training.plan import Plan

_DETAIL_RATE = 2  # times the head's
_NARROWEST = 8  # channels of a layer of the detail branch that Muon takes


def descend(optimizers: Sequence[torch.optim.Optimizer], loss: Tensor) -> None:
    """One step on the gradient's mean over the processes."""
    for optimizer in optimizers:
        optimizer.zero_grad()
    loss.backward()
    used = [p for one in optimizers for group in one.param_groups for p in group["params"] if p.grad is not None]
    for parameter, gradient in zip(used, averaged([parameter.grad for parameter in used]), strict=True):
        parameter.grad = gradient
    for optimizer in optimizers:
        optimizer.step()


class Updater:
    def __init__(
        self, networks: Sequence[SegNet], plan: Plan, compute: Compute, aids: Sequence[nn.Module] = ()
    ) -> None:
        """`aids` learn as a head does, but are no part of a network."""
        self._config, self._span = (config := plan.optimizer), plan.span
        trunks = _trainable(network.trunk for network in networks)
        decoders = _trainable(network.head.decoder for network in networks) + trunks * plan.muon_trains_trunk
        muon = config.name == "muon" or (config.name == "auto" and plan.prefers_muon)
        matrices = _matrices(decoders, 2) if muon else []
        detail = _trainable(network.head.detail for network in networks if network.spec.has_detail)
        # The branch starts from nothing and sees new crops at every update, which is where Muon is ahead.
        detail_matrices = _matrices(detail, _NARROWEST) if config.name != "sgd" else []
        apart, for_muon = set(map(id, matrices + detail)), set(map(id, detail_matrices))
        detail = [p for p in detail if id(p) not in for_muon]
        others = [p for p in _trainable(network.head for network in networks) if id(p) not in apart]
        groups = [
            {"params": others + _trainable(aids), "factor": 1},
            {"params": [p for p in trunks if id(p) not in apart], "factor": config.trunk_rate / config.rate},
            *[{"params": detail, "factor": _DETAIL_RATE}] * bool(detail),
        ]
        self.optimizers: list[torch.optim.Optimizer] = [
            torch.optim.SGD(groups, momentum=0.9, weight_decay=config.weight_decay, fused=True)
            if config.name == "sgd"
            else torch.optim.AdamW(groups, weight_decay=config.weight_decay, fused=True)
        ]
        parts = (matrices, 1), (detail_matrices, _DETAIL_RATE)
        if muon_groups := [{"params": own, "factor": factor} for own, factor in parts if own]:
            self.optimizers.append(Muon(muon_groups, config.weight_decay, compute.dtype))

    def rate(self, step: int, span: range | None = None) -> float:
        """The head's learning rate, on a schedule that runs over `span`: by default, the plan's phase."""
        span = span or self._span
        step, steps = step - span.start, len(span)
        warmup = min(1, (step + 1) / max(1, self._config.warmup_share * steps))
        cosine = self._config.schedule == "cosine"
        decay = (1 + math.cos(math.pi * step / steps)) / 2 if cosine else (1 - step / steps) ** 0.9
        return self._config.rate * warmup * decay

    def update(self, loss: Tensor, rate: float) -> None:
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["factor"] * rate
        descend(self.optimizers, loss)


def _matrices(parameters: Iterable[nn.Parameter], least_width: int) -> list[nn.Parameter]:
    return [parameter for parameter in parameters if parameter.ndim > 1 and min(parameter.shape[:2]) >= least_width]


def _trainable(modules: Iterable[nn.Module]) -> list[nn.Parameter]:
    return [parameter for module in modules for parameter in module.parameters() if parameter.requires_grad]
