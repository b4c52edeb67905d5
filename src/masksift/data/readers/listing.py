"""The files of one source, and how annotation files refer to them."""

import codecs
import os
import posixpath
import re
import time
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from xml.etree.ElementTree import Element

import msgspec
from defusedxml import ElementTree

from masksift.data.readers.source_file import source_file_of
from masksift.data.readers.split_names import split_of, split_of_annotations, split_of_folder
from masksift.data.records import Split
from masksift.runtime.errors import MasksiftError

SUFFIXES = frozenset(".jpg .jpeg .jfif .png .tif .tiff .bmp .webp .gif .pgm .ppm".split())  # noqa: SIM905
MAX_ANNOTATION_BYTES = 2 * 1024**3

_SETTLED_NANOSECONDS = 2 * 10**9  # coarse file systems may not stamp a second edit within this time
_LITTER = re.compile(r"\..*|__macosx|thumbs\.db|desktop\.ini|@eadir|\$recycle\.bin", re.IGNORECASE)
_UNDECODABLE = re.compile("[\\udc80-\\udcff]")


Item = TypeVar("Item")


class LookupFault(Exception):
    """A file that cannot be used. The message gives the cause and the fix."""


def folded(name: str) -> str:
    """Names compare alike whatever their case, and however the file system stores accents."""
    return unicodedata.normalize("NFC", name).lower()


def without_suffix(path: str) -> str:
    return posixpath.splitext(path)[0]


def endings(path: str) -> list[str]:
    """The path without its first folder, without its first two, and so on. The whole path comes first."""
    parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    return ["/".join(parts[start:]) for start in range(len(parts))]


def grouped(files: Iterable[Item], key: Callable[[Item], str]) -> dict[str, list[Item]]:
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return groups


