"""COCO JSON: polygons, both kinds of RLE, and boxes. Typed decoding keeps a large file's cost near its size."""

import re
from typing import Any

import msgspec
from msgspec import Raw, Struct

from masksift.data.readers.entries import BitmapShape, BoxShape, Entry, PolygonShape, Reading
from masksift.data.readers.listing import LookupFault
from masksift.data.readers.shapes import from_runs
from masksift.data.readers.split_names import split_of, split_of_annotations
from masksift.data.records import DRAFT_MARK

Id = int | str  # ids may be numbers in one list and strings in another

_DIGIT = re.compile(rb"\d")


class _Image(Struct, gc=False):
    id: Id
    file_name: str
    width: float | None = None
    height: float | None = None


class _Category(Struct):
    id: Id
    name: Id
    supercategory: Any = None


class _Annotation(Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, ...] | None = None
    segmentation: Raw = Raw(b"null")


class _Rle(Struct):
    size: tuple[int, int]
    counts: str | list[int]


def matches(document: dict[str, Raw]) -> bool:
    return "images" in document and "categories" in document


def read(reading: Reading, file: str, document: dict[str, Raw]) -> None:
    annotations = _decoded(document.get("annotations"), list[_Annotation] | None) or []
    names = _category_names(reading, _decoded(document["categories"], list[_Category]), annotations)
    # A file without the annotations key only lists images. It does not confirm them to be empty.
    label_file, file_split = file if "annotations" in document else "", split_of_annotations(file)
    draft = DRAFT_MARK.encode() in bytes(document.get("info", b""))
    entries: dict[str, Entry | None] = {}
    for image in _decoded(document["images"], list[_Image]):
        if (image_id := str(image.id)) in entries:
            raise LookupFault(f"two images have the id {image_id}, so their labels are mixed up. Renumber them.")
        entries[image_id] = None
        if path := reading.image_named(image.file_name, file):
            size = (int(image.height), int(image.width)) if image.width and image.height else None
            entry = Entry(path, file_split or split_of(path), label_file, size=size, only_listed=True, draft=draft)
            entries[image_id] = reading.add("COCO", entry)
    for annotation in annotations:
        image_id, category = str(annotation.image_id), str(annotation.category_id)
        if image_id not in entries or category not in names:
            missing = f"category {category}" if image_id in entries else f"image {image_id}"
            raise LookupFault(f"an annotation refers to {missing}, which is not listed. Add it, or remove them.")
        if owner := entries[image_id]:
            _add_object(reading, owner, names[category], annotation)


def _decoded(raw: Raw | None, kind: Any) -> Any:
    return None if raw is None else msgspec.json.decode(raw, type=kind, strict=False)


def _category_names(reading: Reading, categories: list[_Category], annotations: list[_Annotation]) -> dict[str, str]:
    used = set(map(str, {annotation.category_id for annotation in annotations}))
    parents = [category.supercategory for category in categories]
    names: dict[str, str] = {}
    for category in categories:
        category_id, name = str(category.id), str(category.name)
        if category_id not in used and category.supercategory == "none" and name in parents:
            reading.assume(f"The category {name} only groups the others, so it is not a class.")
        elif names.setdefault(category_id, name) != name:
            raise LookupFault(f"{names[category_id]} and {name} share the category id {category_id}. Renumber one.")
    reading.classes += names.values()
    return names


def _add_object(reading: Reading, entry: Entry, name: str, annotation: _Annotation) -> None:
    outline = memoryview(annotation.segmentation)
    if not _DIGIT.search(outline):  # absent, null, [] or [[]]
        if annotation.bbox:
            x, y, width, height = annotation.bbox
            entry.shapes.append(BoxShape(name, (x, y, x + width, y + height)))
        else:
            reading.skip_object(entry, "it has neither an outline nor a box")
    elif outline[0] == ord("{"):
        rle = _decoded(annotation.segmentation, _Rle)
        counts = rle.counts if isinstance(rle.counts, str) else from_runs(rle.counts, rle.size)
        entry.shapes.append(BitmapShape(name, counts, rle.size))
    else:
        entry.shapes.append(PolygonShape(name, annotation.segmentation))
