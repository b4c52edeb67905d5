"""Artifacts: the folders through which stages meet. Each is complete or absent, and says what made it."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from masksift.runtime.errors import MasksiftError
from masksift.storage.migrations import NewerFormatError, read_stored, stored

MANIFEST = "manifest.json"

Kind = Literal["dataset", "pseudo_labels", "validation", "model", "export", "gate", "deployment"]


class Recipe(BaseModel):
    """Everything that decides an artifact's content. A stage whose recipe is unchanged is skipped."""

    kind: Kind
    revision: int  # of the stage. It is raised when the same inputs and settings give another result
    inputs: dict[str, str]
    config: dict[str, Any]


class Manifest(BaseModel):
    recipe: Recipe
    code_version: str  # for the record only
    classes: list[str]
    digest: str
    parts: dict[str, str] = {}  # digests of those parts that a later stage may depend on alone
    files: dict[str, int]


def digest_of(value: Any) -> str:
    """A digest of anything that has a JSON form, dataclasses and pydantic models included."""
    return hashlib.sha256(json.dumps(value, default=to_jsonable_python, sort_keys=True).encode()).hexdigest()


def file_digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@cache
def code_version() -> str:
    """Changes with any edit of the source, so it keys only results that are quick to make again."""
    package = Path(__file__).parents[1]
    return digest_of([file_digest(file) for file in sorted(package.rglob("*.py"))])[:16]


def recipe_for(kind: Kind, revision: int, inputs: dict[str, Path], config: dict[str, Any]) -> Recipe:
    """An input that is named like a part of its artifact stands for that part alone."""
    manifests = current_manifests(inputs.values())
    digests = {name: manifests[folder].parts.get(name, manifests[folder].digest) for name, folder in inputs.items()}
    return Recipe(kind=kind, revision=revision, inputs=digests, config=to_jsonable_python(config))


def current_manifests(folders: Iterable[Path]) -> dict[Path, Manifest]:
    """Refuses artifacts that were not made from each other."""
    manifests = {folder: read_manifest(folder) for folder in folders}
    digests: dict[str, str] = {}
    for manifest in manifests.values():
        digests |= {str(manifest.recipe.kind): manifest.digest} | manifest.parts
    for folder, manifest in manifests.items():
        if any(digests.get(earlier, digest) != digest for earlier, digest in manifest.recipe.inputs.items()):
            raise MasksiftError(f"{folder}: is older than the stages before it. Run that stage again.")
    return manifests


def read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST).exists():
        raise MasksiftError(f"{folder}: not a finished stage. Run that stage first.")
    return read_stored(folder / MANIFEST, Manifest, "Run that stage again.")


def require_undamaged(*folders: Path) -> None:
    for folder in folders:
        manifest = read_manifest(folder)
        if not _is_complete(folder, manifest) or _content_digest(folder, manifest.files) != manifest.digest:
            raise MasksiftError(f"{folder}: has changed since its stage wrote it. Delete that folder, and run again.")


def _is_complete(folder: Path, manifest: Manifest) -> bool:
    try:
        return all((folder / name).stat().st_size == size for name, size in manifest.files.items())
    except OSError:
        return False


def _content_digest(folder: Path, names: Iterable[str]) -> str:
    return digest_of({name: file_digest(folder / name) for name in names if not name.startswith("_")})


def is_current(folder: Path, recipe: Recipe) -> bool:
    try:
        manifest = read_manifest(folder)
    except NewerFormatError:
        raise
    except MasksiftError:
        return False
    return manifest.recipe == recipe and _is_complete(folder, manifest)


@contextmanager
def building(folder: Path, recipe: Recipe, classes: list[str], **parts: str) -> Iterator[Path]:
    """Yield an empty folder to fill. On success it gets its manifest and replaces `folder`.

    Files whose names start with `_` stay out of the digest, so a change to them reruns no later stage.
    """
    if folder.exists() and any(folder.iterdir()) and not (folder / MANIFEST).exists():
        raise MasksiftError(f"{folder}: holds files that masksift did not write. Move them, or choose another folder.")
    with staged_folder(folder) as staging:
        yield staging
        files = {file.relative_to(staging).as_posix(): file for file in sorted(staging.rglob("*")) if file.is_file()}
        manifest = Manifest(
            recipe=recipe,
            classes=classes,
            code_version=code_version(),
            digest=_content_digest(staging, files),
            parts=parts,
            files={name: file.stat().st_size for name, file in files.items()},
        )
        (staging / MANIFEST).write_bytes(stored(manifest))


def replace_note(folder: Path, name: str, content: bytes) -> None:
    """Change one of an artifact's files that stay out of its digest."""
    assert name.startswith("_")
    manifest = read_manifest(folder)
    manifest.files[name] = (folder / name).write_bytes(content)
    (folder / MANIFEST).write_bytes(stored(manifest))


@contextmanager
def staged_folder(folder: Path) -> Iterator[Path]:
    """Fill a hidden sibling, then rename it to `folder`, so that no reader sees half of it."""
    staging, replaced = (folder.with_name(f".{folder.name}.{state}") for state in ("partial", "replaced"))
    for leftover in (staging, replaced):
        shutil.rmtree(leftover, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        yield staging
        if folder.exists():
            folder.rename(replaced)
        staging.rename(folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    shutil.rmtree(replaced, ignore_errors=True)


def write_atomically(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    staging = file.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        staging.write_bytes(content)
        staging.replace(file)
    finally:
        staging.unlink(missing_ok=True)


def relative_path(target: Path, start: Path) -> str:
    return Path(os.path.relpath(target.resolve(), start.resolve())).as_posix()
