"""Keep the cache to its size. What was used longest ago goes first, and nothing that a running job has used."""

import math
import os
import re
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from masksift.runtime.errors import MasksiftError
from masksift.storage.cache import NAMESPACES, cache_root, growth

_DEFAULT_GIGABYTES = 20
_LEASES = "leases"


class _Entry(NamedTuple):
    used: float
    size: int
    kind: str
    path: str


@dataclass(frozen=True)
class CacheUsage:
    folder: Path
    limit: int  # in bytes, like the others
    sizes: dict[str, int]  # by the kind of entry
    freed: int = 0

    def __str__(self) -> str:
        lines = [f"{self.folder} holds {_shown(sum(self.sizes.values()))}, and is kept to {_shown(self.limit)}."]
        lines += [f"  {_shown(size):>10}  {NAMESPACES[kind]}" for kind, size in self.sizes.items()]
        return "\n".join(lines + [f"Freed {_shown(self.freed)}."] * bool(self.freed))


def cache(prune: bool = False, keep: float = 0) -> CacheUsage:
    """What the cache holds. `prune` first deletes all but the `keep` gigabytes that were used last."""
    if not 0 <= keep < math.inf:
        raise MasksiftError(f"keep must be a number of gigabytes, and cannot be {keep}.")
    freed, sizes = _prune(round(keep * 1e9)) if prune else 0, Counter[str]()
    for entry in _entries():
        sizes[entry.kind] += entry.size
    return CacheUsage(cache_root(), _limit(), dict(sizes.most_common()), freed)


@contextmanager
def cache_in_use() -> Iterator[None]:
    """While the lease is held, every entry that is newer than it stays. The job ends by pruning the others."""
    limit, lease = _limit(), cache_root() / _LEASES / uuid.uuid4().hex
    try:
        with FileLock(lease.with_suffix(".lock")):
            lease.touch()  # trying a lock may change its time, so this file keeps it
            yield
            if growth.is_set():
                growth.clear()
                _prune(limit)
    finally:
        _end(lease)


def _limit() -> int:
    text = os.environ.get("MASKSIFT_CACHE_GB") or str(_DEFAULT_GIGABYTES)
    if not re.fullmatch(r"\d+(\.\d+)?", text.strip()):
        raise MasksiftError(f"MASKSIFT_CACHE_GB cannot be {text!r}. Give a number of gigabytes, such as 50.")
    return round(float(text) * 1e9)


def _prune(keep: int) -> int:
    entries, since, freed = sorted(_entries()), _oldest_lease(), 0
    excess = sum(entry.size for entry in entries) - keep
    for entry in entries:
        if freed >= excess or entry.used >= since:
            break
        with suppress(OSError):
            Path(entry.path).unlink()
            freed += entry.size
    return freed


def _entries() -> Iterator[_Entry]:
    """Only where masksift writes, since the folder may hold other things too."""
    root = cache_root()
    for kind in NAMESPACES:
        for folder in (root / kind).glob("[0-9a-f]" * 16):
            with suppress(OSError), os.scandir(folder) as files:
                for file in files:
                    with suppress(OSError):  # another process may prune too
                        yield _Entry(file.stat().st_mtime, file.stat().st_size, kind, file.path)


def _oldest_lease() -> float:
    starts = [math.inf]
    for lease in (cache_root() / _LEASES).glob("[0-9a-f]" * 32):
        try:
            with FileLock(lease.with_suffix(".lock"), blocking=False):
                _end(lease)  # its job was killed
        except Timeout:
            with suppress(OSError):
                starts.append(lease.stat().st_mtime)
    return min(starts)


def _end(lease: Path) -> None:
    for file in (lease, lease.with_suffix(".lock")):
        file.unlink(missing_ok=True)


def _shown(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
