"""The compact model: a small convolutional student of a trained network."""

import hashlib
import math

import torch
from safetensors.torch import load

from masksift import training
from masksift.config import ExportConfig, NetworkConfig, OptimizerConfig, TrainConfig
from masksift.data.dataset import Dataset
from masksift.data.evidence import PseudoLabelStore
from masksift.data.records import Sample
from masksift.imaging import Size
from masksift.networks.device import Compute
from masksift.networks.features import FeatureCache
from masksift.networks.segnet import NetworkSpec, SegNet, weights_of
from masksift.runtime.progress import say
from masksift.storage.cache import cache_folder, read_sealed, weights_identity, write_sealed
from masksift.training.batches import Schedule
from masksift.training.checkpoints import read_checkpoint
from masksift.training.loop import run_steps
from masksift.training.methods.distillation import STREAM, Distillation
from masksift.training.plan import planned
from masksift.training.streams import streams_of
from masksift.training.views import Views

_SIDE = 256  # that the student's trunk sees where the teacher's sees 392
_HEAD_WIDTH, _DETAIL_WIDTH = 48, 8
_STEPS_FACTOR, _LEAST_STEPS, _MOST_STEPS = 60, 600, 40_000  # the factor is for the root of the number of tiles
_MASKED_SHARE = 0.15  # of the views, at least
_OPTIMIZER = OptimizerConfig(name="muon", rate=2e-3, trunk_rate=2e-3)


class _Lessons(Views):
    """The teacher takes features and the student pixels. Every kind of image teaches the detail branch."""

    def _needs_pixels(self, sample: Sample) -> bool:
        return True

    def _crop_count(self, sample: Sample) -> int:
        return self._plan.detail_crops


def distilled(
    teacher: SegNet,
    dataset: Dataset,
    pseudo_labels: PseudoLabelStore,
    train: TrainConfig,
    config: ExportConfig,
    seed: int,
) -> SegNet:
    """`train` holds the teacher's settings. The student is cached, and an interrupted one resumes."""
    compute, layout, samples = Compute.choose(train.device, train.precision), teacher.spec.layout, dataset.training()
    plan = planned(dataset, streams_of(dataset, pseudo_labels), layout, train, compute)
    tiles = sum(len(layout.windows(sample.size)) for sample in samples)
    steps = config.compact_steps or min(max(round(_STEPS_FACTOR * tiles**0.5), _LEAST_STEPS), _MOST_STEPS)
    own = {"steps": steps, "optimizer": _OPTIMIZER, "muon_trains_trunk": True, "detail_stream": STREAM}
    plan = plan.model_copy(update=own)
    torch.manual_seed(seed)
    student = SegNet(_student_spec(teacher.spec, config.compact_trunk))
    taught_by = [hashlib.sha256(weights_of(teacher)).hexdigest(), dataset.training_digest()]
    key = [
        training.REVISION,
        taught_by,
        student.spec,
        weights_identity(config.compact_trunk),
        plan,
        seed,
        compute.arithmetic,
    ]
    file, checkpoint = (cache_folder("students", key) / name for name in ("weights.safetensors", "checkpoint.pt"))
    if weights := read_sealed(file):
        student.load_state_dict(load(weights))
        return student.eval()
    say(f"Distilling a compact model from {len(samples)} images: {steps} steps of {plan.batch_size}, on {compute}.")
    features, masked = FeatureCache(teacher, compute), dataset.training("mask")
    views = _Lessons(dataset, pseudo_labels, features, teacher.spec, plan)
    features.fill(dataset, samples, views.poses)
    compute.keep_freed_memory()
    compute.place(teacher.eval().head)
    compute.place(student.train())
    method = Distillation(student, teacher, plan, compute)
    if saved := read_checkpoint(checkpoint):
        saved.restore(method)
    repeats = int(_MASKED_SHARE * len(samples) / len(masked)) if masked else 0
    schedule = Schedule(
        {STREAM: samples + masked * repeats}, method.streams, views, plan, seed, plan.omni.class_balance
    )
    run_steps(method, schedule, range(saved.steps_done if saved else 0, steps), compute, checkpoint, [])
    for network in (student, teacher):
        network.cpu().to(memory_format=torch.contiguous_format).eval()
    write_sealed(file, weights_of(student))
    checkpoint.unlink(missing_ok=True)
    return student


def _student_spec(teacher: NetworkSpec, trunk: str) -> NetworkSpec:
    """Its trunk sees fewer pixels than the teacher's. A detail branch sees as many."""
    seen = teacher.trunk_size or teacher.size
    side = math.sqrt(math.prod(seen))
    shrink = min(1, max(_SIDE / side, _SIDE / 392))
    height, width = (max(2, round(one * shrink / 32)) * 32 for one in seen)
    layout, own = teacher.layout, {"head_width": _HEAD_WIDTH, "detail_width": _DETAIL_WIDTH, "mffa": False}
    spec = teacher.model_copy(update=own | {"config": NetworkConfig(trunk=trunk), "scale": layout.scale})
    if teacher.has_detail:
        return spec.model_copy(update={"trunk_size": (height, width)})
    factor = math.sqrt(height * width) / side
    canvas: Size | None = layout.canvas and (
        round(layout.canvas[0] * height / seen[0]),
        round(layout.canvas[1] * width / seen[1]),
    )
    scales = {name: scale * factor for name in ("scale", "scene_scale") if (scale := getattr(layout, name))}
    return spec.model_copy(update={"size": (height, width), "canvas": canvas} | scales)
