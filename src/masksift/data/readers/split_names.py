"""Which split a folder or an annotation file stands for, going by its name."""

import posixpath
import re
from functools import cache

from masksift.data.records import Split

_WORDS: dict[str, Split] = {
    "train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val",
    "test": "test", "testing": "test",
}  # fmt: skip
_SPLIT = "|".join(_WORDS)
_ROLE = "images?|imgs?|masks?|labels?"
# Whole names only: a folder called test_tubes is no split.
_FOLDER = re.compile(
    rf"(?:(?:{_ROLE})[-_ ])?({_SPLIT})(?:\d{{4}})?(?:[-_ ]?(?:{_ROLE}|set|data(?:set)?|split))?|isic.*?_({_SPLIT})_.*"
)
_LIST = re.compile(rf"({_SPLIT})(?:[-_ ]?(?:list|ids|files|split|set))?\.txt")


@cache
def split_of_folder(folder: str) -> Split | None:
    for part in reversed(folder.lower().split("/")):
        if match := _FOLDER.fullmatch(part):
            return _WORDS[match[1] or match[2]]
    return None


def split_of(image: str) -> Split:
    return split_of_folder(posixpath.dirname(image)) or "train"


@cache
def split_of_annotations(file: str) -> Split | None:
    """For files such as instances_val2017.json and val/labels.json."""
    folder, name = posixpath.split(file)
    by_name = (_WORDS[word] for word in re.findall("[a-z]+", name.lower()) if word in _WORDS)
    return split_of_folder(folder) or next(by_name, None)


def split_of_list(file: str) -> Split | None:
    """For files such as val.txt and test_list.txt."""
    return _WORDS[match[1]] if (match := _LIST.fullmatch(posixpath.basename(file).lower())) else None
