"""`masksift rollback`."""

import shutil
from pathlib import Path

from masksift.runtime.errors import MasksiftError
from masksift.runtime.progress import say
from masksift.serving.mirror import update_mirror
from masksift.serving.repository import Repository
from masksift.storage.run_folder import RunFolder


def roll_back(root: Path, to: int | None) -> None:
    if not root.exists():
        raise MasksiftError(f"{root}: no such model repository. Give the --out folder of a run that has deployed.")
    repository = Repository(root)
    with repository.lock():
        restored, version = repository.roll_back(to)
        if (report := RunFolder(root.parent).report_of(restored)).exists():
            shutil.copyfile(report, RunFolder(root.parent).report_of(version))
        say(f"Version {restored} is live again, as version {version}.")
        update_mirror(repository)
