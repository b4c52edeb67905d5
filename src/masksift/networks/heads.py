"""Heads: a decoder from the trunk's maps to one map, and a 1 x 1 classifier on it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from timm.layers import SEModule
from torch import Tensor, nn
from torch.nn import functional

_PYRAMID_CHANNELS = (48, 96, 192, 384)


def resized(maps: Tensor, size: Sequence[int]) -> Tensor:
    if tuple(maps.shape[2:]) == tuple(size):
        return maps
    return functional.interpolate(maps, tuple(map(int, size)), mode="bilinear").to(maps.dtype)


class Fusion(nn.Module):
    """A 1 x 1 convolution over several maps joined at one size.

    Each map is projected before it is resized. That gives the same result for less work and memory.
    """

    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(nn.Conv2d(count, width, 1) for count in channels)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        first, *rest = (project(one) for project, one in zip(self.projections, maps, strict=True))
        return sum((resized(one, first.shape[2:]) for one in rest), first)


class LightDecoder(nn.Module):
    """Small enough to train on a CPU in a minute. It doubles the resolution of the last three maps."""

    def __init__(self, channels: Sequence[int], inner: int, wide_context: bool) -> None:
        super().__init__()
        self.width = inner // 2
        self.fusion = Fusion(channels[-3:], inner)
        self.context = nn.Conv2d(inner, inner, 3, padding=1)
        self.wide_context = _Hourglass(inner) if wide_context else nn.Identity()
        self.enlarge = nn.Sequential(nn.Conv2d(inner, 4 * self.width, 1), nn.PixelShuffle(2), nn.ReLU())
        self.refine = nn.Conv2d(self.width, self.width, 3, padding=1)

    def forward(self, maps: list[Tensor]) -> Tensor:
        fused = self.fusion(maps[-3:])
        fine = self.enlarge(self.wide_context(fused + self.context(fused.relu())))
        return fine + self.refine(fine).relu()


class _Hourglass(nn.Module):
    """Down to a quarter of the resolution and back, so that the parts of a large object agree."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.halve, self.quarter, self.bottom, self.merge = (nn.Conv2d(width, width, 3, s, 1) for s in (2, 2, 1, 1))

    def forward(self, maps: Tensor) -> Tensor:
        half = self.halve(maps.relu())
        quarter = self.quarter(half.relu())
        half = half + doubled(quarter + self.bottom(quarter.relu()), half)
        return maps + doubled(self.merge(half.relu()), maps)


def doubled(maps: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2).to(maps.dtype)[..., : int(like.shape[2]), : int(like.shape[3])]


class FcnDecoder(nn.Module):
    """FCN-8s: a convolution on the last map, with skips from the two before it."""

    width = 256

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.top = block(channels[-1], self.width)
        self.skips = Fusion([*channels[-3:-1], self.width], self.width)
        self.merge = block(self.width, self.width)

    def forward(self, maps: list[Tensor]) -> Tensor:
        return self.merge(self.skips([*maps[-3:-1], self.top(maps[-1])]))


class LargeFovDecoder(nn.Module):
    """DeepLab v1, without its CRF."""

    width = 1024

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.layers = nn.Sequential(block(channels[-1], self.width, dilation=12), block(self.width, self.width, 1))

    def forward(self, maps: list[Tensor]) -> Tensor:
        return self.layers(maps[-1])


