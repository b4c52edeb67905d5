"""A source file, which says outright where the images and masks are and what the masks' values mean."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from masksift.runtime.errors import MasksiftError
from masksift.runtime.yaml_text import UniqueKeyLoader

SOURCE_FILE = "source.yaml"

_KEYS = ("images", "masks", "classes", "labels")
_LABELS = {"": "", "masks": "masks"} | dict.fromkeys(("scribbles", "points", "strokes", "sparse"), "scribbles")
_MOST_BYTES = 2**20
# YAML would read {id}.png as a mapping, *.png as an alias and #ff0000 as a comment.
_BARE_PATH = re.compile(
    r"""^([ \t]*(?:images|masks)[ \t]*:)[ \t]*([^\s"'#].*?)(?:[ \t]+#.*)?[ \t]*$""", re.MULTILINE | re.IGNORECASE
)
_BARE_KEY = re.compile(r"(^[ \t]*|[{,][ \t]*)(#[0-9a-f]{6}|\*)(?=[ \t]*:)", re.MULTILINE | re.IGNORECASE)
_TIGHT_COLON = re.compile(r"""((?:^[ \t]*|[{,][ \t]*)(?:\d+|"(?:\*|#\w+)")):(?=\S)""", re.MULTILINE)
_TYPOGRAPHY = str.maketrans({"\u201c": '"', "\u201d": '"', "\xa0": " ", "\t": "  "})


class _TextLoader(UniqueKeyLoader):
    """Every value stays text, so that a class may be called `no` or `010`."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012 - PyYAML's own attribute


@dataclass(frozen=True)
class SourceFile:
    path: Path
    root: Path  # the folder that holds all that it names
    images: str  # patterns, from there. Without one, the folder is read like any other
    masks: str
    classes: dict[str, str]
    labels: str = ""  # whether what was painted is `masks` or `scribbles`, if it says


def source_file_of(source: Path) -> SourceFile | None:
    if source.is_dir():
        named = [file for file in source.glob("[sS]*.[yY]*[lL]") if file.name.lower() in (SOURCE_FILE, "source.yml")]
        return _read(named[0]) if named else None
    if source.suffix.lower() not in (".yaml", ".yml"):
        return None
    with source.open("rb") as stream:
        is_yolo = re.search(rb"(?m)^\W*names\W*:", stream.read(_MOST_BYTES))
    return None if is_yolo else _read(source)


def source_text(images: str, masks: str, classes: Mapping[str, str]) -> str:
    entries = ", ".join(
        f"{key if key.isdecimal() else json.dumps(key)}: {json.dumps(name, ensure_ascii=False)}"
        for key, name in classes.items()
    )
    lines = {
        "images": json.dumps(images, ensure_ascii=False),
        "masks": masks and json.dumps(masks, ensure_ascii=False),
        "classes": entries and f"{{{entries}}}",
    }
    return "\n".join(f"{key}: {value}" for key, value in lines.items() if value)


def _read(file: Path) -> SourceFile:
    def refusal(cause: str) -> MasksiftError:
        return MasksiftError(f"{file}: {cause} A source file has the keys images, masks, classes and labels.")

    if file.stat().st_size > _MOST_BYTES:
        raise refusal("is larger than 1 MiB.")
    try:
        document = yaml.load(_quoted(file.read_text("utf-8-sig")), _TextLoader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise refusal(f"not valid YAML ({' '.join(str(error).split())}). Correct it, and save it as UTF-8.") from error
    given = {str(key).lower(): value for key, value in document.items()} if isinstance(document, dict) else {}
    if unknown := [key for key in given if key not in _KEYS]:
        raise refusal(f"{unknown[0]} is unknown.")
    images, masks, classes, said = (
        value if (value := given.get(key)) not in (None, "null", "~") else "" for key in _KEYS
    )
    if (labels := _LABELS.get(str(said).lower())) is None:
        raise refusal("labels must be masks or scribbles.")
    if labels and not (images or masks or classes):
        return SourceFile(file, file.parent, "", "", {}, labels)
    classes = {str(value): name for value, name in enumerate(classes)} if isinstance(classes, list) else classes or {}
    if not (images and isinstance(images, str) and isinstance(masks, str)):
        raise refusal("images must be one path, such as images/{id}.jpg, and so must masks if it is given.")
    if not isinstance(classes, dict) or not all(isinstance(name, str) and name for name in classes.values()):
        raise refusal('classes must give a name for each value, as in {0: background, "#ff0000": cat}.')
    home = os.path.abspath(file.parent)  # noqa: PTH100 - links stay as they are
    paths = [os.path.normpath(Path(home, one.strip().replace("\\", "/"))) for one in (images, masks) if one]
    fixed = [
        home + re.split(r"[{*]", path[len(home) :])[0] if path.startswith(home + os.sep) else re.split(r"[{*]", path)[0]
        for path in paths
    ]
    root = os.path.commonpath([part.rpartition(os.sep)[0] or os.sep for part in fixed])
    root = home if Path(root).is_relative_to(home) else root
    images, masks = [*(Path(path).relative_to(root).as_posix() for path in paths), ""][:2]
    return SourceFile(file, file.parent if root == home else Path(root), images, masks, classes, labels)


def _quoted(text: str) -> str:
    text = _BARE_KEY.sub(r'\1"\2"', text.translate(_TYPOGRAPHY))
    text = _BARE_PATH.sub(lambda match: f"{match[1]} {json.dumps(match[2], ensure_ascii=False)}", text)
    return _TIGHT_COLON.sub(r"\1: ", text)