class Listing:
    """Paths are POSIX strings relative to `root`. A source that is one annotation file offers only that file."""

    def __init__(self, source: Path) -> None:
        if not source.exists():
            raise MasksiftError(f"{source}: no such folder or file. Check the path.")
        self.root, self.only_file, self.source_file = source, "", source_file_of(source)
        self.labels = self.source_file.labels if self.source_file else ""
        if self.source_file and not self.source_file.images:
            self.source_file = None
        if self.source_file:
            self.root = self.source_file.root
        elif source.is_file() and source.suffix.lower() in (".yaml", ".yml"):  # YOLO's data.yaml stands for its folder
            self.root = source.parent
        elif source.is_file():
            self.root = source.parent
            if self.root.resolve().name.lower() == "annotations":
                self.root = Path(os.path.normpath(self.root / ".."))
            self.only_file = Path(os.path.relpath(source, self.root)).as_posix()
        self.files = sorted(self._walk())
        self.images = [file for file in self.files if posixpath.splitext(file)[1].lower() in SUFFIXES]
        self._prefix = "" if self.root == Path() else os.fspath(self.root) + os.sep

    def shown(self, file: str) -> str:
        return self._prefix + file if file else os.fspath(self.root)

    def annotation_files(self, *suffixes: str) -> list[str]:
        return [
            file for file in ([self.only_file] if self.only_file else self.files) if file.lower().endswith(suffixes)
        ]

    def nearest(self, file: str, *names: str) -> str:
        """The first of `names` in the folder of `file` or the closest one above it, or an empty string."""
        while file:
            file = posixpath.dirname(file)
            if found := self.first_in(file, *names):
                return found
        return ""

    def first_in(self, folder: str, *names: str) -> str:
        return next(filter(None, (self.by_folded_path.get(folded(posixpath.join(folder, n))) for n in names)), "")

    def locate(self, path: str, folder: str) -> str:
        """The folded path under `folder` that ends as `path` does, which may have been written on another machine."""
        places = (posixpath.join(folded(folder), ending) for ending in endings(folded(path)))
        return next((one for one in places if one in self.by_folded_path or one in self._folded_folders), "")

    def image_beside(self, file: str) -> str:
        """The one image in the folder of `file` that has its stem, or an empty string."""
        found = self._by_path_stem.get(folded(without_suffix(file)), [])
        return found[0] if len(found) == 1 else ""

    def read(self, file: str) -> bytes:
        if (self.root / file).stat().st_size > MAX_ANNOTATION_BYTES:
            raise LookupFault("larger than the limit of 2 GiB for an annotation file. Split it into several files.")
        return (self.root / file).read_bytes()

    def lines(self, file: str) -> list[str]:
        return [line.strip() for line in self.read(file).decode("utf-8-sig").splitlines() if line.strip()]

    def json(self, file: str, kind: Any) -> Any:
        return msgspec.json.decode(self.read(file).removeprefix(codecs.BOM_UTF8), type=kind)

    def xml(self, file: str) -> Element:
        return ElementTree.fromstring(self.read(file).lstrip())

    def find_image(self, name: str, near: str) -> str:
        """The image that the annotation file `near` calls `name`, with or without a folder."""
        wanted = name.replace("\\", "/")
        return self._closest(self.namesakes(wanted), wanted, near, split_of_annotations(near))

    def namesakes(self, name: str) -> list[str]:
        return self._by_name.get(folded(posixpath.basename(name)), [])

    def find_by_stem(self, stem: str, near: str, exclude: set[str]) -> str:
        """The same for formats that name the label file after the image."""
        candidates = [file for file in self._by_stem.get(folded(posixpath.basename(stem)), []) if file not in exclude]
        return self._closest(candidates, stem, near, split_of_folder(posixpath.dirname(near)))

    @cached_property
    def stamps(self) -> dict[str, str]:
        """For each file, a text that changes whenever it does, or an empty one if that cannot be promised.

        Unlike the modification time, ctime cannot be set back.
        """
        settled_before, stamps = time.time_ns() - _SETTLED_NANOSECONDS, dict.fromkeys(self.files, "")
        for file in self.files:
            with suppress(OSError):
                status = os.stat(self._prefix + file)  # noqa: PTH116 - pathlib would triple the time
                if status.st_ctime_ns < settled_before:
                    stamps[file] = f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{file}"
        return stamps

    def stamp(self, file: str) -> str:
        """A stack's page has the stamp of the stack."""
        if (own := self.stamps.get(file)) is not None:
            return own
        return self.stamps[posixpath.dirname(file)] and self.stamps[posixpath.dirname(file)] + file

    @cached_property
    def by_folded_path(self) -> dict[str, str]:
        return {folded(file): file for file in self.files}

    @cached_property
    def _folded_folders(self) -> set[str]:
        leaves = {posixpath.dirname(file) for file in self.by_folded_path}
        return {
            "/".join(parts[:end]) for leaf in leaves for parts in [leaf.split("/")] for end in range(1, len(parts) + 1)
        }

    @cached_property
    def _image_set(self) -> set[str]:
        return set(self.images)

    @cached_property
    def _image_folders(self) -> tuple[set[str], set[Split | None]]:
        """The names and splits of the folders that hold images."""
        folders = {posixpath.dirname(file) for file in self.images}
        return {folded(posixpath.basename(folder)) for folder in folders}, set(map(split_of_folder, folders))

    @cached_property
    def _by_path_stem(self) -> dict[str, list[str]]:
        return grouped(self.images, lambda file: folded(without_suffix(file)))

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        return grouped(self.images, lambda file: folded(posixpath.basename(file)))

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        return grouped(self.images, lambda file: folded(without_suffix(posixpath.basename(file))))

    def _closest(self, candidates: list[str], wanted: str, near: str, split: Split | None) -> str:
        if len(candidates) > 1:  # video frames share names across many folders; a whole path spares ranking them all
            home = posixpath.dirname(near)
            for folder in (home, posixpath.join(home, "images"), posixpath.join(posixpath.dirname(home), "images")):
                if (exact := posixpath.join(folder, wanted)) in self._image_set and split_of(exact) == (
                    split or "train"
                ):
                    return exact
        wanted_folders = folded(wanted).split("/")[-2::-1]
        candidates = [file for file in candidates if not self._is_namesake(file, wanted_folders, split)]
        if not candidates:
            raise LookupFault(f"its image {wanted} is not in {self.root}. Add the image, or remove its labels.")
        if len(candidates) == 1:
            return candidates[0]

        def closeness(file: str) -> tuple[int, int, bool, bool, int]:
            folders = folded(file).split("/")[:-1]
            return (
                _shared_start(folders[::-1], wanted_folders),
                _shared_start(folders, folded(near).split("/")),
                split_of(file) == (split or "train"),
                posixpath.basename(wanted) in file,  # in the same letter case
                -len(folders),
            )

        best, second = sorted(candidates, key=closeness, reverse=True)[:2]
        if closeness(best) == closeness(second):
            raise LookupFault(f"its image {wanted} could be {best} or {second}. Give its folder, or rename one.")
        return best

    def _is_namesake(self, file: str, wanted_folders: list[str], split: Split | None) -> bool:
        """Whether the folder or split that an annotation names is here, and `file` lies in another."""
        names, splits = self._image_folders
        if wanted_folders and wanted_folders[0] in names:
            return wanted_folders[0] not in folded(file).split("/")
        return split is not None and split in splits and split_of_folder(posixpath.dirname(file)) not in (split, None)

    def _walk(self) -> Iterator[str]:
        def refuse(error: OSError) -> None:
            if not self.only_file:  # around a single file, most folders are nothing to do with it
                raise MasksiftError(f"{error.filename}: cannot be listed ({error.strerror}). Check its permissions.")

        visited = set()  # links may lead in circles
        for folder, subfolders, names in os.walk(self.root, onerror=refuse, followlinks=True):
            if (real := os.path.realpath(folder)) in visited:
                subfolders.clear()
                continue
            visited.add(real)
            subfolders[:] = sorted(name for name in subfolders if not _LITTER.fullmatch(name))
            prefix = f"{Path(folder).relative_to(self.root).as_posix()}/".removeprefix("./")
            for file in (prefix + name for name in names if not _LITTER.fullmatch(name)):
                if not _UNDECODABLE.search(file):
                    yield file
                elif not self.only_file:
                    raise MasksiftError(f"{self.root}: the name {file!a} is not valid UTF-8. Rename the file.")


def _shared_start(first: list[str], second: list[str]) -> int:
    pairs = list(zip(first, second, strict=False))
    return next((i for i, (a, b) in enumerate(pairs) if a != b), len(pairs))
