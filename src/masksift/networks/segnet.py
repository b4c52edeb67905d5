"""The segmentation network, and its form on disk."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from pydantic import BaseModel
from safetensors.torch import load_file, save
from torch import Tensor, nn

from masksift.config import NetworkConfig
from masksift.imaging import InputSpec, Layout
from masksift.networks.atrous import replace_dilated_depthwise
from masksift.networks.batch_norm import replace_batch_norms
from masksift.networks.detail import BandEmbedding, DetailBranch
from masksift.networks.heads import Head
from masksift.networks.inputs import Inputs
from masksift.networks.trunks import Trunk, architecture_of
from masksift.storage.migrations import read_stored, stored

_SPEC_FILE, _WEIGHTS_FILE = "network.json", "weights.safetensors"


class NetworkSpec(BaseModel, frozen=True):
    config: NetworkConfig
    size: tuple[int, int]  # the height and width of its input
    class_count: int
    mffa: bool = False
    head_width: int = 128
    detail_width: int = 16
    canvas: tuple[int, int] | None = None  # what images are resized to, if they are then cut into tiles
    scale: float | None = None  # or the factor by which they are, if the settings give none
    scene_scale: float | None = None
    trunk_size: tuple[int, int] | None = None  # what its input is resized to for the trunk. Only with a detail branch
    input: InputSpec | None = None  # format 1 had none
    moments: tuple[tuple[float, float], ...] = ()  # each channel's mean and spread, if more than the trunk sees pixels

    @property
    def has_detail(self) -> bool:
        return self.trunk_size is not None

    @property
    def layout(self) -> Layout:
        scale = self.scale or self.config.scale
        return Layout(self.size, self.canvas, scale, self.has_detail, self.scene_scale, self.input)

    def untiled(self) -> "NetworkSpec":
        config = self.config.model_copy(update={"scale": None})
        return self.model_copy(update={"canvas": None, "scale": None, "config": config})


class Pass(NamedTuple):
    """One forward pass, with every point at which the meta step may cut in."""

    inputs: Inputs
    features: list[Tensor]
    hidden: Tensor
    logits: Tensor


class SegNet(nn.Module):
    """8-bit images (batch, channels, height, width) in, logits out: the head's, or with detail one for each pixel."""

    def __init__(self, spec: NetworkSpec, shared_trunk: Trunk | None = None) -> None:
        super().__init__()
        self.spec = spec
        self.trunk = shared_trunk or Trunk(spec.config, spec.size, spec.trunk_size)
        self.head = Head(
            spec.config.head,
            self.trunk.channels,
            spec.class_count,
            self.trunk.is_transformer,
            spec.mffa,
            spec.head_width,
        )
        # They belong to the head, since they learn whenever it does.
        if spec.moments:
            self.head.bands = BandEmbedding(spec.moments, self.trunk.channels[-1])
        if spec.has_detail:
            self.head.detail = DetailBranch(
                spec.moments, self.head.classifier.in_channels, spec.class_count, spec.detail_width
            )
        for replace in (replace_batch_norms, replace_dilated_depthwise):
            replace(self.head if shared_trunk else self)
        self.frozen = False
        self._compiled_trunk: Callable[..., list[Tensor]] | None = None

    def forward(self, images: Tensor, detail: bool = True) -> Tensor:
        coarse = self.trace_from(Inputs(images), self.with_bands(self.trunk(images), images))
        return self.refined(coarse) if detail else coarse.logits

    def refined(self, coarse: Pass, crop: Inputs | None = None) -> Tensor:
        """The final logits of a pass's whole tiles, or of a crop of each."""
        if not self.spec.has_detail:
            return coarse.logits
        inputs = crop or coarse.inputs
        return self.head.detail(inputs.pixels, coarse.hidden, coarse.logits, inputs.placement)

    def freeze_trunk(self, frozen: bool = True) -> None:
        self.trunk.requires_grad_(not frozen)
        self.frozen = frozen

    @property
    def learning_part(self) -> nn.Module:
        """What training changes."""
        return self.head if self.frozen else self

    def features(self, inputs: Inputs) -> list[Tensor]:
        return self.with_bands(inputs.features or (self._compiled_trunk or self.trunk)(inputs.pixels), inputs.pixels)

    def with_bands(self, maps: list[Tensor], pixels: Tensor | None) -> list[Tensor]:
        return [*maps[:-1], self.head.bands(maps[-1], pixels)] if self.spec.moments else maps

    def trace(self, inputs: Inputs) -> Pass:
        """Up to the head's logits."""
        return self.trace_from(inputs, self.features(inputs))

    def trace_from(self, inputs: Inputs, features: list[Tensor]) -> Pass:
        hidden = self.head.decoder(features)
        return Pass(inputs, features, hidden, self.head.classifier(hidden))

    def compile_trunk(self) -> None:
        """For `trace` only. The meta step goes backward through the head twice, which compiled code does not allow."""
        self._compiled_trunk = torch.compile(self.trunk.forward, dynamic=False)

    def save(self, folder: Path) -> None:
        # The saved weights are complete, so loading them needs neither the hub nor the trunk's folder.
        config = self.spec.config.model_copy(
            update={"trunk": architecture_of(self.spec.config.trunk), "pretrained": False}
        )
        (folder / _SPEC_FILE).write_bytes(stored(self.spec.model_copy(update={"config": config})))
        (folder / _WEIGHTS_FILE).write_bytes(weights_of(self))

    @classmethod
    def load(cls, folder: Path) -> "SegNet":
        network = cls(read_stored(folder / _SPEC_FILE, NetworkSpec))
        network.load_state_dict(load_file(folder / _WEIGHTS_FILE))
        return network.eval()

    def sibling(self, file: Path) -> "SegNet":
        """One like this without MFFA, from the weights of its `learning_part`. A frozen one shares this trunk."""
        weights = load_file(file)
        frozen = weights.keys().isdisjoint(self.state_dict())
        network = SegNet(self.spec.model_copy(update={"mffa": False}), self.trunk if frozen else None)
        network.freeze_trunk(frozen)
        network.learning_part.load_state_dict(weights)
        return network.eval()


def weights_of(module: nn.Module) -> bytes:
    """As a safetensors file."""
    return save({name: tensor.cpu().contiguous() for name, tensor in module.state_dict().items()})
