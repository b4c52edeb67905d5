"""A frozen trunk's feature maps, computed once per image and kept on disk."""

import copy
import hashlib
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from masksift import imaging
from masksift.data.dataset import Dataset
from masksift.data.records import Sample
from masksift.imaging import WHOLE, Pixels, Window
from masksift.networks import distributed
from masksift.networks.device import Compute
from masksift.networks.segnet import SegNet, weights_of
from masksift.networks.trunks import architecture_of
from masksift.runtime.errors import MasksiftError
from masksift.runtime.parallel import parallel_map
from masksift.runtime.progress import track
from masksift.storage.artifacts import digest_of
from masksift.storage.cache import cache_folder, read_sealed, write_sealed

_REVISION = 1  # raise when a change to the trunks or to `imaging` alters their features


class FeatureCache:
    """One entry for each tile of each image."""

    def __init__(self, network: SegNet, compute: Compute) -> None:
        config = network.spec.config
        self._network, self._compute, self._layout = network, compute, network.spec.layout
        head = None if network.trunk.is_transformer else config.head  # it sets a convolutional trunk's strides
        trunk = [architecture_of(config.trunk), hashlib.sha256(weights_of(network.trunk)).hexdigest(), head]
        self.settings = [_REVISION, trunk, network.spec.size, compute.arithmetic]
        self._folder = cache_folder("features", self.settings)

    def fill(self, dataset: Dataset, samples: Sequence[Sample]) -> None:
        mine = samples[distributed.rank() :: distributed.world_size()]
        whole = parallel_map(lambda s: all(read_sealed(self._file(s, window)) for window in self._windows(s)), mine)
        if missing := [sample for sample, is_whole in zip(mine, whole, strict=True) if not is_whole]:
            self._compute_features(dataset, missing)
        distributed.wait_for_all()

    def read(self, sample: Sample, window: Window = WHOLE) -> list[Tensor]:
        """Maps of shape (height, width, channels)."""
        file = self._file(sample, window)
        try:
            maps = load(read_sealed(file, verify=False) or b"")  # `fill` has checked it
        except SafetensorError as error:
            raise MasksiftError(
                f"{file}: this cache entry was damaged or deleted while in use. Run again to renew it."
            ) from error
        return [maps[str(level)] for level in range(len(maps))]

    def _compute_features(self, dataset: Dataset, samples: list[Sample]) -> None:
        device, dtype = self._compute.device, self._compute.dtype
        trunk = copy.deepcopy(self._network.trunk).eval().to(device, dtype)
        stored = torch.float16 if dtype == torch.float32 else dtype

        def cut(sample: Sample) -> list[tuple[Path, Pixels]]:
            image, tile = dataset.image(sample), self._layout.tile
            return [(self._file(sample, w), imaging.network_input(image, *tile, w)) for w in self._windows(sample)]

        @torch.inference_mode()
        def encode(batch: list[tuple[Path, Pixels]]) -> Iterator[tuple[Path, bytes]]:
            pixels = torch.stack([torch.from_numpy(tile) for _, tile in batch]).to(device).permute(0, 3, 1, 2)
            maps = [level.permute(0, 2, 3, 1).to("cpu", stored).contiguous() for level in trunk(pixels)]
            for index, (file, _) in enumerate(batch):
                yield file, save({str(i): level[index] for i, level in enumerate(maps)})

        self._compute.keep_freed_memory()
        tiles = chain.from_iterable(track(parallel_map(cut, samples), "Trunk features", len(samples)))
        for file, content in self._compute.map_batches(encode, tiles):
            write_sealed(file, content)

    def _windows(self, sample: Sample) -> list[Window]:
        return self._layout.windows(sample.size)

    def _file(self, sample: Sample, window: Window) -> Path:
        part = "" if window == WHOLE else f"-{digest_of(window)[:12]}"
        return self._folder / f"{sample.digest}{part}.safetensors"
