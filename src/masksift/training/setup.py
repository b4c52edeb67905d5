"""What the settings leave open follows from the data: the network's resolution, and the schedule.

A GPU trains exactly as a CPU does, and may then go on to fine-tune the trunk.
"""

import math
import shutil

import numpy as np
import torch

from masksift.config import NetworkConfig, TrainConfig
from masksift.data.dataset import Dataset
from masksift.data.masks import boxes_around
from masksift.imaging import Layout, Size
from masksift.networks import distributed
from masksift.networks.device import Compute
from masksift.networks.segnet import NetworkSpec, SegNet
from masksift.networks.trunks import is_transformer

_TILE_SIDE = 392
_MOST_TILES_ACROSS = 2.5  # with their overlap, 3 x 3
_STEPS_FACTOR = 30  # times the root of the number of tiles
_TRUNK_SHARE = 0.25  # of the steps, added on a GPU
_TUNED_HEAD_RATE = 0.1  # of the rate at which the head first learned
_LEAST_STEPS, _MOST_STEPS, _STEPS_WORTH_COMPILING = 300, 20_000, 5_000
_MOST_ENLARGEMENT = 2
_SMALL_OBJECT_PIXELS = 28  # two patches of the default trunk
_WORTH_TILING = 1.5
_MASKS_LOOKED_AT = 30


class Plan(TrainConfig):
    steps: int
    batch_size: int
    compile: bool
    trunk_steps: int
    tunes_trunk: bool = False  # true in the second phase

    @property
    def span(self) -> range:
        """The steps of this phase. The second counts on from the first, so no method warms up again."""
        return range(self.steps, self.steps + self.trunk_steps) if self.tunes_trunk else range(self.steps)

    def trunk_phase(self) -> "Plan":
        name = "adamw" if self.optimizer.name == "auto" else self.optimizer.name
        optimizer = self.optimizer.model_copy(update={"name": name, "rate": _TUNED_HEAD_RATE * self.optimizer.rate})
        return self.model_copy(update={"tunes_trunk": True, "optimizer": optimizer})


def planned(dataset: Dataset, layout: Layout, config: TrainConfig, compute: Compute) -> Plan:
    tiles = sum(len(layout.windows(sample.size)) for sample in dataset.training())
    steps = config.steps or min(max(round(_STEPS_FACTOR * tiles**0.5), _LEAST_STEPS), _MOST_STEPS)
    processes = distributed.world_size()
    # Every process needs an even share, since CutMix pairs neighbours.
    batch_size = config.batch_size or 2 * processes * math.ceil(4 / processes)
    trunk_steps = config.trunk_steps if _starts_frozen(config) else 0
    if trunk_steps is None:
        trunk_steps = round(_TRUNK_SHARE * steps) if compute.is_gpu and config.freeze_trunk is None else 0
    can_compile = compute.is_gpu and bool(shutil.which("cc")) and not isinstance(config.metaseg.decoupled_layers, int)
    worth_compiling = (trunk_steps if _starts_frozen(config) else steps) >= _STEPS_WORTH_COMPILING
    compiles = can_compile and worth_compiling if config.compile is None else config.compile
    chosen = {"steps": steps, "batch_size": batch_size, "compile": compiles, "trunk_steps": trunk_steps}
    return Plan.model_validate(dict(config) | chosen)


def new_network(dataset: Dataset, config: TrainConfig, seed: int) -> SegNet:
    tile, canvas = _tile_and_canvas(dataset, config.network)
    mffa = config.method == "mutual-correction" and config.cross.mffa
    spec = NetworkSpec(config=config.network, size=tile, canvas=canvas, class_count=len(dataset.classes), mffa=mffa)
    torch.manual_seed(seed)
    network = SegNet(spec)
    network.freeze_trunk(_starts_frozen(config))
    return network


def _starts_frozen(config: TrainConfig) -> bool:
    return config.network.pretrained if config.freeze_trunk is None else config.freeze_trunk


def _tile_and_canvas(dataset: Dataset, config: NetworkConfig) -> tuple[Size, Size | None]:
    """Images are resized whole, unless they are large and their objects would then be too small to see."""
    image_size, tile = _pair(config.image_size), _pair(config.tile_size)
    if image_size:
        return (tile, image_size) if tile else (image_size, None)
    unit = 28 if is_transformer(config.trunk) else 32
    side = _TILE_SIDE // unit * unit
    if config.scale:
        return tile or (side, side), None
    sizes = np.array([sample.size for sample in dataset.training()])
    native, aspect = float(np.median(sizes.prod(1))) ** 0.5, _common_aspect(sizes)
    tile_side = math.sqrt(math.prod(tile)) if tile else side
    if native > _WORTH_TILING * tile_side:
        wanted = min(native, _SMALL_OBJECT_PIXELS / _small_object_share(dataset))
        if wanted > _WORTH_TILING * tile_side:
            return tile or (side, side), _shaped(min(wanted, _MOST_TILES_ACROSS * tile_side), aspect, unit)
    longest = float(np.median(sizes.max(1)))
    return tile or _shaped(min(side, _MOST_ENLARGEMENT * longest // unit * unit), aspect, unit), None


def _pair(size: int | Size | None) -> Size | None:
    return (size, size) if isinstance(size, int) else size


def _common_aspect(sizes: np.ndarray) -> float:
    """Width over height, if nearly all images are clearly wide or clearly tall. Otherwise 1."""
    low, high = np.quantile(sizes[:, 1] / sizes[:, 0], [0.1, 0.9]).tolist()
    return min(low, 4) if low > 1.3 else max(high, 1 / 4) if high < 1 / 1.3 else 1


def _shaped(side: float, aspect: float, unit: int) -> Size:
    height, width = (max(2, round(side * aspect**power / unit)) * unit for power in (-0.5, 0.5))
    return height, width


def _small_object_share(dataset: Dataset) -> float:
    """The side of a small object, the first quartile, as a share of its image's side."""
    boxed = [(sample, sample.boxes) for sample in dataset.training("boxes", "mixed")]
    for sample in dataset.training("mask")[:_MASKS_LOOKED_AT]:
        boxed.append((sample, boxes_around(dataset.true_mask(sample), dataset.background)))
    areas = [box.area / math.prod(sample.size) for sample, boxes in boxed for box in boxes]
    return float(np.quantile(areas or [1], 0.25)) ** 0.5
