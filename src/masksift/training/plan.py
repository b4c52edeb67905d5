"""What the settings leave open follows from the data: the schedule, and whether to flip.

A GPU trains exactly as a CPU does, and may then go on to fine-tune the trunk.
"""

import math
import shutil
from typing import Any

from masksift.config import TrainConfig
from masksift.data.dataset import Dataset
from masksift.data.sides import sided_classes
from masksift.imaging import Layout
from masksift.networks import distributed
from masksift.networks.device import Compute
from masksift.training.streams import Streams

_STEPS_FACTOR = 30  # times the root of the number of tiles
_TRUNK_SHARE = 0.25  # of the steps, added on a GPU
_TUNED_HEAD_RATE = 0.1  # of the rate at which the head first learned
LEAST_STEPS, _MOST_STEPS, _STEPS_WORTH_COMPILING = 300, 20_000, 5_000


class Plan(TrainConfig):
    steps: int
    batch_size: int
    compile: bool
    trunk_steps: int
    prefers_muon: bool = False  # settles `optimizer.name: auto`
    tunes_trunk: bool = False  # true in the second phase

    @property
    def span(self) -> range:
        """The steps of this phase. The second counts on from the first, so no method warms up again."""
        return range(self.steps, self.steps + self.trunk_steps) if self.tunes_trunk else range(self.steps)

    def ramp(self, step: int, share: float) -> float:
        """0 for that share of the steps, and then a linear rise to 1 over as many again."""
        return min(max(step / (share * self.steps) - 1, 0), 1) if share else 1

    def trunk_phase(self) -> "Plan":
        optimizer = self.optimizer.model_copy(update={"rate": _TUNED_HEAD_RATE * self.optimizer.rate})
        return self.model_copy(update={"tunes_trunk": True, "optimizer": optimizer, "prefers_muon": False})


def planned(dataset: Dataset, streams: Streams, layout: Layout, config: TrainConfig, compute: Compute) -> Plan:
    tiles = sum(len(layout.windows(sample.size)) for samples in streams.values() for sample in samples)
    steps = config.steps or min(max(round(_STEPS_FACTOR * tiles**0.5), LEAST_STEPS), _MOST_STEPS)
    processes = distributed.world_size()
    # Every process needs an even share, since CutMix pairs neighbours.
    batch_size = config.batch_size or 2 * processes * math.ceil(4 / processes)
    trunk_steps = config.trunk_steps if starts_frozen(config) else 0
    if trunk_steps is None:
        trunk_steps = round(_TRUNK_SHARE * steps) if compute.is_gpu and config.freeze_trunk is None else 0
    can_compile = compute.is_gpu and bool(shutil.which("cc")) and not isinstance(config.metaseg.decoupled_layers, int)
    worth_compiling = (trunk_steps if starts_frozen(config) else steps) >= _STEPS_WORTH_COMPILING
    compiles = can_compile and worth_compiling if config.compile is None else config.compile
    chosen: dict[str, Any] = {"steps": steps, "batch_size": batch_size, "compile": compiles, "trunk_steps": trunk_steps}
    # Muon pays where pseudo-labels are most of the data, and mostly loses to AdamW elsewhere.
    pseudo_labelled = sum(sample.kind != "empty" for sample in streams.get("weak", ()))
    chosen["prefers_muon"] = pseudo_labelled >= len(streams.get("masked", ()))
    if config.augment.flip is None:
        chosen["augment"] = config.augment.model_copy(update={"flip": not sided_classes(dataset)})
    return Plan.model_validate(dict(config) | chosen)


def starts_frozen(config: TrainConfig) -> bool:
    return config.network.pretrained if config.freeze_trunk is None else config.freeze_trunk