class PyramidDecoder(nn.Module):
    """A decoder of segmentation-models-pytorch. A transformer's maps share one size, so they are spread out first."""

    def __init__(self, name: str, channels: Sequence[int], flat: bool) -> None:
        from segmentation_models_pytorch.decoders.deeplabv3.decoder import DeepLabV3PlusDecoder
        from segmentation_models_pytorch.decoders.unet.decoder import UnetDecoder
        from segmentation_models_pytorch.decoders.upernet.decoder import UPerNetDecoder

        super().__init__()
        self.name, self.width = name, 256
        self.spread = nn.ModuleList()
        if flat:
            self.spread += (nn.Conv2d(channels[0], count, 1) for count in _PYRAMID_CHANNELS)
            channels = _PYRAMID_CHANNELS
        if name == "unet":
            widths = (256, 128, 64, 32, 16)[: len(channels)]
            self.decoder, self.width = UnetDecoder([0, *channels], widths, len(widths)), widths[-1]
        elif name == "upernet":
            self.decoder = UPerNetDecoder([0, 0, *channels], decoder_channels=self.width)
            for block in self.decoder.psp.blocks:
                block[0] = _ExportablePool(block[0].output_size)
        else:  # no dropout: the meta step must see the same function as the pass that it differentiates
            self.decoder = DeepLabV3PlusDecoder([0, 0, *channels], 5, self.width, (12, 24, 36), 16, True, 0.0)

    def forward(self, maps: list[Tensor]) -> Tensor:
        if self.spread:
            height, width = maps[0].shape[2:]
            sizes = [(4 * height, 4 * width), (2 * height, 2 * width), (height, width), (height, width)]
            maps = [resized(c(m), size) for c, m, size in zip(self.spread, [maps[0], *maps], sizes, strict=True)]
        height, width = maps[0].shape[2:]
        if self.name == "unet":  # it reads only the size of its first entry
            return self.decoder([maps[0].new_empty(0, 0, 2 * height, 2 * width), *maps])
        if self.name == "deeplabv3plus":
            maps = [*maps[:-1], resized(maps[-1], (height // 4, width // 4))]
        return self.decoder([None, None, *maps])


class _ExportablePool(nn.Module):
    """Adaptive average pooling as two matrix products. ONNX has no such pooling for sizes that do not divide."""

    def __init__(self, cells: int) -> None:
        super().__init__()
        self.cells = cells

    def forward(self, maps: Tensor) -> Tensor:
        rows, columns = (self._averages(int(side)).to(maps) for side in maps.shape[2:])
        return rows @ maps @ columns.T

    def _averages(self, side: int) -> Tensor:
        spans = [range(cell * side // self.cells, -(-(cell + 1) * side // self.cells)) for cell in range(self.cells)]
        return torch.tensor([[(index in span) / len(span) for index in range(side)] for span in spans])


class Mffa(nn.Module):
    """Multiscale feature fusion attention: the finest and coarsest maps, each reweighted by channel, then summed."""

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.low, self.high = SEModule(channels[0]), SEModule(channels[-1])
        self.project = nn.Conv2d(channels[0], channels[-1], 1)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        low, high = self.low(maps[0]), self.high(maps[-1])
        return [*maps[:-1], high + self.project(functional.avg_pool2d(low, low.shape[2] // high.shape[2]))]


class Head(nn.Module):
    bands: nn.Module  # these two only if the network has them
    detail: nn.Module

    def __init__(
        self, name: str, channels: Sequence[int], class_count: int, flat: bool, mffa: bool, width: int
    ) -> None:
        """Only the `context` and `light` heads take `width`."""
        super().__init__()
        own: dict[str, Callable[[Sequence[int]], nn.Module]] = {
            "context": partial(LightDecoder, inner=width, wide_context=True),
            "light": partial(LightDecoder, inner=width, wide_context=False),
            "fcn": FcnDecoder,
            "deeplabv1": LargeFovDecoder,
        }
        decoder: Any = own[name](channels) if name in own else PyramidDecoder(name, channels, flat)
        self.decoder = nn.Sequential(Mffa(channels) if mffa else nn.Identity(), decoder)
        self.classifier = nn.Conv2d(decoder.width, class_count, 1)

    def forward(self, maps: list[Tensor]) -> Tensor:
        return self.classifier(self.decoder(maps))


def block(inputs: int, outputs: int, kernel: int = 3, dilation: int = 1, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, dilation * (kernel // 2), dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())
