"""Artifacts on the pipeline's volume, which every pod finds."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from filelock import FileLock

from masksift.artifacts import MANIFEST, read_manifest, staged_folder
from masksift.data.dataset import Dataset
from masksift.errors import MasksiftError
from masksift.pipeline import publish_results
from masksift.run_folder import RunFolder, Stage


def publish_run(artifacts: Mapping[Stage, Path], volume: Path) -> None:
    """Make the volume the folder of this run, for `review` and `predict`. Of runs that overlap, the last one stays."""
    folder = RunFolder(volume)
    with FileLock(volume / ".publishing"):
        for stage, artifact in artifacts.items():
            copy_artifact(artifact, folder.stage(stage))
        publish_results(artifacts["gate"], folder)


def copy_artifact(artifact: Path, to: Path) -> None:
    if to.exists() and any(to.iterdir()) and not (to / MANIFEST).exists():
        raise MasksiftError(f"{to}: holds files that masksift did not write. Move them.")
    with staged_folder(to) as draft:
        shutil.copytree(artifact, draft, dirs_exist_ok=True)
        if read_manifest(artifact).recipe.kind == "dataset":  # its way to the sources is relative
            for name, content in Dataset.load(artifact).files(to).items():
                (draft / name).write_bytes(content)
