"""A frozen trunk's feature maps, computed once per image and kept on disk."""

import copy
import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, product
from pathlib import Path

import torch
from safetensors import SafetensorError
from torch import Tensor

from masksift.data.dataset import Dataset
from masksift.data.poses import Pose
from masksift.data.records import Sample
from masksift.imaging import WHOLE, Pixels, Window
from masksift.networks import distributed
from masksift.networks.device import Compute
from masksift.networks.int8 import quantise_frozen
from masksift.networks.packing import packed, unpacked
from masksift.networks.segnet import SegNet, weights_of
from masksift.networks.trunks import architecture_of
from masksift.runtime.errors import MasksiftError
from masksift.runtime.parallel import parallel_map
from masksift.runtime.progress import track
from masksift.storage.artifacts import digest_of
from masksift.storage.cache import cache_folder, read_sealed, write_sealed

_REVISION = 2  # raise when a change to the trunks or to `imaging` alters their features
_CPU_BATCH_PIXELS, _MOST_CPU_BATCH = 392**2, 12  # small tiles take two thirds of the time in a batch

Entry = tuple[Window, Pose | None]
Poses = Callable[[Sample], Sequence[Pose | None]]  # None is the tile as it is


class FeatureCache:
    """One entry for each tile of each image, and for each further pose of it."""

    def __init__(self, network: SegNet, compute: Compute) -> None:
        config = network.spec.config
        self._network, self._compute, self._layout = network, compute, network.spec.layout
        head = None if network.trunk.is_transformer else config.head  # it sets a convolutional trunk's strides
        trunk = [architecture_of(config.trunk), hashlib.sha256(weights_of(network.trunk)).hexdigest(), head]
        self.settings = [_REVISION, trunk, network.spec.size, compute.arithmetic]
        if network.spec.has_detail or (self._layout.input and self._layout.input.bands):
            self.settings += [network.spec.trunk_size, self._layout.input]
        self._folder = cache_folder("features", self.settings)

    def fill(self, dataset: Dataset, samples: Sequence[Sample], poses: Poses = lambda _: [None]) -> None:
        def lacking(sample: Sample) -> list[Entry]:
            every = product(self._layout.windows(sample.size), poses(sample))
            return [entry for entry in every if not read_sealed(self._file(sample, *entry))]

        mine = samples[distributed.rank() :: distributed.world_size()]
        if missing := [pair for pair in zip(mine, parallel_map(lacking, mine), strict=True) if pair[1]]:
            self._compute_features(dataset, missing)
        distributed.wait_for_all()

    def read(self, sample: Sample, window: Window = WHOLE, pose: Pose | None = None) -> list[Tensor]:
        """Maps of shape (height, width, channels)."""
        file = self._file(sample, window, pose)
        try:
            return unpacked(read_sealed(file, verify=False) or b"")  # `fill` has checked it
        except SafetensorError as error:
            raise MasksiftError(
                f"{file}: this cache entry was damaged or deleted while in use. Run again to renew it."
            ) from error

    def _compute_features(self, dataset: Dataset, samples: list[tuple[Sample, list[Entry]]]) -> None:
        device, dtype = self._compute.device, self._compute.dtype
        trunk = copy.deepcopy(self._network.trunk).eval().to(device, dtype)
        if self._compute.int8 and trunk.is_transformer:
            quantise_frozen(trunk)
        area = math.prod(trunk.seen_size(self._network.spec.size))
        cpu_batch = min(max(1, _CPU_BATCH_PIXELS // area), _MOST_CPU_BATCH)

        def cut(job: tuple[Sample, list[Entry]]) -> list[tuple[Path, Pixels]]:
            sample, entries = job
            picture = dataset.picture(sample, self._layout)
            tiles = ((picture.pixels(*self._layout.tile, window), window, pose) for window, pose in entries)
            return [(self._file(sample, w, pose), pose.pixels(tile) if pose else tile) for tile, w, pose in tiles]

        @torch.inference_mode()
        def encode(batch: list[tuple[Path, Pixels]]) -> Iterator[tuple[Path, bytes]]:
            # The last batch is filled up, since a CPU's rounding may depend on the batch's size.
            filled = batch + batch[:1] * (cpu_batch - len(batch))
            pixels = torch.stack([torch.from_numpy(tile) for _, tile in filled]).to(device).permute(0, 3, 1, 2)
            maps = [level.permute(0, 2, 3, 1) for level in trunk(pixels)]
            for index, (file, _) in enumerate(batch):  # a convolutional trunk's values have too long tails for 4 bits
                yield file, packed([level[index] for level in maps], halves=trunk.is_transformer)

        self._compute.keep_freed_memory()
        tiles = chain.from_iterable(track(parallel_map(cut, samples), "Trunk features", len(samples)))
        for file, content in self._compute.map_batches(encode, tiles, cpu_batch):
            write_sealed(file, content)

    def _file(self, sample: Sample, window: Window, pose: Pose | None) -> Path:
        part = "".join(f"-{digest_of(one)[:12]}" for one in (window, pose) if one not in (WHOLE, None))
        return self._folder / f"{sample.digest}{part}.safetensors"
