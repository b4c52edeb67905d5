"""Decide which images train and which validate, so that no picture does both."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from masksift.config import DataConfig
from masksift.data.dataset import Dataset
from masksift.data.findings import Finding
from masksift.data.masks import boxes_around
from masksift.data.records import Sample

_KINDS_BY_WORTH = ("unlabeled", "empty", "boxes", "mixed", "mask")
_NEAR_BITS = 15  # of the 256 in a look


def choose_samples(dataset: Dataset, findings: list[Finding], config: DataConfig, trained_on: set[str]) -> list[str]:
    """Fill `dataset.samples`, mark leaks in `findings`, and return the assumptions made.

    `trained_on` holds the digests of the images that any deployed model has seen.
    """
    copies: dict[str, list[tuple[Finding, Sample]]] = defaultdict(list)
    for finding in findings:
        if finding.sample and finding.usable:
            copies[finding.sample.digest].append((finding, finding.sample))
    withheld = range(len(config.sources), len(config.sources) + len(config.withheld_sources))
    every = [sample for group in copies.values() for _, sample in group]
    # Empty images count as true masks only beside real ones: a score on background alone would be false.
    scoring_sources = {sample.image.source for sample in every if _may_validate(sample) and sample.kind == "mask"}
    hold_out = not scoring_sources and not config.val
    set_aside = 0
    for digest, group in sorted(copies.items()):
        training = [(finding, sample) for finding, sample in group if sample.split == "train"]
        validation = [
            (finding, sample)
            for finding, sample in group
            if _may_validate(sample) and sample.kind in ("mask", "empty") and sample.image.source in scoring_sources
        ]
        if validation and digest in trained_on:
            validation[0][0].deployed_saw_it, validation = True, []
        elif reserved := next((finding for finding, sample in group if sample.split == "val"), None):
            for finding, _ in training:
                finding.copy_of_validation = reserved.file
            training = []
        if not (validation or training):
            set_aside += 1
            continue
        sample = _merged(validation or training)
        if sample.kind == "mask" and sample.split == "train":
            if all(s.image.source in withheld for _, s in training if s.kind == "mask"):
                sample = _withhold(dataset, sample, config)
            elif (
                hold_out and not sample.draft and digest not in trained_on and _position(digest[:8]) < config.val_share
            ):
                sample = replace(sample, split="val")
        dataset.samples.append(sample)
    _keep_masked_share(dataset, config)
    _mark_look_alikes(dataset, {digest: group[0][0] for digest, group in copies.items()})
    assumptions = []
    if hold_out and dataset.validation:
        assumptions.append(f"No masked validation split was found, so {len(dataset.validation)} images are held out.")
    if repeats := len(every) - len(copies):
        assumptions.append(
            f"{repeats} images repeat another's pixels. Each picture is used once, with its best labels."
        )
    if set_aside:
        assumptions.append(f"{set_aside} test or validation images are neither trained on nor scored.")
    return assumptions


def _may_validate(sample: Sample) -> bool:
    return sample.split == "val" and not sample.draft


def _position(hexadecimal: str) -> float:
    return int(hexadecimal, 16) / 16 ** len(hexadecimal)


def _merged(group: list[tuple[Finding, Sample]]) -> Sample:
    """One sample for all copies of a picture: the fullest labels win, then the later source. Boxes add up."""
    if any(sample.kind == "mask" and not sample.draft for _, sample in group):
        group = [(finding, sample) for finding, sample in group if not sample.draft]
    winner, best = max(reversed(group), key=lambda pair: _KINDS_BY_WORTH.index(pair[1].kind))
    if len(group) == 1:
        return best
    for finding, sample in group:
        if sample.kind == "mask" and _mask_identity(sample) != _mask_identity(best):
            finding.conflicts_with = winner.label_file
        elif sample.kind == "empty" and best.kind != "empty" and sample.image.source > best.image.source:
            finding.overruled_as_empty_by = winner.label_file
    if best.kind == "mask" and not best.mask:
        return best  # another copy's boxes would make complete outlines look partial
    return replace(best, boxes=tuple(dict.fromkeys(box for _, sample in group for box in sample.boxes)))


def _mask_identity(sample: Sample) -> object:
    return (sample.mask.digest, sample.mask.labels) if sample.mask else sample.outlines


def _withhold(dataset: Dataset, sample: Sample, config: DataConfig) -> Sample:
    if config.withheld_as == "unlabeled":
        return replace(sample, withheld=True, annotated=False, boxes=())
    boxes = sample.boxes or boxes_around(dataset.true_mask(sample), dataset.background)
    return replace(sample, withheld=True, boxes=boxes)


def _keep_masked_share(dataset: Dataset, config: DataConfig) -> None:
    """The papers' labelled-share protocol. A smaller share is always a subset of a larger one."""
    masked = sorted(dataset.training("mask"), key=lambda sample: sample.digest[8:])
    demoted = {sample.digest for sample in masked[int(np.ceil(config.masked_share * len(masked))) :]}
    dataset.samples = [_withhold(dataset, s, config) if s.digest in demoted else s for s in dataset.samples]


def _mark_look_alikes(dataset: Dataset, findings: dict[str, Finding]) -> None:
    """Looks within 15 bits agree wholly in one of 16 parts, so only those sharing a part are compared."""
    by_part = defaultdict(list)
    for sample in dataset.validation:
        finding = findings[sample.digest]
        for part in _informative_parts(finding.look):
            by_part[part].append((int(finding.look, 16), finding.file))
    for sample in dataset.training() if by_part else ():
        finding = findings[sample.digest]
        look = int(finding.look, 16)
        candidates = (other for part in _informative_parts(finding.look) for other in by_part.get(part, ()))
        near = (file for other, file in candidates if (look ^ other).bit_count() <= _NEAR_BITS)
        finding.resembles_validation = next(near, "")


def _informative_parts(look: str) -> list[tuple[int, str]]:
    parts = [(start, look[start : start + 4]) for start in range(0, len(look), 4)]
    return [part for part in parts if part[1] not in ("0000", "ffff")]  # plain sky would match everything
