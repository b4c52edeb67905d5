"""Augmentation of whole batches, on the training device.

Each sample brings its own row of uniform random numbers, so results depend on neither device nor sharding.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

RANDOM_NUMBERS = 1024

_COLOUR_REACH = (0.2, 0.3, 0.3, 0.05)  # brightness, contrast, saturation, and hue in turns
_GREY = (0.299, 0.587, 0.114)


def recoloured(images: Tensor, random_numbers: Tensor, strength: int) -> Tensor:
    """Photometric distortion of 8-bit images. Each kind of change happens half the time."""
    happens, amount = random_numbers[:, 8 * strength : 8 * strength + 8].float().T.view(2, 4, -1, 1, 1, 1)
    reach = strength * amount.new_tensor(_COLOUR_REACH).view(4, 1, 1, 1, 1)
    brightness, contrast, saturation, hue = (happens < 0.5) * reach * (2 * amount - 1)
    pixels = images * (1 + brightness)
    grey = (pixels * pixels.new_tensor(_GREY).view(3, 1, 1)).sum(1, keepdim=True)
    colour, turn = pixels - pixels.mean(1, keepdim=True), 2 * math.pi * hue
    # A change of hue is a turn about the grey axis.
    pixels = pixels + colour * (turn.cos() - 1) + (colour.roll(1, 1) - colour.roll(-1, 1)) * (turn.sin() / 3**0.5)
    pixels = grey.lerp(pixels, 1 + saturation)
    return grey.mean((2, 3), keepdim=True).lerp(pixels, 1 + contrast).clamp(0, 255).round().to(torch.uint8)


def dropped(features: list[Tensor], random_numbers: Tensor, share: float) -> list[Tensor]:
    """Channel dropout."""
    results, start = [], 0
    for level in features:
        own = random_numbers[
            :, torch.arange(start, start := start + level.shape[1], device=random_numbers.device) % RANDOM_NUMBERS
        ]
        results.append(level * ((own >= share) / (1 - share)).to(level.dtype)[..., None, None] if share else level)
    return results


def mixed(maps: Tensor, regions: Tensor) -> Tensor:
    """CutMix: each sample takes its region from its partner. Samples pair up as (0, 1), (2, 3) and so on."""
    partners = (torch.arange(len(maps), device=maps.device) ^ 1).clamp_max(len(maps) - 1)
    inside = functional.interpolate(regions[:, None].to(torch.uint8), maps.shape[2:], mode="nearest-exact").bool()
    return torch.where(inside, maps[partners], maps)
