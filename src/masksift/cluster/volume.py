"""Artifacts on the pipeline's volume, which every pod finds."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from filelock import FileLock

from masksift.data.dataset import ROOTS_FILE, Dataset
from masksift.pipeline import publish_results
from masksift.runtime.errors import MasksiftError
from masksift.storage.artifacts import MANIFEST, is_current, read_manifest, replace_note, staged_folder
from masksift.storage.run_folder import RunFolder, Stage

_LOCK = ".publishing"


def publish_run(artifacts: Mapping[Stage, Path], volume: Path) -> None:
    """Make the volume the folder of this run, for `review` and `predict`. Of runs that overlap, the last one stays."""
    folder = RunFolder(volume)
    with FileLock(volume / _LOCK):
        for stage, artifact in artifacts.items():
            copy_artifact(artifact, folder.stage(stage))
        publish_results(artifacts["gate"], folder)


def take_published(stage: Stage, volume: Path, out: Path) -> None:
    """Start from the latest run's artifact. The stage then skips what it would also skip outside Kubeflow."""
    with FileLock(volume / _LOCK):
        if ((published := RunFolder(volume).stage(stage)) / MANIFEST).exists():
            copy_artifact(published, out)


def copy_artifact(artifact: Path, to: Path) -> None:
    if to.exists() and any(to.iterdir()) and not (to / MANIFEST).exists():
        raise MasksiftError(f"{to}: holds files that masksift did not write. Move them.")
    is_dataset = (manifest := read_manifest(artifact)).recipe.kind == "dataset"
    # A data set's notes may differ where its manifest does not.
    if not is_dataset and is_current(to, manifest.recipe) and read_manifest(to) == manifest:
        return
    with staged_folder(to) as staging:
        shutil.copytree(artifact, staging, dirs_exist_ok=True)
        if is_dataset:  # its way to the sources is relative
            replace_note(staging, ROOTS_FILE, Dataset.load(artifact).files(to)[ROOTS_FILE])
