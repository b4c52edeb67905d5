"""The data streams. A batch is a function of the seed and the step, so resumed and sharded runs see the same data."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader

from masksift.data.pseudo_label_store import Basis
from masksift.data.records import IGNORE, Sample
from masksift.errors import MasksiftError
from masksift.networks import distributed
from masksift.networks.device import Compute
from masksift.training.augment import recoloured
from masksift.training.setup import Plan
from masksift.training.views import View, Views

Stream = Literal["masked", "weak", "unlabeled"]


@dataclass
class Batch:
    """`inputs` holds the images, or a frozen trunk's maps. Label maps are (batch, height, width)."""

    inputs: list[Tensor]
    truth: Tensor
    pseudo: Tensor
    basis: Tensor
    allowed: Tensor  # (batch, 2, classes): what may occur inside an image's boxes, and outside them
    mix: Tensor  # CutMix regions
    chance: Tensor  # random numbers for augmentation

    @classmethod
    def of(cls, views: Sequence[View]) -> "Batch":
        inputs, *others = zip(*views, strict=True)
        labels, allowed, mix, chance = map(torch.stack, others)
        # Channels stay last in memory, where convolutions are fastest.
        stacked = [torch.stack(level).permute(0, 3, 1, 2) for level in zip(*inputs, strict=True)]
        return cls(stacked, labels[:, 0].long(), labels[:, 1].long(), labels[:, 2], allowed, mix, chance)

    @property
    def guessed(self) -> Tensor:
        """True where the pseudo-label is expected to be wrong at times."""
        return ((self.basis == Basis.IN_BOX) | (self.basis == Basis.UNMARKED)) & (self.pseudo != IGNORE)

    def to(self, device: torch.device, dtype: torch.dtype) -> "Batch":
        inputs = [x.to(device, dtype if x.is_floating_point() else None, non_blocking=True) for x in self.inputs]
        return Batch(inputs, *(getattr(self, field.name).to(device, non_blocking=True) for field in fields(self)[1:]))

    def pin_memory(self) -> "Batch":
        """The loader calls this, so that copies to the GPU overlap with its work."""
        others = (getattr(self, field.name).contiguous().pin_memory() for field in fields(self)[1:])
        return Batch([level.pin_memory() for level in self.inputs], *others)


Batches = dict[Stream, Batch]


class Schedule(torch.utils.data.Dataset[Batches | MasksiftError]):
    """Item `step` is this process's part of that step's batches."""

    def __init__(
        self,
        samples: dict[Stream, list[Sample]],
        streams_at: Callable[[int], Sequence[Stream]],
        views: Views,
        plan: Plan,
        seed: int,
    ) -> None:
        share, remainder = divmod(plan.batch_size, distributed.world_size())
        if remainder:
            raise MasksiftError(f"train.batch_size must be a multiple of the {distributed.world_size()} processes.")
        self._samples, self._streams_at, self._views, self._plan, self._seed = samples, streams_at, views, plan, seed
        self._slots = range(distributed.rank() * share, (distributed.rank() + 1) * share)
        balance = plan.omni.class_balance if plan.method == "omni" else 0
        self._turns = {stream: turns_per_epoch(listed, balance) for stream, listed in samples.items()}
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
            for batch in batches.values():
                if self._plan.augment.photometric and batch.inputs[0].dtype == torch.uint8:
                    batch.inputs = [recoloured(batch.inputs[0], batch.chance, 1)]
            yield batches

    def _batch(self, stream: Stream, step: int) -> Batch:
        samples, views = self._samples[stream], []
        for slot in self._slots:
            position = step * self._plan.batch_size + slot
            epoch, index = divmod(position, len(samples))
            random = np.random.default_rng([self._seed, get_args(Stream).index(stream), position, 1])
            views.append(self._views.draw(samples[self._order(stream, epoch)[index]], random))
        return Batch.of(views)

    def _order(self, stream: Stream, epoch: int) -> NDArray[np.intp]:
        if stream not in self._orders or self._orders[stream][0] != epoch:
            random = np.random.default_rng([self._seed, get_args(Stream).index(stream), epoch])
            ends = self._turns[stream].cumsum()
            shuffled = random.permutation(len(ends))
            # Evenly spaced picks give each sample its number of turns, rounded up or down.
            self._orders[stream] = epoch, ends[:-1].searchsorted(shuffled + random.random(), "right")
        return self._orders[stream][1]


def turns_per_epoch(samples: Sequence[Sample], balance: float) -> NDArray[np.float64]:
    """More for images of rare classes. At a balance of 1, each class's images get about as many turns in all."""
    counts = Counter(label for sample in samples for label in sample.labels - {IGNORE})
    commonest = max(counts.values(), default=1)
    rarest = [min((counts[label] for label in sample.labels - {IGNORE}), default=commonest) for sample in samples]
    weights = np.array(rarest, np.float64) ** -balance
    return weights / weights.mean()


def _as_it_is(item: Any) -> Any:
    return item
