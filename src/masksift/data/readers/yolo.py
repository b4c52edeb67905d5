"""YOLO text labels: boxes and polygons, in a labels folder or beside their images."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import yaml

from masksift.data.readers import folders
from masksift.data.readers.entries import BoxShape, Entry, PolygonShape, Reading, Shape
from masksift.data.readers.listing import Listing, LookupFault, folded
from masksift.data.readers.split_names import split_of
from masksift.data.records import Split

_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_LABEL_LINE = re.compile(rb"\W*\d[\d.]*[ \t]+-?[\d.]")


@dataclass(eq=False)
class _Project:
    """What a data.yaml or a list of names says about the labels below it."""

    names: dict[int, str] = field(default_factory=dict)
    has_keypoints: bool = False
    splits: dict[str, Split] = field(default_factory=dict)  # folded paths of folders and images

    def split(self, image: str) -> Split:
        path = folded(image)
        while path and self.splits and path not in self.splits:
            path = posixpath.dirname(path)
        return self.splits.get(path) or split_of(image)


def read(reading: Reading) -> None:
    texts = [file for file in reading.listing.annotation_files(".txt") if not file.lower().endswith(_NAME_LISTS)]
    if not texts:
        return
    projects = _projects(reading)
    images = folders.by_key(reading.photographs())

    @cache
    def project_in(folder: str) -> _Project:
        if folder in projects:
            return projects[folder]
        if names := reading.listing.first_in(folder, *_NAME_LISTS):
            project = _Project()
            with reading.guard(names, "list of classes", skippable=False):
                project.names = dict(enumerate(reading.listing.lines(names)))
            return project
        return project_in(posixpath.dirname(folder)) if folder else _Project()

    labels = [file for file in texts if "/labels/" in f"/{file.lower()}"]
    beside = [file for file in sorted(set(texts) - set(labels)) if folders.pairing_key(file) in images]
    if any(_LABEL_LINE.match(reading.listing.read(file)) for file in beside):
        labels += beside
    elif beside:
        reading.assume("The text files beside the images hold no YOLO label, so they are not read.")
    for file in labels:
        project = project_in(posixpath.dirname(file))
        with reading.guard(file, "YOLO"):
            image = folders.only_partner(images.get(folders.pairing_key(file), []))
            shapes = [_shape(line, project) for line in reading.listing.lines(file)]
            reading.add("YOLO", Entry(image, project.split(image), file, shapes, relative=True))
            if not project.names:
                reading.made_up.update(shape.name for shape in shapes if shape.name)
    for project in dict.fromkeys(project_in(posixpath.dirname(file)) for file in labels):
        reading.classes += project.names.values()
    if labels:
        _add_unlabeled(reading, project_in)


def _add_unlabeled(reading: Reading, project_in: Callable[[str], _Project]) -> None:
    if bare := [image for image in reading.listing.images if image not in reading.used]:
        reading.assume(
            f"{len(bare)} images have no label file, so they are unlabeled. An empty file confirms one empty."
        )
    for image in bare:
        reading.add("YOLO", Entry(image, project_in(posixpath.dirname(image)).split(image)))


def _shape(line: str, project: _Project) -> Shape:
    index, *numbers = map(float, line.split())
    if len(numbers) < 4 or index < 0 or not index.is_integer():
        raise ValueError(f"the line '{line[:60]}' is not a class number and then a box or polygon")
    if project.names and index not in project.names:
        raise LookupFault(f"uses class {index:.0f}, but only {len(project.names)} are named. Add its name.")
    name = project.names.get(int(index), f"class_{index:.0f}")
    if len(numbers) <= 5 or project.has_keypoints:
        x, y, width, height = numbers[:4]
        return BoxShape(name, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))
    return PolygonShape(name, [numbers[: len(numbers) // 2 * 2]])  # an odd number at the end is a confidence


def _projects(reading: Reading) -> dict[str, _Project]:
    projects: dict[str, _Project] = {}
    for file in reading.listing.annotation_files(".yaml", ".yml"):
        with reading.guard(file, "YAML", skippable=False):
            # Every value as text: a class may well be called no, on or 007.
            document = yaml.load(reading.listing.read(file), yaml.BaseLoader)
            if isinstance(document, dict) and isinstance(names := document.get("names"), list | dict):
                numbered = names.items() if isinstance(names, dict) else enumerate(names)
                project = _Project({int(i): str(name) for i, name in numbered}, "kpt_shape" in document)
                project.splits = _splits(reading.listing, posixpath.dirname(file), document)
                if projects.setdefault(posixpath.dirname(file), project).names != project.names:
                    raise LookupFault("another YAML file beside it names other classes. Remove one of them.")
    return projects


def _splits(listing: Listing, folder: str, document: dict[str, Any]) -> dict[str, Split]:
    """Training comes last and wins, since small sets often give one folder for both."""
    splits: dict[str, Split] = {}
    order: tuple[Split, ...] = ("test", "val", "train")
    for split in order:
        given = document.get(split) or []
        for one in [given] if isinstance(given, str) else given:
            path = listing.locate(one, folder)
            listed = listing.lines(listing.by_folded_path[path]) if path.endswith(".txt") else []
            splits |= dict.fromkeys([path, *(listing.locate(line, folder) for line in listed)], split)
    splits.pop("", None)  # paths that are not here
    return splits
