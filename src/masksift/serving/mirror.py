"""A copy of the model repository's newest versions on S3, for a Triton that mounts no volume."""

import time
import uuid
from contextlib import suppress
from typing import Any

from masksift.runtime.errors import MasksiftError, first_line
from masksift.serving.repository import Repository
from masksift.storage.artifacts import write_atomically

_OWNER_FILE, _URL_FILE = ".owner", ".mirror"
_MODELS = ("segnet", "segment")
_KEPT_VERSIONS = 2  # Triton downloads all that are there whenever one is added


def set_mirror(repository: Repository, url: str | None) -> None:
    """Call with the lock held. The address is kept in the repository, so that a rollback reaches S3 too."""
    if url:
        _synchronise(repository, url, copy=False)
        write_atomically(repository.root / _URL_FILE, url.encode())
    else:
        (repository.root / _URL_FILE).unlink(missing_ok=True)


def update_mirror(repository: Repository) -> None:
    """Call with the lock held."""
    if (file := repository.root / _URL_FILE).exists():
        _synchronise(repository, file.read_text("utf-8"), copy=True)


def _synchronise(repository: Repository, url: str, copy: bool) -> None:
    try:
        import botocore.exceptions
        import s3fs
    except ImportError as error:
        raise MasksiftError("deploy.s3 needs s3fs. Install masksift with its dvc or kubeflow extra.") from error
    try:
        s3, root = s3fs.S3FileSystem(use_listings_cache=False), url.removeprefix("s3://").rstrip("/")
        _claim(s3, root, repository)
        if copy:
            _copy(s3, root, repository)
    except (OSError, botocore.exceptions.BotoCoreError) as error:
        raise MasksiftError(
            f"{url}: cannot be written ({first_line(error)}). Check the bucket and the AWS_ variables, and run again."
        ) from error


def _claim(s3: Any, root: str, repository: Repository) -> None:
    """Only one repository may write there: its lock and its gate know nothing of another's versions."""
    if not (owner := repository.root / _OWNER_FILE).exists():
        write_atomically(owner, uuid.uuid4().hex.encode())
    marker = f"{root}/{_OWNER_FILE}"
    if not s3.find(root):
        with suppress(FileExistsError):
            s3.pipe_file(marker, owner.read_bytes(), mode="create")
    if _differs(s3, marker, owner.read_bytes()):
        raise MasksiftError(f"s3://{root}: holds files that this run did not put there. Set deploy.s3 to a new prefix.")


def _copy(s3: Any, root: str, repository: Repository) -> None:
    there, versions = set(s3.find(root)), repository.versions()
    repository.card(versions[-1]).require_file(repository.model_file(versions[-1]))  # Triton cannot check it from S3
    for model in _MODELS:
        folder = repository.root / model
        for file in (file for number in versions[-_KEPT_VERSIONS:] for file in sorted(folder.glob(f"{number}/**/*.*"))):
            if (key := f"{root}/{file.relative_to(repository.root).as_posix()}") not in there:
                s3.put_file(str(file), key)
        if _differs(s3, key := f"{root}/{model}/config.pbtxt", config := (folder / "config.pbtxt").read_bytes()):
            s3.pipe_file(key, config)
    outdated = tuple(f"{root}/{model}/{number}/" for number in versions[:-_KEPT_VERSIONS] for model in _MODELS)
    for key in there:
        if key.startswith(outdated):
            s3.rm_file(key)
    # S3 has no rename, and times objects to the second. A Triton that failed on half a version must see a later change.
    live = str(versions[-1]).encode()
    for model in _MODELS:
        if _differs(s3, key := f"{root}/{model}/complete", live):
            time.sleep(1)
            s3.pipe_file(key, live)


def _differs(s3: Any, key: str, content: bytes) -> bool:
    return not s3.exists(key) or s3.cat_file(key) != content
