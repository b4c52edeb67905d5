"""Muon (Jordan et al.): momentum whose matrix is orthogonalised. On short schedules it beats AdamW for a deep head.

torch's takes no convolution kernels, and timm's always works in bf16, which many CPUs only emulate.
"""

from typing import Any

import torch
from timm.optim.muon import zeropower_via_newtonschulz

_MOMENTUM, _ITERATIONS, _COEFFICIENTS = 0.9, 5, [(3.4445, -4.775, 2.0315)]
_UPDATE_RMS = 0.3  # about that of AdamW, so that one rate serves both


class Muon(torch.optim.Optimizer):
    def __init__(self, groups: list[dict[str, Any]], weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(groups, {"lr": 0.0, "weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weights in (one for one in group["params"] if one.grad is not None):
                momentum = self.state[weights].setdefault("momentum", torch.zeros_like(weights))
                ahead = weights.grad.lerp(momentum.lerp_(weights.grad, 1 - _MOMENTUM), _MOMENTUM).flatten(1)
                update = zeropower_via_newtonschulz(ahead, _ITERATIONS, _COEFFICIENTS, dtype=self._dtype)
                weights.mul_(1 - group["lr"] * group["weight_decay"])
                weights.sub_(update.reshape(weights.shape), alpha=group["lr"] * _UPDATE_RMS * max(update.shape) ** 0.5)
