"""The files that `predict` wrote into a folder. Until they change they may be replaced, and are no labels."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from threading import Lock

from masksift.storage.artifacts import file_digest, write_atomically

_LEDGER_FILE = ".masksift-predictions"


class Ledger:
    """One digest a line, of a file's name and content."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock, self._digests = folder, Lock(), set[bytes]()
        with suppress(OSError):
            self._digests = set((folder / _LEDGER_FILE).read_bytes().split())

    def __bool__(self) -> bool:
        return bool(self._digests)

    def holds(self, file: Path) -> bool:
        return file.is_file() and _line(file, file_digest(file)) in self._digests

    def write(self, file: Path, content: bytes) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        with self._lock, (self._folder / _LEDGER_FILE).open("ab") as stream:  # first, in case the process is killed
            stream.write(_line(file, hashlib.sha256(content).hexdigest()) + b"\n")
        write_atomically(file, content)


def _line(file: Path, digest: str) -> bytes:
    return hashlib.sha256(os.fsencode(file.name) + digest.encode()).hexdigest()[:32].encode()
