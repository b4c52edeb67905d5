"""Ingest: write the checked data set that every later stage reads."""

import hashlib
from collections import Counter
from pathlib import Path

import msgspec

from masksift.artifacts import building, is_current, recipe_for
from masksift.config import ChecksConfig, DataConfig
from masksift.errors import MasksiftError
from masksift.progress import say
from masksift.serving.repository import Repository
from masksift.stages.check import check_sources
from masksift.validation.problems import stop_on_errors, summary

# These hold paths as the user typed them, so they stay out of the artifact's digest.
TABLES_FILE, PROBLEMS_FILE = "_tables.json", "_problems.json"


def ingest(repository: Path, out: Path, config: DataConfig, checks: ChecksConfig) -> None:
    """`repository` is read only to keep images that a deployed model has seen out of validation."""
    result = check_sources(config, checks, Repository(repository).trained_on())
    stop_on_errors(result.problems)
    dataset = result.dataset
    if not dataset.training():
        raise MasksiftError("No image is left to train on. Add a source, or lower data.val_share.")
    if config.val and not dataset.validation:
        raise MasksiftError(
            f"{config.val}: has no masked image that can be scored. Give true masks that no deployed model trained on."
        )
    files = dataset.files(out) | {
        TABLES_FILE: msgspec.json.encode(result.tables),
        PROBLEMS_FILE: msgspec.json.encode(result.problems),
    }
    recipe = recipe_for("dataset", {}, {name: hashlib.sha256(content).hexdigest() for name, content in files.items()})
    if is_current(out, recipe):
        return
    kinds = Counter(sample.kind for sample in dataset.training())
    counts = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    say(f"Training images: {counts}. Validation images: {len(dataset.validation)}. Classes: {len(dataset.classes)}.")
    say("\n".join([*result.assumptions, summary(result.problems, 5)]).strip())
    with building(out, recipe, dataset.classes) as draft:
        for name, content in files.items():
            (draft / name).write_bytes(content)
