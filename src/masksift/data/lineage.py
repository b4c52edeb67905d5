"""The images that a run's latest network has learned from, those of the runs that it started from included."""

from pathlib import Path

import msgspec

from masksift.data.history import IMAGES_FILE, Known, as_deployed, read_images
from masksift.runtime.errors import MasksiftError
from masksift.storage.artifacts import MANIFEST
from masksift.storage.run_folder import RunFolder


def trained_images(run: Path | None) -> list[Known]:
    if run and not run.is_dir():
        raise MasksiftError(f"train.start_from: {run} is no folder. Give the --out folder of an earlier run.")
    if not run or not ((model := RunFolder(run).stage("train")) / MANIFEST).exists():
        return []
    return read_images(model) if (model / IMAGES_FILE).exists() else training_images(RunFolder(run).stage("ingest"))


def training_images(ingested: Path) -> list[Known]:
    from masksift.data.dataset import Dataset  # which an unchanged `check` has no time to import

    return [
        one
        for one in as_deployed(map(_untrained, read_images(ingested)), Dataset.load(ingested).samples)
        if one.trained
    ]


def _untrained(image: Known) -> Known:
    return msgspec.structs.replace(image, trained=False)
