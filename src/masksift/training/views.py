"""One view of a sample: a crop of its image when the trunk trains, a tile's cached features when it is frozen."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from masksift import imaging
from masksift.config import TrainConfig
from masksift.data.dataset import Dataset
from masksift.data.evidence import Certainty, PseudoLabelStore, candidates_of, pseudo_label_of, truth_of
from masksift.data.masks import resampled
from masksift.data.records import IGNORE, Sample
from masksift.imaging import WHOLE, Layout, Pixels, Size, Window
from masksift.networks.features import FeatureCache
from masksift.networks.inputs import Inputs
from masksift.training.augment import RANDOM_NUMBERS

_CUTMIX_BOXES, _CUTMIX_AREA = 3, (0.25, 0.5)
_CACHED_BYTES = 2**28
_PADDING = np.array([IGNORE, Certainty.CERTAIN] * 2, np.uint8)[:, None, None]


class View(NamedTuple):
    inputs: Inputs
    planes: Tensor  # the guess and certainty of the evidence, and then those of the pseudo-label
    candidates: Tensor
    mix: Tensor
    random_numbers: Tensor


class Views:
    def __init__(
        self,
        dataset: Dataset,
        pseudo_labels: PseudoLabelStore | None,
        features: FeatureCache | None,
        layout: Layout,
        config: TrainConfig,
        withheld_too: bool = False,
    ) -> None:
        self._dataset, self._pseudo_labels, self._features = dataset, pseudo_labels, features
        self._layout, self._config, self._withheld_too = layout, config, withheld_too
        self._cached_labels: dict[str, Pixels] = {}
        self._room = _CACHED_BYTES

    def draw(self, sample: Sample, random: np.random.Generator) -> View:
        inputs, planes = self._tile(self._features, sample, random) if self._features else self._crop(sample, random)
        if self._config.augment.flip and random.random() < 0.5:
            inputs, planes = inputs.map(lambda level: level.flip(1)), planes[..., ::-1]
        random_numbers = torch.from_numpy(random.random(RANDOM_NUMBERS, np.float32))
        mix, candidates = _cutmix_region(planes.shape[1:], random), candidates_of(self._dataset, sample)
        return View(inputs, torch.from_numpy(planes.copy()), torch.from_numpy(candidates), mix, random_numbers)

    def _canvas(self, sample: Sample, shrink: float) -> Size:
        rows, columns = self._layout.quarters(sample.size)
        height, width = self._layout.tile
        return max(1, int(rows * height / 4 / shrink)), max(1, int(columns * width / 4 / shrink))

    def _grid(self, size: Size) -> Size:
        return max(1, size[0] // self._config.loss_stride), max(1, size[1] // self._config.loss_stride)

    def _labels(self, sample: Sample) -> Pixels:
        pseudo = pseudo_label_of(sample, self._pseudo_labels)
        return np.stack([*(truth_of(self._dataset, sample, self._withheld_too) or pseudo), *pseudo])

    def _tile(self, features: FeatureCache, sample: Sample, random: np.random.Generator) -> tuple[Inputs, Pixels]:
        if (labels := self._cached_labels.get(sample.digest)) is None:
            labels = _nearest(self._labels(sample), self._canvas(sample, self._config.loss_stride))
            if labels.nbytes <= self._room:
                self._cached_labels[sample.digest], self._room = labels, self._room - labels.nbytes
        windows = self._layout.windows(sample.size)
        if len(windows) == 1:
            return Inputs(features=features.read(sample)), labels
        y, x = _focus(labels, random)
        around = [window for window in windows if window.top <= y <= window.bottom and window.left <= x <= window.right]
        window = around[random.integers(len(around))]
        return Inputs(features=features.read(sample, window)), _nearest(labels, self._grid(self._layout.tile), window)

    def _crop(self, sample: Sample, random: np.random.Generator) -> tuple[Inputs, Pixels]:
        """Rescale, then cut out or pad to the crop size. Padding is grey, and its labels are ignored."""
        augment, planes = self._config.augment, self._labels(sample)
        scaled = np.array(self._canvas(sample, 1 / random.uniform(min(augment.scale), max(augment.scale))))
        crop = (augment.crop_size, augment.crop_size) if augment.crop_size else self._layout.tile
        height, width = kept = np.minimum(scaled, crop)
        if len(self._layout.windows(sample.size)) == 1:
            corner = random.integers(scaled - kept + 1)
        else:
            focus = _focus(_nearest(planes, self._canvas(sample, self._config.loss_stride)), random)
            corner = (focus * scaled - random.random(2) * kept).round().clip(0, scaled - kept)
        window = Window(*(corner / scaled)[::-1], *((corner + kept) / scaled)[::-1])
        pixels, labels = np.full((*crop, 3), 120, np.uint8), np.tile(_PADDING, (1, *crop))
        pixels[:height, :width] = imaging.network_input(self._dataset.image(sample), height, width, window)
        labels[:, :height, :width] = _nearest(planes, (height, width), window)
        return Inputs(torch.from_numpy(pixels)), _nearest(labels, self._grid(crop))


def _nearest(planes: Pixels, size: Size, window: Window = WHOLE) -> Pixels:
    return np.stack([resampled(plane, size, window) for plane in planes])


def _focus(planes: Pixels, random: np.random.Generator) -> np.ndarray:
    """A point to look at, in shares of height and width. Half the time every class in the image is equally likely."""
    labels = np.where(planes[0] == IGNORE, planes[2], planes[0])
    classes = np.setdiff1d(labels, IGNORE)
    if not classes.size or random.random() < 0.5:
        return random.random(2)
    return (random.choice(np.argwhere(labels == random.choice(classes))) + 0.5) / labels.shape


def _cutmix_region(size: tuple[int, ...], random: np.random.Generator) -> Tensor:
    region = torch.zeros(size, dtype=torch.bool)
    for _ in range(_CUTMIX_BOXES):
        area = random.uniform(*_CUTMIX_AREA) / _CUTMIX_BOXES
        height_share = area ** random.random()
        height, width = round(size[0] * height_share), round(size[1] * area / height_share)
        top, left = random.integers([size[0] - height + 1, size[1] - width + 1])
        region[top : top + height, left : left + width] = True
    return region
