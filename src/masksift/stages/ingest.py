"""Ingest: write the checked data set that every later stage reads."""

import hashlib
from collections import Counter
from pathlib import Path

import msgspec

from masksift.config import ChecksConfig, DataConfig
from masksift.data.checks.problems import stop_on_errors, summary
from masksift.data.checks.sources import check_sources
from masksift.data.history import IMAGES_FILE, Known, history_of, stored_images
from masksift.data.lineage import trained_images
from masksift.inference.versions import Versions
from masksift.runtime.errors import MasksiftError
from masksift.runtime.progress import say
from masksift.storage.artifacts import building, is_current, recipe_for
from masksift.storage.migrations import stored
from masksift.storage.run_folder import SETTINGS_FILE

# These hold paths as the user typed them, so they stay out of the artifact's digest.
TABLES_FILE, PROBLEMS_FILE = "_tables.json", "_problems.json"
REVISION = 3
TRAINING_FILE = "training.txt"  # a digest of what training sees, for DVC to depend on


def known_images(repository: Path, last_ingest: Path, start_from: Path | None) -> list[Known]:
    return history_of([*Versions(repository).images(), *trained_images(start_from)], last_ingest)


def ingest(
    repository: Path,
    last_ingest: Path,
    out: Path,
    config: DataConfig,
    checks: ChecksConfig,
    start_from: Path | None = None,
) -> None:
    """The first two and `start_from` are read only to keep each image on its side of the split."""
    result = check_sources(config, checks, known_images(repository, last_ingest, start_from))
    stop_on_errors(result.problems)
    dataset = result.dataset
    if not dataset.training():
        raise MasksiftError("No image is left to train on. Add a source, or lower data.val_share.")
    if config.val and not (dataset.validation or dataset.held_out_strokes):
        raise MasksiftError(
            f"{config.val}: has no masked image that can be scored. Give true masks that no deployed model trained on."
        )
    training = dataset.training_digest()
    files = dataset.files(out) | {
        TRAINING_FILE: training.encode(),
        IMAGES_FILE: stored_images(result.images),
        SETTINGS_FILE: stored(config),
        TABLES_FILE: msgspec.json.encode(result.tables),
        PROBLEMS_FILE: msgspec.json.encode(result.problems),
    }
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    recipe = recipe_for("dataset", REVISION, {}, digests)
    if is_current(out, recipe):
        return
    kinds = Counter(sample.kind for sample in dataset.training())
    counts = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    say(f"Training images: {counts}. Validation images: {len(dataset.validation)}. Classes: {len(dataset.classes)}.")
    say("\n".join([*result.assumptions, summary(result.problems, 5)]).strip())
    with building(out, recipe, dataset.classes, training=training) as staging:
        for name, content in files.items():
            (staging / name).write_bytes(content)
