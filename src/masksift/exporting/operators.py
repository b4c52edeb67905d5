"""Stand-ins for a transformer's layers that export as ONNX Runtime's own fast operators. They only export."""

from typing import Any

import torch
from timm.layers import Attention
from torch import Tensor, nn

from masksift.networks.int8 import Int8Weights

_HEADROOM = 1.1  # beyond the range that the calibration images showed


class _Operator(torch.autograd.Function):
    """An ONNX node. Its result has the shape of its first input, but for the last side."""

    @staticmethod
    def forward(
        ctx: Any, name: str, attributes: dict[str, int], dtype: torch.dtype, width: int, *inputs: Any
    ) -> Tensor:
        return torch.zeros(*inputs[0].shape[:-1], width, dtype=dtype)

    @staticmethod
    def symbolic(
        graph: Any, name: str, attributes: dict[str, int], dtype: torch.dtype, width: int, *inputs: Any
    ) -> Any:
        kind = inputs[0].type().with_dtype(dtype)
        if sides := inputs[0].type().varyingSizes():
            kind = kind.with_sizes([*sides[:-1], width])
        return graph.op(name, *inputs, **attributes).setType(kind)


class FusedAttention(nn.Module):
    def __init__(self, original: Attention) -> None:
        super().__init__()
        self.qkv, self.proj, self.heads = original.qkv, original.proj, original.num_heads

    def forward(self, tokens: Tensor, **_: object) -> Tensor:
        parts = self.qkv(tokens).chunk(3, -1)
        heads, like = {"num_heads_i": self.heads}, parts[0]
        return self.proj(
            _Operator.apply("com.microsoft::MultiHeadAttention", heads, like.dtype, int(like.shape[-1]), *parts)
        )


class FusedGelu(nn.Module):
    def forward(self, values: Tensor) -> Tensor:
        return _Operator.apply("com.microsoft::Gelu", {}, values.dtype, int(values.shape[-1]), values)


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


class Int8Linear(Int8Weights):
    """Scales are fixed at export, so that a mask never depends on its neighbours in a batch."""

    def __init__(self, original: nn.Linear, low: Tensor, high: Tensor) -> None:
        super().__init__(original, low, high)
        least = _HEADROOM * (low * self.smoothing).min().clamp_max(0)
        self.scale = (_HEADROOM * (high * self.smoothing).max().clamp_min(1e-5) - least) / 255
        self.zero = (-least / self.scale).round().to(torch.uint8)
        self.levels, self.weight_zero = self.levels.T.contiguous(), torch.zeros((), dtype=torch.int8)

    def forward(self, values: Tensor) -> Tensor:
        inputs, outputs = map(int, self.levels.shape)
        levels = _Operator.apply(
            "QuantizeLinear", {}, torch.uint8, inputs, values * self.smoothing, self.scale, self.zero
        )
        rest = self.levels, self.scale, self.weight_scale, self.zero, self.weight_zero, self.bias
        return _Operator.apply("com.microsoft::MatMulIntegerToFloat", {}, torch.float32, outputs, levels, *rest)
