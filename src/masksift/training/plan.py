"""What the settings leave open follows from the data: the schedule and the augmentation.

A GPU trains exactly as a CPU does, and may then go on to fine-tune the trunk.
"""

import math
import shutil
from statistics import fmean
from typing import Any

from masksift.config import AugmentConfig, TrainConfig
from masksift.data.dataset import Dataset
from masksift.data.fingerprint import coarsened_ious, levels, stroke_gap, symmetry_of
from masksift.data.poses import Freedom
from masksift.imaging import InputSpec, Layout
from masksift.networks import distributed
from masksift.networks.device import Compute
from masksift.training.streams import Stream, Streams

_STEPS_FACTOR = 30  # times the root of the number of tiles
_TRUNK_SHARE = 0.25  # of the steps, added on a GPU
_TUNED_HEAD_RATE = 0.1  # of the rate at which the head first learned
_LEAST_STEPS, _MOST_STEPS, _STEPS_WORTH_COMPILING = 300, 20_000, 5_000
_LEAST_DETAIL_STEPS = 500  # the detail branch starts from nothing
_POSED_TILES, _MOST_POSES, _STEPS_A_POSE = 160, 8, 50
_PLENTY = 4  # pseudo-labelled images for each mask
_UNLABELED_A_MASK = 8  # together they count as much as one
_MOST_EXPOSURE = 0.2
_STROKE_CROPS, _CLOSE_STROKES = 4, 0.06
_CELLS, _LOSS_A_CROP, _MOST_CROPS = 56, 8, 6  # across a tile; in IoU


class Plan(TrainConfig):
    steps: int
    batch_size: int
    compile: bool
    trunk_steps: int
    halves_masked_batch: bool = False
    prefers_muon: bool = False  # settles `optimizer.name: auto`
    muon_trains_trunk: bool = False
    tunes_trunk: bool = False  # true in the second phase
    has_pseudo_labels: bool = True  # of masked images, from which CAM-Net can learn
    unlabeled_weight: float = 1  # of `omni`'s loss on them
    poses: int = 1  # of each tile with a mask or strokes, whose features are cached
    keeps_levels: bool = False
    has_close_strokes: bool = False  # of different classes, and no mask to show where between them an outline lies
    detail_stream: Stream = "masked"  # or `sparse`, if there are no masks
    detail_crops: int = 1  # of each view in that stream. Each makes an update of its own
    detail_side: int = 64  # of the detail branch's crops

    @property
    def freedom(self) -> Freedom:
        return Freedom(bool(self.augment.flip), bool(self.augment.turn), self.augment.exposure or 0)

    def batch_of(self, stream: Stream) -> int:
        return self.batch_size // (1 + (self.halves_masked_batch and stream == "masked"))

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
    tiles = {name: sum(len(layout.windows(sample.size)) for sample in samples) for name, samples in streams.items()}
    steps = config.steps or min(
        max(round(_STEPS_FACTOR * sum(tiles.values()) ** 0.5), least_steps(layout)), _MOST_STEPS
    )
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
    # Beside many pseudo-labels each mask comes up often enough anyway.
    has_plenty = pseudo_labelled >= _PLENTY * len(streams.get("masked", ()))
    chosen["halves_masked_batch"] = has_plenty and not (config.batch_size or layout.exact)
    unlabeled, masks = len(streams.get("unlabeled", ())), max(1, len(streams.get("masked", ())))
    chosen["unlabeled_weight"] = min(1, unlabeled / (_UNLABELED_A_MASK * masks))
    posed = _POSED_TILES // max(1, tiles.get("masked", 0) + tiles.get("sparse", 0))
    chosen["poses"] = max(1, min(posed, _MOST_POSES, steps // _STEPS_A_POSE))
    chosen["detail_side"] = 96 if min(layout.tile) >= 384 else 64
    if layout.exact:  # the more of the masks lies between the head's cells, the more is left to the branch
        counts = [len(layout.windows(sample.size)) for sample in streams.get("masked", ())] or [1]
        lost = 100 - fmean(coarsened_ious(dataset, _CELLS * fmean(counts) ** 0.5) or [100])
        chosen["detail_crops"] = min(max(2, 1 + int(lost / _LOSS_A_CROP)), _MOST_CROPS)
    if "masked" not in streams and "sparse" in streams:
        chosen |= {"detail_stream": "sparse", "detail_crops": _STROKE_CROPS}
        chosen["has_close_strokes"] = stroke_gap(dataset) < _CLOSE_STROKES
    chosen |= _augmentation(dataset, layout, config.augment)
    return Plan.model_validate(dict(config) | chosen)


def least_steps(layout: Layout) -> int:
    return _LEAST_DETAIL_STEPS if layout.exact else _LEAST_STEPS


def _augmentation(dataset: Dataset, layout: Layout, given: AugmentConfig) -> dict[str, Any]:
    """Light changes no more than it does among the images themselves, and not at all where levels are measurements."""
    spec = layout.input or InputSpec()
    flip = symmetry_of(dataset).flip if given.flip is None else given.flip
    turn = flip and symmetry_of(dataset).turn if given.turn is None else given.turn
    is_lit = given.photometric and dataset.samples and set(spec.ranges) <= {(0, 255)}
    # Rounded, so that a few more images leave the poses, and their cached features, as they are.
    found = min(round(2 * levels(dataset, spec).exposure, 1), _MOST_EXPOSURE) if is_lit else 0
    exposure = found if given.exposure is None else given.exposure
    return {
        "augment": given.model_copy(update={"flip": flip, "turn": turn, "exposure": exposure}),
        "keeps_levels": bool(spec.ranges) or spec.channels > 3,
    }


def starts_frozen(config: TrainConfig) -> bool:
    return config.network.pretrained if config.freeze_trunk is None else config.freeze_trunk
