"""Stand-ins for a transformer's layers that export as ONNX Runtime's own fast operators. They only export."""

from collections.abc import Iterable
from typing import Any

import torch
from timm.layers import Attention
from torch import Tensor, nn
from torch.onnx.ops import symbolic

# Seven bits: on CPUs without VNNI, sums of full 8-bit products saturate, and masks would depend on the machine.
_WEIGHT_LEVELS = 63
_SMOOTHING = 0.6
_HEADROOM = 1.1  # beyond the range that the calibration images showed


class FusedAttention(nn.Module):
    def __init__(self, original: Attention) -> None:
        super().__init__()
        self.qkv, self.proj, self.heads = original.qkv, original.proj, original.num_heads

    def forward(self, tokens: Tensor, **_: object) -> Tensor:
        parts = self.qkv(tokens).chunk(3, -1)
        operator, like = "com.microsoft::MultiHeadAttention", parts[0]
        return self.proj(
            symbolic(operator, parts, {"num_heads": self.heads}, dtype=like.dtype, shape=like.shape, version=1)
        )


class FusedGelu(nn.Module):
    def forward(self, values: Tensor) -> Tensor:
        return symbolic("com.microsoft::Gelu", (values,), dtype=values.dtype, shape=values.shape, version=1)


def fuse_transformer(network: nn.Module) -> None:
    for block in list(network.modules()):
        activation: Any = getattr(block, "act", None)
        if type(activation) is nn.GELU and activation.approximate == "none":
            block.act = FusedGelu()
        attention: Any = getattr(block, "attn", None)
        if type(attention) is Attention:
            own = {name for name, part in attention.named_children() if not isinstance(part, nn.Identity | nn.Dropout)}
            if own == {"qkv", "proj"}:
                block.attn = FusedAttention(attention)


class Int8Linear(nn.Module):
    """Scales are fixed at export, so that a mask never depends on its neighbours in a batch.

    A few channels of DINOv2 reach far larger values than the rest, which would leave those only a few levels.
    So each channel is divided by a factor that the weights then make up for (SmoothQuant, Xiao et al.).
    """

    def __init__(self, original: nn.Linear, low: Tensor, high: Tensor) -> None:
        super().__init__()
        weight = original.weight.detach().T
        reach = torch.maximum(-low, high).clamp_min(1e-5)
        factors = reach**_SMOOTHING / weight.abs().amax(1).clamp_min(1e-5) ** (1 - _SMOOTHING)
        least, most = _HEADROOM * (low / factors).min().clamp_max(0), _HEADROOM * (high / factors).max().clamp_min(1e-5)
        self.scale = (most - least) / 255
        self.zero = (-least / self.scale).round().to(torch.uint8)
        self.smoothing = 1 / factors
        weight = weight * factors[:, None]
        self.weight_scale = weight.abs().amax(0).clamp_min(1e-12) / _WEIGHT_LEVELS
        self.levels = (weight / self.weight_scale).round().to(torch.int8).contiguous()
        self.bias = torch.zeros_like(self.weight_scale) if original.bias is None else original.bias.detach()

    def forward(self, values: Tensor) -> Tensor:
        inputs = (values * self.smoothing, self.scale, self.zero)
        levels = symbolic("QuantizeLinear", inputs, dtype=torch.uint8, shape=values.shape)
        return symbolic(
            "com.microsoft::MatMulIntegerToFloat",
            (levels, self.levels, self.scale, self.weight_scale, self.zero, None, self.bias),
            dtype=torch.float32,
            shape=(*values.shape[:-1], len(self.bias)),
            version=1,
        )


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


def quantise_linears(network: nn.Module, ranges: Ranges) -> None:
    for name, (low, high) in ranges.items():
        layer = network.get_submodule(name)
        assert isinstance(layer, nn.Linear)
        network.set_submodule(name, Int8Linear(layer, low, high))
