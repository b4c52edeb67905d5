"""The resolution at which the network sees the images, where the settings leave it open."""

import math

import numpy as np

from masksift.config import NetworkConfig
from masksift.data.dataset import Dataset
from masksift.data.masks import boxes_around
from masksift.imaging import Size
from masksift.networks.trunks import is_transformer

_TILE_SIDE = 392
_MOST_TILES_ACROSS = 2.5  # with their overlap, 3 x 3
_MOST_ENLARGEMENT = 2
_SMALL_OBJECT_PIXELS = 28  # two patches of the default trunk
_WORTH_TILING = 1.5
_MASKS_LOOKED_AT = 30


def tile_and_canvas(dataset: Dataset, config: NetworkConfig) -> tuple[Size, Size | None]:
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
