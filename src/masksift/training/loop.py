"""The one training loop: data streams, logging, checkpoints and resume. Methods supply the step."""

import math
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from masksift.config import TrainConfig
from masksift.data.dataset import Dataset
from masksift.data.evidence import PseudoLabelStore
from masksift.networks import distributed
from masksift.networks.cam_net import CamNet
from masksift.networks.device import Compute
from masksift.networks.features import FeatureCache
from masksift.networks.segnet import SegNet
from masksift.runtime.errors import MasksiftError
from masksift.runtime.parallel import core_count
from masksift.runtime.progress import say, track
from masksift.runtime.tracking import announce
from masksift.training.batches import Schedule
from masksift.training.checkpoints import Curves, read_checkpoint, save_checkpoint
from masksift.training.methods.method import Method, method_class
from masksift.training.plan import planned
from masksift.training.setup import make_method, used_streams
from masksift.training.summary import summary
from masksift.training.views import Views

_CURVE_POINTS = 100
_SECONDS_BETWEEN_CHECKPOINTS = 30


class Fitted(NamedTuple):
    curves: Curves
    cam_net: CamNet | None


def fit(
    network: SegNet,
    dataset: Dataset,
    pseudo_labels: PseudoLabelStore | None,
    config: TrainConfig,
    seed: int,
    checkpoint: Path | None = None,
) -> Fitted:
    """Train `network` in place, and leave it on the CPU."""
    compute = Compute.choose(config.device, config.precision)
    samples = used_streams(dataset, pseudo_labels, config)
    if len(samples) == 1 and not method_class(config).works_on_masks_alone:
        say(f"warning: {config.method} finds no weak images that it can use, so it trains on the masks alone.")
        config = config.model_copy(update={"method": "supervised"})
    used = [sample for stream in samples.values() for sample in stream]
    if unused := len(dataset.training()) - len(used):
        say(f"{unused} images without a mask are not used by this method and labeler.")
    plan = planned(dataset, samples, network.spec.layout, config, compute)
    if not (pseudo_labels and any(sample in pseudo_labels for sample in samples.get("masked", ()))):
        plan = plan.model_copy(update={"has_pseudo_labels": False})
    say(summary(network, plan, len(used), compute))
    saved = read_checkpoint(checkpoint) if checkpoint else None
    start, curves = (saved.steps_done, saved.curves) if saved else (0, [])
    method = None
    for phase in [plan, plan.trunk_phase()] if plan.trunk_steps else [plan]:
        if start > phase.span.stop:
            continue
        if phase.tunes_trunk:
            say(f"Fine-tuning the trunk too, for {phase.trunk_steps} steps.")
            network.freeze_trunk(False)
        earlier, method = method, make_method(network, phase, compute, samples)
        if earlier:  # a teacher, a peer or CAM-Net keeps what it has learned
            for module, learned in zip(method.modules, earlier.modules, strict=True):
                module.load_state_dict(learned.state_dict())
        elif saved:
            saved.restore(method)
        features = FeatureCache(network, compute) if network.frozen else None
        views = Views(dataset, pseudo_labels, features, network.spec, phase, method.needs_withheld_masks)
        schedule = Schedule(samples, method.streams, views, phase, seed, method.class_balance)
        if features:
            features.fill(dataset, used, views.poses)
        run_steps(method, schedule, range(max(start, phase.span.start), phase.span.stop), compute, checkpoint, curves)
    assert method
    network.cpu().to(memory_format=torch.contiguous_format).eval()
    return Fitted(curves, next((module for module in method.modules if isinstance(module, CamNet)), None))


def run_steps(
    method: Method, schedule: Schedule, steps: range, compute: Compute, checkpoint: Path | None, curves: Curves
) -> None:
    """Adds to `curves`."""
    recent: dict[str, list[Tensor]] = defaultdict(list)
    saved_at = time.monotonic()
    # On a CPU, training itself needs every core.
    workers = min(8, max(1, core_count() // distributed.world_size() - 1)) if compute.is_gpu else 0
    loader = schedule.load(steps, compute, workers)
    notes, began = [""], time.monotonic()
    for done, batches in enumerate(track(loader, "Training", len(steps), lambda: notes[-1]), steps.start + 1):
        for name, value in method.advance(done - 1, batches).items():
            recent[name].append(value.detach().float())
        if done % min(50, max(1, steps.stop // _CURVE_POINTS)) and done < steps.stop:
            continue  # reading a value makes the CPU wait for the GPU
        means = distributed.averaged([torch.stack(values).mean() for values in recent.values()])
        point = {name: mean.item() for name, mean in zip(recent, means, strict=True)}
        if not all(map(math.isfinite, point.values())):
            raise MasksiftError(f"The loss is no longer finite at step {done}. Lower train.optimizer.rate.")
        curves.append({"step": done} | point)
        recent.clear()
        speed = (done - steps.start) / (time.monotonic() - began)
        notes.append(f"loss {point['loss']:.3f}, {speed:.1f} steps/s")
        announce(curves[-1] | {"steps_a_second": speed})
        if checkpoint and distributed.rank() == 0 and time.monotonic() - saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
            save_checkpoint(checkpoint, method, done, curves)
            saved_at = time.monotonic()
