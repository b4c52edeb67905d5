"""The parts of a network that see the pixels themselves, beside the pretrained trunk."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from masksift.networks.heads import block, doubled, resized

_ALONE_EVERY = 4  # crops


class Standardiser(nn.Module):
    """To the mean and spread of the training images."""

    mean: Tensor
    std: Tensor

    def __init__(self, moments: Sequence[tuple[float, float]]) -> None:
        super().__init__()
        for name, values in zip(("mean", "std"), zip(*moments, strict=True), strict=True):
            self.register_buffer(name, torch.tensor(values).view(-1, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels.to(self.mean.dtype) - self.mean) / self.std


class BandEmbedding(nn.Module):
    """Adds each cell's mean levels to a map of the trunk, which sees only three bands and little of their level."""

    def __init__(self, moments: Sequence[tuple[float, float]], channels: int) -> None:
        super().__init__()
        self.standardise = Standardiser(moments)
        self.layers = nn.Sequential(nn.Conv2d(len(moments), 32, 1), nn.ReLU(), nn.Conv2d(32, channels, 1))

    def forward(self, maps: Tensor, pixels: Tensor) -> Tensor:
        cell = max(1, min(int(pixels.shape[side]) // int(maps.shape[side]) for side in (2, 3)))
        means = functional.avg_pool2d(pixels.to(self.standardise.mean.dtype), cell, ceil_mode=True)
        return maps + 2 * self.layers(resized(self.standardise(means), maps.shape[2:]))


class DetailBranch(nn.Module):
    """A small U-Net on the pixels. The head's last map joins it at a quarter of their resolution.

    It is convolutional and sees only some 40 px around each pixel, so it can train on crops and predict whole tiles.
    """

    def __init__(self, moments: Sequence[tuple[float, float]], context: int, class_count: int, width: int) -> None:
        super().__init__()
        one, two, four = width, 2 * width, 4 * width
        self.standardise = Standardiser(moments)
        self.full = block(len(moments), one)
        self.halve = nn.Sequential(block(one, two, stride=2), block(two, two))
        self.quarter, self.context = block(two, four, stride=2), nn.Conv2d(context, four, 1)
        self.bottom = nn.Sequential(block(four, four), nn.Conv2d(four, two, 1))
        self.up = nn.Sequential(block(two, two), nn.Conv2d(two, one, 1))
        self.last = nn.Sequential(block(one, one), nn.Conv2d(one, class_count, 1))

    def forward(self, pixels: Tensor, hidden: Tensor, logits: Tensor, placement: Tensor | None = None) -> Tensor:
        """The head's `logits`, corrected. For crops, `placement` says where each lies in the head's maps."""

        def under(maps: Tensor, like: Tensor) -> Tensor:
            return resized(maps, like.shape[2:]) if placement is None else sampled(maps, placement, like.shape[2:])

        full = self.full(self.standardise(pixels))
        half = self.halve(full)
        quarter = self.quarter(half)
        context, guess = self.context(under(hidden, quarter)), under(logits, full)
        if self.training and pixels.shape[1] > 3:
            # The head soon knows a few masks by heart, and the branch would never learn the bands that the trunk lacks.
            heard = (torch.arange(1, len(pixels) + 1, device=pixels.device) % _ALONE_EVERY > 0).view(-1, 1, 1, 1)
            context, guess = context * heard, guess * heard
        half = half + doubled(self.bottom(quarter + context), half)
        return guess + self.last(full + doubled(self.up(half), full))


def sampled(maps: Tensor, placement: Tensor, size: Sequence[int]) -> Tensor:
    """Each of `placement` (batch, 2, 3) takes a crop's coordinates to its map's. Both run from -1 to 1."""
    with torch.autocast(maps.device.type, enabled=False):
        exact = maps.to(torch.promote_types(maps.dtype, torch.float32))
        grid = functional.affine_grid(placement.to(exact.dtype), [len(maps), 1, *size], align_corners=False)
        return functional.grid_sample(exact, grid, padding_mode="reflection", align_corners=False).to(maps.dtype)
