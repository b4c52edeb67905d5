"""`masksift rollback`."""

from pathlib import Path

from masksift.runtime.errors import MasksiftError
from masksift.runtime.progress import say
from masksift.serving.mirror import update_mirror
from masksift.serving.repository import Repository


def roll_back(root: Path, to: int | None) -> None:
    if not root.exists():
        raise MasksiftError(f"{root}: no such model repository. Give the --out folder of a run that has deployed.")
    repository = Repository(root)
    with repository.lock():
        restored, version = repository.roll_back(to)
        say(f"Version {restored} is live again, as version {version}.")
        update_mirror(repository)
