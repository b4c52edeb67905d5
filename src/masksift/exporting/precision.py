"""The fastest form of a network for a device, among those that keep its accuracy on the user's own masks."""

import copy
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from masksift.config import ExportConfig
from masksift.data.dataset import Dataset
from masksift.data.records import Sample
from masksift.evaluation.metrics import miou_of_true_classes
from masksift.evaluation.scoring import evaluate
from masksift.exporting.onnx_graph import export_checked, export_graph, with_half_weights
from masksift.exporting.operators import Int8Linear, fuse_transformer
from masksift.inference.model_card import ModelCard
from masksift.networks.device import Compute
from masksift.networks.int8 import linear_ranges, quantise_linears
from masksift.networks.segnet import SegNet
from masksift.runtime.progress import say

_MOST_LOSS = 0.5  # mIoU
_TRIAL_TILES, _CALIBRATION_TILES = 16, 8


def export_fastest(network: SegNet, dataset: Dataset, file: Path, config: ExportConfig) -> ModelCard:
    device = config.device if config.device != "auto" else Compute.choose().device.type
    fused = copy.deepcopy(network)
    if device != "tensorrt":  # which fuses by itself, and does not know ONNX Runtime's operators
        fuse_transformer(fused)
    exact = export_checked(fused, dataset.classes, file, equal_to=network)
    exact = exact.model_copy(update={"device": device})
    samples = _trial_samples(dataset, network)
    if config.precision == "float32" or not samples or (device == "cpu" and not network.trunk.is_transformer):
        return exact
    if device == "cpu":
        precision = "int8"
        quantise_linears(fused.trunk, linear_ranges(network.trunk, _calibration_tiles(dataset, network)), Int8Linear)
    else:
        precision = "float16"
        fused.half()
    trial_file = file.with_stem(precision)
    fast = export_graph(fused, dataset.classes, trial_file)
    fast = fast.model_copy(update={"device": device, "precision": precision})
    trial: dict[str, float] = {
        card.precision: miou_of_true_classes(evaluate(path, card, dataset, samples).confusion())
        for path, card in ((file, exact), (trial_file, fast))
    }
    holds = trial[precision] >= trial["float32"] - _MOST_LOSS
    say(
        f"On {len(samples)} masked training images {precision} scores {trial[precision]:.2f} mIoU and float32 "
        f"{trial['float32']:.2f}, so {precision if holds else 'float32'} is exported, for {device}."
    )
    if holds:
        trial_file.replace(file)
    trial_file.unlink(missing_ok=True)
    return (fast if holds else exact).model_copy(update={"trial": trial})


def export_compact(student: SegNet, dataset: Dataset, file: Path, device: str) -> ModelCard:
    return with_half_weights(file, export_checked(student, dataset.classes, file)).model_copy(update={"device": device})


def _trial_samples(dataset: Dataset, network: SegNet) -> list[Sample]:
    masked = dataset.training("mask")
    tiles = np.cumsum([len(network.spec.layout.windows(sample.size)) for sample in masked])
    return masked[: int(tiles.searchsorted(_TRIAL_TILES)) + 1]


def _calibration_tiles(dataset: Dataset, network: SegNet) -> Iterator[Tensor]:
    """From images that the trial does not use, as far as there are any."""
    layout, random = network.spec.layout, np.random.default_rng(0)
    for sample in islice(sorted(dataset.training(), key=lambda sample: sample.kind == "mask"), _CALIBRATION_TILES):
        windows = layout.windows(sample.size)
        tile = dataset.picture(sample, layout).pixels(*layout.tile, windows[random.integers(len(windows))])
        yield torch.from_numpy(tile)[None].permute(0, 3, 1, 2)
