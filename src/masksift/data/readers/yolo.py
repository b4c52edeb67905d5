"""YOLO text labels: boxes, oriented boxes and polygons, in a labels folder or beside their images."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import yaml

from masksift.data.readers import folders
from masksift.data.readers.entries import BoxShape, Entry, Legend, PolygonShape, Reading, Shape
from masksift.data.readers.legends import numbered, read_legend
from masksift.data.readers.listing import Listing, LookupFault, folded
from masksift.data.readers.split_names import split_of
from masksift.data.records import Split

_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_SLACK, _TILTED = 0.02, 1e-3
_LABEL_LINE = re.compile(rb"\W*\d[\d.]*[ \t]+-?[\d.]")


@dataclass(eq=False)
class _Project:
    """What a data.yaml or a list of names says about the labels below it."""

    names: dict[int, str] = field(default_factory=dict)
    legend: Legend = field(default_factory=Legend)  # a list of names, whose numbering the labels may have to settle
    has_keypoints: bool = False
    has_turned_boxes: bool = False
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
                project.legend = read_legend(reading.listing, names)
            reading.used.add(names)
            return project
        return project_in(posixpath.dirname(folder)) if folder else _Project()

    labels = [file for file in texts if "/labels/" in f"/{file.lower()}"]
    beside = [file for file in sorted(set(texts) - set(labels)) if folders.pairing_key(file) in images]
    if any(_LABEL_LINE.match(reading.listing.read(file)) for file in beside):
        labels += beside
    elif beside:
        reading.assume("The text files beside the images hold no YOLO label, so they are not read.")
    by_project: dict[_Project, dict[str, tuple[str, list[list[float]]]]] = defaultdict(dict)
    for file in labels:
        reading.used.add(file)
        with reading.guard(file, "YOLO"):
            image = folders.only_partner(images.get(folders.pairing_key(file), []))
            by_project[project_in(posixpath.dirname(file))][file] = image, list(map(_row, reading.listing.lines(file)))
    for project, files in by_project.items():
        _settle(reading, project, [row for _, rows in files.values() for row in rows])
        for file, (image, rows) in files.items():
            with reading.guard(file, "YOLO"):
                shapes = [_shape(row, project) for row in rows]
                reading.add("YOLO", Entry(image, project.split(image), file, shapes, relative=True, unordered=True))
                if not project.names:
                    reading.made_up.update(shape.name for shape in shapes if shape.name)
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


def _row(line: str) -> list[float]:
    row = list(map(float, line.split()))
    if len(row) < 5 or row[0] < 0 or not row[0].is_integer():
        raise ValueError(f"the line '{line[:60]}' is not a class number and then a box or polygon")
    return row


def _settle(reading: Reading, project: _Project, rows: list[list[float]]) -> None:
    """What only all labels together can tell."""
    if (legend := project.legend).file:
        with reading.guard(legend.file, "list of classes", skippable=False):
            names = legend.names or numbered(legend.lines, {int(row[0]) for row in rows}, legend.file)
            project.names = {index: name or "ignore" for index, name in names.items()}
    if rows and all(len(row) in (9, 10) for row in rows):
        # Scaling to the image's sides leaves a rectangle a parallelogram, which no outline drawn by eye is.
        a, b, c, d = np.array([row[1:9] for row in rows]).reshape(-1, 4, 2).swapaxes(0, 1)
        exact = np.abs(a + c - b - d).max(1) < _SLACK * np.abs(a - c).max(1)
        project.has_turned_boxes = exact.mean() > 0.5 and bool((np.abs(a - b).min(1) > _TILTED)[exact].any())
        if project.has_turned_boxes:
            reading.assume("Its labels are oriented boxes. Each becomes the upright box around it.")


def _shape(row: list[float], project: _Project) -> Shape:
    index, *numbers = row
    if project.names and index not in project.names:
        raise LookupFault(f"uses class {index:.0f}, but only {len(project.names)} are named. Add its name.")
    name = project.names.get(int(index), f"class_{index:.0f}")
    if len(numbers) <= 5 or project.has_keypoints:
        x, y, width, height = numbers[:4]
        return BoxShape(name, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))
    if project.has_turned_boxes:
        xs, ys = numbers[0:8:2], numbers[1:8:2]
        return BoxShape(name, (min(xs), min(ys), max(xs), max(ys)))
    return PolygonShape(name, [numbers[: len(numbers) // 2 * 2]])  # an odd number at the end is a confidence


def _projects(reading: Reading) -> dict[str, _Project]:
    projects: dict[str, _Project] = {}
    for file in reading.listing.annotation_files(".yaml", ".yml"):
        with reading.guard(file, "YAML", skippable=False):
            # Every value as text: a class may well be called no, on or 007.
            document = yaml.load(reading.listing.read(file), yaml.BaseLoader)
            if isinstance(document, dict) and isinstance(names := document.get("names"), list | dict):
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                project = _Project({int(i): str(name) for i, name in pairs}, has_keypoints="kpt_shape" in document)
                reading.used.add(file)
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
