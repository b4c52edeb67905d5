"""One view of a sample: a tile's cached features while the trunk is frozen, and a crop of its image when it trains.

A network with a detail branch also gets small crops of that view, with a label for each pixel.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from masksift.data.dataset import Dataset
from masksift.data.evidence import Certainty, PseudoLabelStore, candidates_of, evidence_of, pseudo_label_of
from masksift.data.masks import resampled
from masksift.data.poses import Pose
from masksift.data.records import IGNORE, Sample
from masksift.imaging import WHOLE, Pixels, Size, Window
from masksift.networks.features import FeatureCache
from masksift.networks.inputs import Inputs
from masksift.networks.segnet import NetworkSpec
from masksift.training.augment import RANDOM_NUMBERS
from masksift.training.canvases import Canvases
from masksift.training.plan import Plan

_CUTMIX_BOXES, _CUTMIX_AREA = 3, (0.25, 0.5)
_PADDING = np.array([IGNORE, Certainty.CERTAIN] * 2, np.uint8)


class View(NamedTuple):
    inputs: Inputs
    planes: Tensor  # the guess and certainty of the evidence, and then those of the pseudo-label
    candidates: Tensor
    mix: Tensor
    random_numbers: Tensor
    crops: "tuple[View, ...]" = ()  # for the detail branch


class Views:
    """Arrays here are (height, width, channels), the four planes of labels included."""

    def __init__(
        self,
        dataset: Dataset,
        pseudo_labels: PseudoLabelStore | None,
        features: FeatureCache | None,
        spec: NetworkSpec,
        plan: Plan,
        withheld_too: bool = False,
    ) -> None:
        self._dataset, self._pseudo_labels, self._features = dataset, pseudo_labels, features
        self._spec, self._layout, self._plan, self._withheld_too = spec, spec.layout, plan, withheld_too
        self._canvases = Canvases()

    def poses(self, sample: Sample) -> Sequence[Pose | None]:
        """Those whose features are cached. They do not depend on the run's seed, so all runs share them."""
        count = self._plan.poses if sample.kind in ("mask", "sparse") else 1
        seeds = (np.random.default_rng([int(sample.digest[-8:], 16), number]) for number in range(1, count))
        return [None, *(Pose.drawn(random, self._plan.freedom, self._layout.channels) for random in seeds)]

    def draw(self, sample: Sample, random: np.random.Generator) -> View:
        inputs, planes = self._tile(self._features, sample, random) if self._features else self._crop(sample, random)
        grid = self._grid(self._layout.tile if self._features else planes.shape[:2])
        if self._plan.augment.flip and random.random() < 0.5:
            inputs, planes = inputs.map(lambda level: level.flip(1)), planes[:, ::-1]
        if self._plan.augment.turn and random.random() < 0.5:
            inputs, planes = inputs.map(lambda level: level.flip(0)), planes[::-1]
        if self._plan.augment.turn and self._is_square and random.random() < 0.5:
            inputs, planes = inputs.map(lambda level: level.transpose(0, 1).contiguous()), planes.swapaxes(0, 1)
        coarse, numbers = _nearest(planes, grid, sample), torch.from_numpy(random.random(RANDOM_NUMBERS, np.float32))
        candidates = torch.from_numpy(candidates_of(self._dataset, sample))
        view = View(inputs, _as_tensor(coarse), candidates, _cutmix_region(grid, random), numbers)
        count = self._spec.has_detail * self._crop_count(sample)
        planes = np.ascontiguousarray(planes) if count else planes
        return view._replace(crops=tuple(self._detail(view, planes, coarse, random) for _ in range(count)))

    def _crop_count(self, sample: Sample) -> int:
        is_main = sample.kind == {"masked": "mask"}.get(self._plan.detail_stream, "sparse")
        return self._plan.detail_crops if is_main else sample.kind != "unlabeled"

    def _needs_pixels(self, sample: Sample) -> bool:
        return bool(self._spec.moments) or sample.kind == "sparse"

    def _detail(self, view: View, planes: Pixels, coarse: Pixels, random: np.random.Generator) -> View:
        assert view.inputs.pixels is not None
        height, width, channels = view.inputs.pixels.shape
        side = min(self._plan.detail_side, height, width)
        centre = _focus(coarse, random) + (random.random(2) - 0.5) * side / 2 / np.array([height, width])
        pose = Pose.drawn(random, self._plan.freedom, channels, (side / height, side / width), centre)
        pixels = pose.pixels(view.inputs.pixels.numpy(), (side, side))
        inputs = Inputs(torch.from_numpy(pixels), placement=torch.tensor(pose.matrix).view(2, 3))
        return view._replace(inputs=inputs, planes=_as_tensor(pose.planes(planes, (side, side))))

    @property
    def _is_square(self) -> bool:
        return all(len(set(size)) == 1 for size in (self._spec.size, self._spec.trunk_size or self._spec.size))

    def _grid(self, size: Sequence[int]) -> Size:
        """The cells at which losses see a view of `size`."""
        sides = zip(size, self._spec.trunk_size or self._spec.size, self._spec.size, strict=True)
        height, width = (max(1, side * own // (tile * self._plan.loss_stride)) for side, own, tile in sides)
        return height, width

    def _pixels(self, sample: Sample, size: Size) -> Pixels:
        return self._canvases.get(sample, "pixels", lambda: self._dataset.picture(sample, self._layout).pixels(*size))

    def _planes(self, sample: Sample, size: Size) -> Pixels:
        def make() -> Pixels:
            pseudo = pseudo_label_of(self._dataset, sample, self._pseudo_labels)
            return _nearest(
                np.dstack([*evidence_of(self._dataset, sample, pseudo, self._withheld_too), *pseudo]), size, sample
            )

        return self._canvases.get(sample, f"labels-{size[0]}", make)

    def _tile(self, features: FeatureCache, sample: Sample, random: np.random.Generator) -> tuple[Inputs, Pixels]:
        canvas, windows, poses = (
            self._layout.resized(sample.size),
            self._layout.windows(sample.size),
            self.poses(sample),
        )
        planes, window = self._planes(sample, self._grid(canvas)), WHOLE
        if len(windows) > 1:
            y, x = _focus(planes, random)
            around = [one for one in windows if one.top <= y <= one.bottom and one.left <= x <= one.right]
            window = around[random.integers(len(around))]
        pose = poses[int(random.integers(len(poses)))] if len(poses) > 1 else None
        if pose or self._spec.has_detail:
            planes = _nearest(_part(self._planes(sample, canvas), window), self._layout.tile, sample)
            planes = pose.planes(planes) if pose else planes
        else:
            planes = _part(planes, window)
        maps = features.read(sample, window, pose)
        if not self._needs_pixels(sample):
            return Inputs(features=maps), planes
        pixels = _resized(_part(self._pixels(sample, canvas), window), self._layout.tile)
        return Inputs(torch.from_numpy(pose.pixels(pixels) if pose else pixels), maps), planes

    def _crop(self, sample: Sample, random: np.random.Generator) -> tuple[Inputs, Pixels]:
        """Rescale, then cut out or pad to the crop size. Padding is grey, and its labels are ignored."""
        augment, layout = self._plan.augment, self._layout
        stored = min(sample.size, layout.resized(sample.size, 1 / max(augment.scale)), key=math.prod)
        scaled = np.array(layout.resized(sample.size, 1 / random.uniform(min(augment.scale), max(augment.scale))))
        crop = (augment.crop_size, augment.crop_size) if augment.crop_size else layout.tile
        height, width = kept = np.minimum(scaled, crop)
        if len(layout.windows(sample.size)) == 1:
            corner = random.integers(scaled - kept + 1)
        else:
            focus = _focus(self._planes(sample, self._grid(layout.resized(sample.size))), random)
            corner = (focus * scaled - random.random(2) * kept).round().clip(0, scaled - kept)
        window = Window(*(corner / scaled)[::-1], *((corner + kept) / scaled)[::-1])
        pixels, planes = np.full((*crop, layout.channels), 120, np.uint8), np.tile(_PADDING, (*crop, 1))
        pixels[:height, :width] = _resized(_part(self._pixels(sample, stored), window), (height, width))
        planes[:height, :width] = _nearest(_part(self._planes(sample, stored), window), (height, width), sample)
        return Inputs(torch.from_numpy(pixels)), planes


def _part(array: Pixels, window: Window) -> Pixels:
    left, top, right, bottom = map(round, window.box(*array.shape[1::-1]))
    top, left = min(top, len(array) - 1), min(left, array.shape[1] - 1)
    return np.array(array[top : max(bottom, top + 1), left : max(right, left + 1)])


def _resized(pixels: Pixels, size: Size) -> Pixels:
    return pixels if pixels.shape[:2] == size else cv2.resize(pixels, (int(size[1]), int(size[0])))


def _nearest(planes: Pixels, size: Size, sample: Sample) -> Pixels:
    """A stroke marks every cell that it touches, or it would slip between them."""
    if planes.shape[:2] == size:
        return planes
    result = resampled(planes, size)
    if sample.strokes:
        rows, columns = np.nonzero((planes[..., 1] == Certainty.CERTAIN) & (planes[..., 0] != IGNORE))
        cells = (2 * rows + 1) * size[0] // (2 * len(planes)), (2 * columns + 1) * size[1] // (2 * planes.shape[1])
        result[cells] = planes[rows, columns]
    return result


def _as_tensor(planes: Pixels) -> Tensor:
    return torch.from_numpy(planes.transpose(2, 0, 1).copy())


def _focus(planes: Pixels, random: np.random.Generator) -> NDArray[np.float64]:
    """A point to look at, in shares of height and width. Half the time every class in the image is equally likely."""
    labels = np.where(planes[..., 0] == IGNORE, planes[..., 2], planes[..., 0])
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
