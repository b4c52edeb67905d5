"""The labelers by name, and the trial that picks one by its quality on the user's own masks."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from masksift.config import PseudoLabelConfig
from masksift.data.dataset import Dataset
from masksift.data.records import IGNORE
from masksift.imaging import Pixels
from masksift.labeling.labeler import BoxLabeler, Job, cached_cut_outs, prompts, quality_of, rectangles, scores_on_masks
from masksift.runtime.progress import say

if TYPE_CHECKING:
    from masksift.labeling.sam import SamLabeler

# Cheapest first, which settles ties. `self-training` cannot take part: its teacher has seen the masks.
_CANDIDATES = ("rectangle", "grabcut", "bap", "sam")
_TRIAL_IMAGES, _FIRST_IMAGES, _CLEAR_LEAD = 100, 25, 2  # the lead is in mIoU
_GOOD_ENOUGH = 96  # mIoU. Errors so small lie between the cells of the head, so no dearer labeler is tried
_MANY_BOXED = 400  # images. For fewer, teaching a box head saves no time

_LEAST_IOU = 50


def cut_outs_by(name: str, dataset: Dataset, jobs: Sequence[Job], config: PseudoLabelConfig) -> Iterator[list[Pixels]]:
    if name == "rectangle" or not any(job.boxes for job in jobs):
        return (rectangles(job.boxes) for job in jobs)
    return cached_cut_outs(_labeler(name, dataset, config), dataset, jobs)


def chosen_labeler(dataset: Dataset, config: PseudoLabelConfig) -> tuple[str, dict[str, float]]:
    """The labeler to use and, if there was a trial, each candidate's mIoU on masked training images."""
    if config.labeler != "auto":
        return config.labeler, {}
    if not dataset.training("boxes", "mixed"):
        return "rectangle", {}
    jobs = _trial_jobs(dataset)
    if not any(job.boxes for job in jobs):
        say("There is no mask to try the labelers on, so SAM is used, and its quality is unknown.")
        return "sam", {}
    scores = _trial(_CANDIDATES, dataset, jobs[:_FIRST_IMAGES], config)
    if sum(score > max(scores.values()) - _CLEAR_LEAD for score in scores.values()) > 1:
        scores = _trial(_CANDIDATES, dataset, jobs, config)
    else:
        jobs = jobs[:_FIRST_IMAGES]
    best = max(scores, key=scores.__getitem__)
    if best == "sam" and _head_saves_time(dataset, config):
        scores |= _trial(["sam-head"], dataset, jobs, config)
        best = "sam-head"
    figures = ", ".join(f"{name} {score:.1f}" for name, score in sorted(scores.items(), key=lambda pair: -pair[1]))
    say(f"Labelers' mIoU on {len(jobs)} masked training images: {figures}. Using {best}.")
    return best, scores


def _trial(names: Sequence[str], dataset: Dataset, jobs: list[Job], config: PseudoLabelConfig) -> dict[str, float]:
    scores = {}
    for name in names:
        scores[name] = quality_of(dataset, jobs, cut_outs_by(name, dataset, jobs, config))
        if scores[name] >= _GOOD_ENOUGH:
            break
    return scores


def _head_saves_time(dataset: Dataset, config: PseudoLabelConfig) -> bool:
    """It does on a CPU, if training will use the same features of whole images."""
    if len(dataset.training("boxes", "mixed")) < _MANY_BOXED:
        return False
    from masksift.networks.device import Compute
    from masksift.training.setup import network_spec

    spec = network_spec(dataset, config.teaching)
    return spec == spec.untiled() and not spec.has_detail and not Compute.choose(config.teaching.device).is_gpu


def poorly_cut_classes(dataset: Dataset, labeler: str, config: PseudoLabelConfig) -> set[int]:
    """Those whose cut-outs are more wrong than right on the masks, as those of thin things are.

    Their boxes only say where they may be. A labeler that was asked for by name is taken at its word.
    """
    if config.labeler != "auto" or not dataset.training("boxes", "mixed") or not (jobs := _trial_jobs(dataset)):
        return set()
    ious = scores_on_masks(dataset, jobs, cut_outs_by(labeler, dataset, jobs, config)).class_iou.values()
    return {label for label, iou in enumerate(ious) if iou is not None and iou < _LEAST_IOU} - {dataset.background}


def _trial_jobs(dataset: Dataset, count: int = _TRIAL_IMAGES) -> list[Job]:
    """Masks with objects come first, as any labeler gets the others right."""
    masked = sorted(dataset.training("mask"), key=lambda sample: sample.labels <= {dataset.background, IGNORE})
    return [Job(sample, prompts(dataset, sample)) for sample in masked[:count]]


def sam_labeler(config: PseudoLabelConfig) -> "SamLabeler":
    from masksift.labeling.sam import SamLabeler
    from masksift.networks.device import Compute

    compute = Compute.choose(config.teaching.device, config.teaching.precision)
    return SamLabeler(config.sam_weights, config.sam_size, compute)


def _labeler(name: str, dataset: Dataset, config: PseudoLabelConfig) -> BoxLabeler:
    if name == "sam":
        return sam_labeler(config)
    if name == "grabcut":
        from masksift.labeling.grabcut import GrabCutLabeler

        return GrabCutLabeler()
    from masksift.labeling.bap import BapLabeler
    from masksift.labeling.sam_head import SamHeadLabeler
    from masksift.training.masks_only import whole_image_features

    features = whole_image_features(dataset, config.teaching)
    if name == "bap":
        return BapLabeler(features)
    sam = sam_labeler(config)
    return (
        SamHeadLabeler(dataset, sam, features, _trial_jobs(dataset, _FIRST_IMAGES))
        if dataset.training("boxes", "mixed")
        else sam
    )
