"""Decide which images train and which validate, so that nothing that is scored was also learned."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from masksift.config import DataConfig
from masksift.data.copies import Copies, copies_of, merged
from masksift.data.dataset import Dataset
from masksift.data.findings import Finding
from masksift.data.groups import CROWD, Groups, copies_by_name, found_groups, matching
from masksift.data.history import Known, name_digest, recognised
from masksift.data.hold_out import held_out
from masksift.data.likeness import near_copies, perceptual_hashes
from masksift.data.masks import boxes_around
from masksift.data.records import Kind, Sample
from masksift.data.strokes import simulated
from masksift.runtime.errors import MasksiftError

_SMALL_CROWD = 3


@dataclass
class _Picture:
    copies: Copies
    known: Known
    sample: Sample | None = None  # None if it is neither trained on nor scored

    @property
    def finding(self) -> Finding:
        return next(
            (finding for finding, one in self.copies if self.sample and one.image == self.sample.image),
            self.copies[0][0],
        )

    def is_in(self, split: str) -> bool:
        return self.sample is not None and self.sample.split == split


@dataclass
class Choice:
    images: list[Known] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)


def choose_samples(dataset: Dataset, findings: list[Finding], config: DataConfig, history: Sequence[Known]) -> Choice:
    """Fill `dataset.samples`, and mark in `findings` what was left out."""
    pictures, choice = _pictures(copies_of(findings), history), Choice()
    every = [sample for picture in pictures for _, sample in picture.copies]
    # Only where there is no mask at all, strokes are held out in their place.
    kind: Kind = "mask" if any(sample.kind == "mask" for sample in every) else "sparse"
    # Empty images count as true masks only beside real ones: a score on background alone would be false.
    scoring_sources = {sample.image.source for sample in every if _may_validate(sample) and sample.kind == kind}
    for picture in pictures:
        picture.sample = _as_the_sources_say(picture, scoring_sources, kind, dataset, config)
    if set_aside := sum(picture.sample is None for picture in pictures):
        choice.assumptions.append(f"{set_aside} test or validation images are neither trained on nor scored.")
    if repeats := len(every) - len(pictures):
        choice.assumptions.append(
            f"{repeats} images repeat another's pixels. Each picture is used once, with its best labels."
        )
    if not scoring_sources and not config.val and config.val_share:
        from_format_1 = any(not one.file for one in history)
        choice.assumptions += _hold_out([one for one in pictures if one.sample], config, from_format_1, kind)
    _separate_relatives(pictures, config)
    dataset.samples = [picture.sample for picture in pictures if picture.sample]
    if kind == "sparse":
        dataset.samples = [replace(one, split="test") if one.split == "val" else one for one in dataset.samples]
    _keep_masked_share(dataset, config)
    choice.images = [picture.known for picture in pictures]
    return choice


def _pictures(copies: list[Copies], history: Sequence[Known]) -> list[_Picture]:
    return list(map(_Picture, copies, recognised(known_forms(copies), history)))


def known_forms(copies: list[Copies]) -> list[Known]:
    firsts = [one[0] for one in copies]
    hashes = perceptual_hashes([finding.thumbnail for finding, _ in firsts])
    return [
        Known(sample.digest, finding.file_digest, name_digest(sample.image.path), perceptual_hash)
        for (finding, sample), perceptual_hash in zip(firsts, hashes, strict=True)
    ]


def _may_validate(sample: Sample) -> bool:
    return sample.split == "val" and not sample.draft


def _as_the_sources_say(
    picture: _Picture, scoring_sources: set[int], kind: Kind, dataset: Dataset, config: DataConfig
) -> Sample | None:
    training = [(finding, sample) for finding, sample in picture.copies if sample.split == "train"]
    validation = [
        (finding, sample)
        for finding, sample in picture.copies
        if _may_validate(sample) and sample.kind in (kind, "empty") and sample.image.source in scoring_sources
    ]
    if validation and picture.known.trained:
        validation[0][0].deployed_saw_it, validation = True, []
    elif reserved := next((finding for finding, sample in picture.copies if sample.split == "val"), None):
        for finding, _ in training:
            finding.copy_of_validation = reserved.file
        training = []
    if validation or not training:
        return merged(validation) if validation else None
    withheld = range(len(config.sources), len(config.sources) + len(config.withheld_sources))
    sample = merged(training)
    if sample.kind == "mask" and all(one.image.source in withheld for _, one in training if one.kind == "mask"):
        return _withhold(dataset, sample, config)
    return sample


def _hold_out(pictures: list[_Picture], config: DataConfig, from_format_1: bool, kind: Kind) -> list[str]:
    samples = [picture.sample for picture in pictures if picture.sample]
    masked = [row for row, sample in enumerate(samples) if sample.kind == kind]
    if not masked:
        return []
    groups = Groups(len(samples))
    if config.group_by:
        groups.tie(f"data.group_by ({config.group_by.pattern})", _users_groups(pictures, config))
    elif len(samples) > 1:
        groups = found_groups([one.image.path for one in samples], [one.finding.thumbnail for one in pictures], masked)
    held = held_out(samples, [picture.known for picture in pictures], groups, config.val_share, from_format_1, kind)
    validating = {row for row, position in held.positions.items() if position < config.val_share}
    example = {groups.of(row): pictures[row].finding.file for row in validating}
    for row, picture in enumerate(pictures):
        if row in held.positions:
            picture.known = msgspec.structs.replace(picture.known, position=held.positions[row])
        if row in validating:
            picture.sample = replace(samples[row], split="val")
        elif groups.of(row) in held.groups:
            picture.finding.sibling_of_validation, picture.sample = example[groups.of(row)], None
    if not validating:
        return []
    sentences = [f"No masked validation split was found, so {len(validating)} images are held out."]
    if kind == "sparse":
        return [f"No image has a full mask, so the strokes of {len(validating)} are held out to give an estimate."]
    if groups.grounds:
        count, grounds = len(set(map(groups.of, masked))), " and by ".join(groups.grounds)
        sentences.append(
            f"The masked images form {count} groups, by {grounds}. Whole groups are held out: {len(example)}."
        )
    return [
        " ".join([*sentences, held.remark or "data.group_by overrules the grouping." * (not config.group_by)]).strip()
    ]


def _users_groups(pictures: list[_Picture], config: DataConfig) -> list[Sequence[int]]:
    assert config.group_by
    paths = [picture.finding.file for picture in pictures]
    if paths and not any(map(config.group_by.search, paths)):
        raise MasksiftError(
            f"data.group_by: {config.group_by.pattern} matches no path, such as {paths[0]}. Correct it."
        )
    return list(matching(config.group_by, paths))


def _separate_relatives(pictures: list[_Picture], config: DataConfig) -> None:
    """Relatives of a validation image leave the training. If a deployed version has seen one, it leaves the score."""
    validating = [row for row, picture in enumerate(pictures) if picture.is_in("val")]
    if not validating:
        return
    thumbnails, training = [one.finding.thumbnail for one in pictures], sum(one.is_in("train") for one in pictures)
    alike = near_copies(thumbnails, validating, CROWD)
    if len({other for _, other in alike if pictures[other].is_in("train")}) > training / 2:  # a few fixed cameras
        alike = near_copies(thumbnails, validating, _SMALL_CROWD)
    paths = [picture.copies[0][1].image.path for picture in pictures]
    siblings = list(_users_groups(pictures, config) if config.group_by else copies_by_name(paths))
    if len(siblings) == 1 and len(siblings[0]) == len(pictures):
        siblings = []  # one group is all there is
    for row, other in alike:
        if pictures[other].known.trained:
            pictures[row].finding.deployed_saw_it, pictures[row].sample = True, None
    for row, other in alike:
        if pictures[row].is_in("val") and pictures[other].is_in("train"):
            pictures[other].finding.resembles_validation, pictures[other].sample = pictures[row].finding.file, None
    for link in siblings:
        if scored := next((pictures[row] for row in link if pictures[row].is_in("val")), None):
            for picture in (pictures[row] for row in link if pictures[row].is_in("train")):
                picture.finding.sibling_of_validation, picture.sample = scored.finding.file, None


def _withhold(dataset: Dataset, sample: Sample, config: DataConfig) -> Sample:
    if config.withheld_as == "unlabeled":
        return replace(sample, withheld=True, annotated=False, boxes=())
    if config.withheld_as != "boxes":
        strokes = simulated(dataset.true_mask(sample), config.withheld_as, sample.digest)
        return replace(sample, withheld=True, annotated=bool(strokes), boxes=(), strokes=strokes)
    boxes = sample.boxes or boxes_around(dataset.true_mask(sample), dataset.background)
    return replace(sample, withheld=True, boxes=boxes)


def _keep_masked_share(dataset: Dataset, config: DataConfig) -> None:
    """The papers' labelled-share protocol. A smaller share is always a subset of a larger one."""
    masked = sorted(dataset.training("mask"), key=lambda sample: sample.digest[8:])
    demoted = {sample.digest for sample in masked[int(np.ceil(config.masked_share * len(masked))) :]}
    dataset.samples = [_withhold(dataset, s, config) if s.digest in demoted else s for s in dataset.samples]
