"""The data streams. A batch is a function of the seed and the step, so resumed and sharded runs see the same data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader

from masksift.data.evidence import Evidence, is_guessed
from masksift.data.records import IGNORE
from masksift.networks import distributed
from masksift.networks.device import Compute
from masksift.networks.inputs import Inputs
from masksift.runtime.errors import MasksiftError
from masksift.training.augment import recoloured
from masksift.training.plan import Plan
from masksift.training.streams import Stream, Streams, stream_weights, turns_per_epoch
from masksift.training.views import View, Views


@dataclass
class Batch:
    """Label maps are (batch, height, width)."""

    inputs: Inputs
    evidence: Evidence[Tensor]  # all that is known
    pseudo: Evidence[Tensor]  # what a labeler made of it. That is the evidence, unless the true mask is known too
    mix: Tensor  # CutMix regions
    random_numbers: Tensor  # for augmentation
    weight: float = 1  # of its stream's loss
    crops: "Sequence[Batch]" = ()  # for the detail branch. Each holds one crop of each view
    keeps_levels: bool = False  # its values are measurements, which no other light would change

    @classmethod
    def of(cls, views: Sequence[View], weight: float, keeps_levels: bool = False) -> "Batch":
        inputs, *others, crops = zip(*views, strict=True)
        planes, candidates, mix, random_numbers = map(torch.stack, others)
        evidence, pseudo = (Evidence(planes[:, n].long(), planes[:, n + 1].contiguous(), candidates) for n in (0, 2))
        details = [cls.of(one, weight) for one in zip(*crops, strict=False)]
        return cls(Inputs.stacked(inputs), evidence, pseudo, mix, random_numbers, weight, details, keeps_levels)

    @property
    def guessed(self) -> Tensor:
        """True where the pseudo-label is expected to be wrong at times."""
        return is_guessed(self.pseudo.certainty) & (self.pseudo.guess != IGNORE)

    def recoloured(self, strength: int) -> Inputs:
        if self.keeps_levels or self.inputs.features:  # cached features would no longer match
            return self.inputs
        return self.inputs.map_pixels(lambda pixels: recoloured(pixels, self.random_numbers, strength))

    def to(self, device: torch.device, dtype: torch.dtype) -> "Batch":
        return self._with(lambda inputs: inputs.to(device, dtype), lambda tensor: tensor.to(device, non_blocking=True))

    def pin_memory(self) -> "Batch":
        """The loader calls this, so that copies to the GPU overlap with its work."""
        return self._with(lambda inputs: inputs.map(Tensor.pin_memory), Tensor.pin_memory)

    def _with(self, move_inputs: Callable[[Inputs], Inputs], move: Callable[[Tensor], Tensor]) -> "Batch":
        return replace(
            self,
            inputs=move_inputs(self.inputs),
            evidence=Evidence(*map(move, self.evidence)),
            pseudo=Evidence(*map(move, self.pseudo)),
            mix=move(self.mix),
            random_numbers=move(self.random_numbers),
            crops=[one._with(move_inputs, move) for one in self.crops],
        )


Batches = dict[Stream, Batch]


class Schedule(torch.utils.data.Dataset[Batches | MasksiftError]):
    """Item `step` is this process's part of that step's batches."""

    def __init__(
        self,
        samples: Streams,
        streams_at: Callable[[int], Sequence[Stream]],
        views: Views,
        plan: Plan,
        seed: int,
        class_balance: float = 0,
    ) -> None:
        if plan.batch_size % distributed.world_size():
            raise MasksiftError(f"train.batch_size must be a multiple of the {distributed.world_size()} processes.")
        self._samples, self._streams_at, self._views, self._plan, self._seed = samples, streams_at, views, plan, seed
        self._weights = stream_weights(samples)
        self._turns = {stream: turns_per_epoch(listed, class_balance) for stream, listed in samples.items()}
        self._orders: dict[Stream, tuple[int, NDArray[np.intp]]] = {}

    def __getitem__(self, step: int) -> Batches | MasksiftError:
        try:
            return {stream: self._batch(stream, step) for stream in self._streams_at(step)}
        except MasksiftError as error:  # a loader's worker would wrap it in a traceback
            return error

    def load(self, steps: range, compute: Compute, workers: int) -> Iterator[Batches]:
        pin = compute.is_gpu
        for item in DataLoader(self, None, sampler=steps, num_workers=workers, collate_fn=_as_it_is, pin_memory=pin):
            if isinstance(item, MasksiftError):
                raise item
            batches = {stream: batch.to(compute.device, compute.dtype) for stream, batch in item.items()}
            if self._plan.augment.photometric:
                batches = {stream: replace(batch, inputs=batch.recoloured(1)) for stream, batch in batches.items()}
            yield batches

    def _batch(self, stream: Stream, step: int) -> Batch:
        samples, views, size = self._samples[stream], [], self._plan.batch_of(stream)
        share = size // distributed.world_size()
        for slot in range(distributed.rank() * share, (distributed.rank() + 1) * share):
            position = step * size + slot
            epoch, index = divmod(position, len(samples))
            random = np.random.default_rng([self._seed, get_args(Stream).index(stream), position, 1])
            views.append(self._views.draw(samples[self._order(stream, epoch)[index]], random))
        return Batch.of(views, self._weights[stream], self._plan.keeps_levels)

    def _order(self, stream: Stream, epoch: int) -> NDArray[np.intp]:
        if stream not in self._orders or self._orders[stream][0] != epoch:
            random = np.random.default_rng([self._seed, get_args(Stream).index(stream), epoch])
            ends = self._turns[stream].cumsum()
            shuffled = random.permutation(len(ends))
            # Evenly spaced picks give each sample its number of turns, rounded up or down.
            self._orders[stream] = epoch, ends[:-1].searchsorted(shuffled + random.random(), "right")
        return self._orders[stream][1]


def _as_it_is(item: Any) -> Any:
    return item
