"""Splits that are given as lists of image names, such as val.txt beside images/."""

import posixpath
import re
from collections import defaultdict

from masksift.data.readers.entries import Entry, Reading
from masksift.data.readers.listing import SUFFIXES, LookupFault, endings, folded, grouped, without_suffix
from masksift.data.readers.split_names import split_of_list
from masksift.data.records import Split

_HELD: tuple[Split, ...] = ("val", "test")  # the first wins
_OWN_FOLDER = re.compile(r"(^|/)(split|list)s?$", re.IGNORECASE)
_FROM_SUFFIX = re.compile(rf"({'|'.join(map(re.escape, SUFFIXES))})([\s,].*)?$")


def apply(reading: Reading) -> None:
    """A list speaks of the images below it. VOC's lists and YOLO's have their own rules."""
    if "YOLO" in reading.formats:
        return
    lists = [file for file in reading.listing.annotation_files(".txt") if split_of_list(file)]
    lists = [file for file in lists if "/imagesets/" not in f"/{file.lower()}"]
    for folder, files in grouped(lists, lambda file: _OWN_FOLDER.sub("", posixpath.dirname(file))).items():
        images, listed = _Images(reading.entries, folder), defaultdict[Split | None, list[Entry]](list)
        for file in files:
            reading.used.add(file)
            with reading.guard(file, "list of image names", skippable=False):
                split, lines = split_of_list(file), reading.listing.lines(file)
                named = [entry for line in lines for entry in images.named(line, split)]
                listed[split] += named
                if split != "train" and named:
                    reading.assume(f"{file} says which images are in the {split} split.")
                elif split != "train" and lines:
                    reading.report("warning", file, "names no image in or below its folder, so it is not used.")
        training = {entry.image for entry in listed["train"]}
        for held in _HELD:
            for entry in listed[held]:
                if entry.split == "train" and entry.image not in training:
                    entry.split = held


class _Images:
    """Those below a folder. A line fits one if either's path is the end of the other's."""

    def __init__(self, entries: list[Entry], folder: str) -> None:
        prefix = posixpath.join(folder, "")
        below = (entry for entry in entries if entry.image.startswith(prefix))
        self._by_path = grouped(below, lambda entry: without_suffix(folded(entry.image.removeprefix(prefix))))
        self._by_ending: dict[str, list[Entry]] = defaultdict(list)
        for path, own in self._by_path.items():
            for ending in endings(path):
                self._by_ending[ending] += own

    def named(self, line: str, split: Split | None) -> list[Entry]:
        """A line may go on with the mask's path. Its image may be missing, since people copy part of a set."""
        text = folded(line).replace("\\", "/").removeprefix("./")
        for name in (_FROM_SUFFIX.sub("", text), re.split(r"[\s,]", text)[0]):
            if found := self._by_ending.get(name) or next(filter(None, map(self._by_path.get, endings(name))), None):
                if len(images := sorted({one.image for one in found})) == 1:
                    return found
                if split in ("train", *(one.split for one in found)):
                    return [one for one in found if one.split == split]
                raise LookupFault(f"{line} could be {images[0]} or {images[1]}. Give its folder.")
        return []
