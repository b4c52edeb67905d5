"""Pretrained trunks from timm. A trunk turns 8-bit images into feature maps, finest first."""

import json
import logging
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from masksift.config import NetworkConfig
from masksift.runtime.errors import MasksiftError, first_line

_TRANSFORMER_BLOCKS = [-8, -4, -1]
_OUTPUT_STRIDES = {"deeplabv1": 8, "deeplabv3plus": 16, "fcn": 16}


def architecture_of(trunk: str) -> str:
    """The timm name behind `trunk`, which is such a name itself or a folder saved from the hub."""
    folder = Path(trunk)
    try:
        name = json.loads((folder / "config.json").read_bytes())["architecture"] if folder.is_dir() else trunk
    except (OSError, ValueError, KeyError) as error:
        raise MasksiftError(
            f"{trunk}: not a timm model folder ({first_line(error)}). It needs config.json and model.safetensors."
        ) from error
    if not timm.is_model(name := name.removeprefix("timm/")):
        raise MasksiftError(f"train.network.trunk: {trunk} is neither a timm model nor a folder. Check the name.")
    return name


def is_transformer(trunk: str) -> bool:
    return architecture_of(trunk).startswith("vit_")


class Trunk(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, config: NetworkConfig, size: tuple[int, int], own_size: tuple[int, int] | None = None) -> None:
        """It resizes images as it would one of `size` to `own_size`."""
        super().__init__()
        self.zoom = (own_size[0] / size[0], own_size[1] / size[1]) if own_size else (1, 1)
        architecture = architecture_of(config.trunk)
        self.is_transformer = is_transformer(config.trunk)
        self.body: Any
        if self.is_transformer:
            self.multiple = int(architecture.partition("_patch")[2].partition("_")[0] or 16)
            self.body = _create(config, img_size=self.seen_size(size), dynamic_img_size=True, num_classes=0)
            self.channels = [self.body.embed_dim] * len(_TRANSFORMER_BLOCKS)
        else:
            self.multiple = 32
            stride = _OUTPUT_STRIDES.get(config.head, 32)
            dilates = architecture.startswith(("resnet", "resnext", "mobilenet"))
            self.body = _create(config, features_only=True, output_stride=stride if dilates else None)
            if architecture.startswith("vgg"):
                _dilate_vgg(self.body, stride)
            self.channels = self.body.feature_info.channels()[-5 if config.head == "unet" else -4 :]
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(self.body.pretrained_cfg[name]).view(3, 1, 1))

    def forward(self, images: Tensor) -> list[Tensor]:
        pixels = ((images if images.shape[1] == 3 else images[:, :3]).to(self.mean.dtype) - self.mean) / self.std
        size = (int(images.shape[2]), int(images.shape[3]))  # constants in an exported graph
        if self.seen_size(size) != size:
            pixels = functional.interpolate(pixels, self.seen_size(size), mode="bilinear")
        if self.is_transformer:
            return self.body.forward_intermediates(pixels, _TRANSFORMER_BLOCKS, norm=True, intermediates_only=True)
        return self.body(pixels)[-len(self.channels) :]

    def seen_size(self, size: tuple[int, int]) -> tuple[int, int]:
        height, width = (
            max(1, round(a * b / self.multiple)) * self.multiple for a, b in zip(size, self.zoom, strict=True)
        )
        return height, width


def _create(config: NetworkConfig, **options: Any) -> Any:
    for library in ("timm", "huggingface_hub"):
        logging.getLogger(library).setLevel(logging.ERROR)
    name = f"local-dir:{config.trunk}" if Path(config.trunk).is_dir() else architecture_of(config.trunk)
    try:
        return timm.create_model(name, pretrained=config.pretrained, **options)
    except Exception as error:  # the hub, safetensors and timm share no exception type
        raise MasksiftError(
            f"The weights of {config.trunk} cannot be loaded ({first_line(error)}). "
            "Check the name and the connection, or set train.network.trunk to a local folder."
        ) from error


def _dilate_vgg(body: nn.Module, output_stride: int) -> None:
    """As DeepLab does: the last poolings stop shrinking the map, and later convolutions dilate instead."""
    stride = 1
    for module in body.modules():
        if isinstance(module, nn.MaxPool2d) and (stride := stride * 2) > output_stride:
            module.kernel_size, module.stride, module.padding = 3, 1, 1
        elif isinstance(module, nn.Conv2d) and stride > output_stride:
            module.dilation = module.padding = (stride // output_stride,) * 2
