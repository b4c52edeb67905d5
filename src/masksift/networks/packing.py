"""Feature maps in a few bits a value. Each channel of each image has its own range, so nothing is clipped."""

import torch
from safetensors.torch import load, save
from torch import Tensor
from torch.nn import functional


def packed(maps: list[Tensor], halves: bool) -> bytes:
    """Maps are (height, width, channels). With `halves`, two values share a byte."""
    tensors: dict[str, Tensor] = {}
    for number, level in enumerate(one.float() for one in maps):
        low = level.amin((0, 1))
        step = (level.amax((0, 1)) - low).clamp_min(1e-12) / (15 if halves else 255)
        codes = ((level - low) / step).round().to(torch.uint8)
        if halves:
            first, second = functional.pad(codes, (0, len(low) % 2)).chunk(2, -1)
            codes = first | second << 4
        tensors |= {f"{number} codes": codes, f"{number} range": torch.stack([low, step])}
    return save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()})


def unpacked(content: bytes) -> list[Tensor]:
    tensors, maps = load(content), []
    for number in range(len(tensors) // 2):
        codes, (low, step) = tensors[f"{number} codes"], tensors[f"{number} range"]
        if codes.shape[-1] < len(low):
            codes = torch.cat([codes & 15, codes >> 4], -1)[..., : len(low)]
        maps.append(torch.addcmul(low, codes.float(), step))
    return maps
