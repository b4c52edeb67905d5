"""The masked images of some sources on which models can be scored, since none of them has seen any."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from masksift.config import DataConfig
from masksift.data.checks.problems import stop_on_errors
from masksift.data.checks.rules import SOURCE_RULES
from masksift.data.checks.suite import run_suite
from masksift.data.checks.tables import source_tables
from masksift.data.copies import copies_of, merged
from masksift.data.dataset import Dataset
from masksift.data.history import Known, recognised
from masksift.data.readers.listing import Listing
from masksift.data.readers.survey import survey_sources
from masksift.data.splits import known_forms
from masksift.runtime.choices import SplitChoice
from masksift.runtime.errors import MasksiftError


class UnseenImages(NamedTuple):
    dataset: Dataset  # with only those samples
    notes: list[str]


def unseen_images(config: DataConfig, split: SplitChoice, trained: Sequence[Known]) -> UnseenImages:
    """`auto` is the sources' own test split if that has masks, and otherwise all images."""
    survey = survey_sources([Listing(path) for path in config.sources], config)
    faults = survey.problems + run_suite(source_tables(survey.dataset, survey.findings), SOURCE_RULES)[0]
    stop_on_errors(survey.ambiguities + faults * (not config.skip_bad_files))
    copies, sources = copies_of(survey.findings), ", ".join(map(str, config.sources))
    seen = {one.pixels for one in recognised(known_forms(copies), trained) if one.trained}
    every = [merged(group) for group in copies]
    masked = [one for one in every if one.kind == "mask" and not one.draft]
    # Beside masks, an image that was labelled as empty is one too.
    with_masks = {one.image.source for one in masked}
    masked += [
        one for one in every if one.kind == "empty" and one.image.source in with_masks and not (one.listed or one.draft)
    ]
    if split == "auto":
        split = "test" if any(one.split == "test" for one in masked) else "all"
    if not (chosen := [one for one in masked if split in ("all", one.split)]):
        where = "" if split == "all" else f" in the {split} split"
        raise MasksiftError(f"{sources}: no image{where} has a full mask, so nothing can be scored. Name other data.")
    if not (unseen := [one for one in chosen if one.digest not in seen]):
        raise MasksiftError(
            f"{sources}: the model was trained on all {len(chosen)} masked images, so their score would be false. "
            "Name images that it has not seen."
        )
    notes = [f"Only the {split} split is scored."] * (split != "all")
    if left_out := len(chosen) - len(unseen):
        notes.append(f"{left_out} masked images are left out, since they or their copies were trained on.")
    if weak := sum(split in ("all", one.split) for one in every) - len(chosen):
        notes.append(f"{weak} images without a full mask are left out.")
    return UnseenImages(replace(survey.dataset, samples=unseen), notes)
