"""Results that are dear to compute and safe to delete, shared by all of a user's runs."""

import os
import tempfile
import threading
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from platformdirs import user_cache_path

from masksift.runtime.progress import say
from masksift.storage.artifacts import digest_of, file_digest, write_atomically

Value = TypeVar("Value")

# Those that are pruned. The Triton server is not, as it may be running.
NAMESPACES = {
    "features": "trunk features",
    **{labeler: f"cut-outs by {labeler}" for labeler in ("sam", "sam-head", "grabcut", "bap")},
    "teachers": "baselines and teachers",
    "students": "compact models",
    "pieces": "pieces of scenes",
    "inspections": "facts about files",
    "checks": "results of checks",
    "fingerprints": "fingerprints of data sets",
    "scores": "scores",
}
_SEAL_BYTES = 4

growth = threading.Event()  # set once this process has added an entry


def cache_root() -> Path:
    root = Path(os.environ.get("MASKSIFT_CACHE") or user_cache_path("masksift")).absolute()
    with suppress(OSError):
        root.mkdir(mode=0o700, parents=True, exist_ok=True)  # entries derive from the user's images
        tempfile.TemporaryFile(dir=root).close()
        return root
    return Path(_stand_in(root).name)


@cache
def _stand_in(root: Path) -> "tempfile.TemporaryDirectory[str]":
    say(f"warning: the cache {root} cannot be written, so nothing is kept for later. Set MASKSIFT_CACHE to a folder.")
    return tempfile.TemporaryDirectory(prefix="masksift-")


def cache_folder(namespace: str, settings: Any) -> Path:
    """The folder for entries made with `settings`. Name each entry by a digest of what it was made from."""
    return cache_root() / namespace / digest_of(settings)[:16]


def write_sealed(entry: Path, content: bytes) -> None:
    write_atomically(entry, content + zlib.crc32(content).to_bytes(_SEAL_BYTES))
    growth.set()


def read_sealed(entry: Path, verify: bool = True) -> bytes | None:
    """None if the entry is missing or damaged."""
    try:
        with entry.open("rb") as stream:
            content, seal = stream.read(max(os.fstat(stream.fileno()).st_size - _SEAL_BYTES, 0)), stream.read()
    except OSError:
        return None
    if verify:
        with suppress(OSError):
            os.utime(entry)  # pruning goes by this time
    return content if content and (not verify or zlib.crc32(content).to_bytes(_SEAL_BYTES) == seal) else None


def read_cached(entry: Path, kind: type[Value]) -> Value | None:
    try:
        return msgspec.json.decode(read_sealed(entry) or b"", type=kind)
    except ValueError:
        return None


def write_cached(entry: Path, value: Any) -> None:
    """A result that cannot be kept is only made again."""
    with suppress(OSError):
        write_sealed(entry, msgspec.json.encode(value))


def weights_identity(name_or_folder: str) -> str:
    """A hub name stands for its weights. A local folder's can change under the same name, so they are hashed."""
    folder = Path(name_or_folder)
    if not folder.is_dir():
        return name_or_folder
    return digest_of([file_digest(file) for file in sorted(folder.iterdir()) if file.is_file()])
