"""Frozen linear layers in 8-bit integers. On a CPU without bf16 instructions they take half the time."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# Seven bits: on CPUs without VNNI, sums of full 8-bit products saturate, and results would depend on the machine.
_WEIGHT_LEVELS = 63
_SMOOTHING = 0.5

Ranges = dict[str, tuple[Tensor, Tensor]]


def linear_ranges(network: nn.Module, batches: Iterable[Tensor]) -> Ranges:
    """The least and greatest value of each input channel of each linear layer."""
    ranges: Ranges = {}
    names = {layer: name for name, layer in network.named_modules() if isinstance(layer, nn.Linear)}

    def note(layer: nn.Linear, inputs: tuple[Tensor]) -> None:
        values = inputs[0].flatten(0, -2).float()
        low, high = ranges.get(names[layer], (values[0], values[0]))
        ranges[names[layer]] = torch.minimum(low, values.amin(0)), torch.maximum(high, values.amax(0))

    hooks = [layer.register_forward_pre_hook(note) for layer in names]
    with torch.no_grad():
        for batch in batches:
            network(batch)
    for hook in hooks:
        hook.remove()
    return ranges


class Int8Weights(nn.Module):
    """A few channels of a transformer reach far larger values than the rest, which would leave those few levels.

    So each channel is divided by a factor that the weights then make up for (SmoothQuant, Xiao et al.).
    """

    def __init__(self, original: nn.Linear, low: Tensor, high: Tensor) -> None:
        super().__init__()
        weight, reach = original.weight.detach(), torch.maximum(-low, high).clamp_min(1e-5)
        self.smoothing = weight.abs().amax(0).clamp_min(1e-5) ** (1 - _SMOOTHING) / reach**_SMOOTHING
        weight = weight / self.smoothing
        self.weight_scale = weight.abs().amax(1).clamp_min(1e-12) / _WEIGHT_LEVELS
        self.levels = (weight / self.weight_scale[:, None]).round().to(torch.int8)
        self.bias = torch.zeros_like(self.weight_scale) if original.bias is None else original.bias.detach()


class DynamicInt8Linear(Int8Weights):
    """Each token is scaled by its own range, so a few extreme ones cost the others nothing."""

    def __init__(self, original: nn.Linear, low: Tensor, high: Tensor) -> None:
        super().__init__(original, low, high)
        zeros = torch.zeros(len(self.bias), dtype=torch.int64)
        self._weights = torch.ops.onednn.qlinear_prepack(self.levels, None), self.weight_scale, zeros, None

    def forward(self, values: Tensor) -> Tensor:
        rows = values.reshape(-1, values.shape[-1]) * self.smoothing
        scales = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp_min_(1e-9) / 127
        levels = rows.mul_(1 / scales).add_(128.5).to(torch.int16).to(torch.uint8)  # faster in two steps
        sums = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 128, *self._weights, 1.0, 0, torch.float32, "none", [], ""
        )
        return sums.mul_(scales).add_(self.bias).view(*values.shape[:-1], -1)


def quantise_linears(network: nn.Module, ranges: Ranges, kind: Callable[[Any, Tensor, Tensor], nn.Module]) -> None:
    for name, (low, high) in ranges.items():
        network.set_submodule(name, kind(network.get_submodule(name), low, high))


def quantise_frozen(encoder: nn.Module, prepare: Callable[[Tensor], Tensor] = lambda image: image) -> None:
    """`prepare` makes its input from an 8-bit image. No user's image sets a range, so cached results last."""
    random = torch.Generator().manual_seed(0)
    octaves = (torch.randn(1, 3, cells, cells, generator=random) for cells in (3, 7, 16, 40, 100))
    blots = [functional.interpolate(one, (224, 224)) * 50 * 0.6**number for number, one in enumerate(octaves)]
    picture = (torch.stack(blots).sum(0) + 120).clamp(0, 255)
    picture[..., :40], picture[..., :60, 150:] = 0, 255
    ranges = linear_ranges(encoder, [prepare(picture)])
    # On flat parts of an image the first block has outliers that ruin 8 bits.
    later = {name: extremes for name, extremes in ranges.items() if "blocks.0." not in name}
    quantise_linears(encoder, later, DynamicInt8Linear)
