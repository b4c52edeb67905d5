"""COCO JSON: polygons, RLE, boxes and panoptic masks. Typed decoding keeps a large file's cost near its size."""

import re
from typing import Any

import msgspec
from msgspec import Raw, Struct

from masksift.data.masks import COLOUR
from masksift.data.readers.entries import BitmapShape, BoxShape, Entry, Legend, PolygonShape, Reading
from masksift.data.readers.legends import packed
from masksift.data.readers.listing import LookupFault, without_suffix
from masksift.data.readers.shapes import from_runs
from masksift.data.readers.split_names import split_of, split_of_annotations
from masksift.data.records import BACKGROUND, DRAFT_MARK

Id = int | str  # ids may be numbers in one list and strings in another

_DIGIT, _PANOPTIC = re.compile(rb"\d"), re.compile(rb'"segments_info"')
_SNIFFED_BYTES = 2**16
_NUMBER = re.compile(rb"[\d.]+(?:e-?\d+)?")


class _Image(Struct, gc=False):
    id: Id
    file_name: str
    width: float | None = None
    height: float | None = None


class _Category(Struct):
    id: Id
    name: Id
    supercategory: Any = None
    isthing: Any = None


class _Annotation(Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, ...] | None = None
    segmentation: Raw = Raw(b"null")


class _Segment(Struct, gc=False):
    id: int
    category_id: Id


class _PanopticAnnotation(Struct, gc=False):
    image_id: Id
    file_name: str
    segments_info: list[_Segment]


class _Rle(Struct):
    size: tuple[int, int]
    counts: str | list[int]


def matches(document: dict[str, Raw]) -> bool:
    return "images" in document and "categories" in document


def read(reading: Reading, file: str, document: dict[str, Raw]) -> None:
    is_panoptic = bool(_PANOPTIC.search(memoryview(document.get("annotations", b""))[:_SNIFFED_BYTES]))
    annotations = [] if is_panoptic else _decoded(document.get("annotations"), list[_Annotation] | None) or []
    _refuse_unit_coordinates(annotations)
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
            entry = Entry(
                path,
                file_split or split_of(path),
                label_file,
                size=size,
                named=True,
                unordered=True,
                only_listed=True,
                draft=draft,
            )
            entries[image_id] = reading.add("COCO", entry)
    if is_panoptic:
        _add_panoptic_masks(reading, file, document, names, entries)
    for annotation in annotations:
        image_id, category = str(annotation.image_id), str(annotation.category_id)
        if image_id not in entries or category not in names:
            missing = f"category {category}" if image_id in entries else f"image {image_id}"
            raise LookupFault(f"an annotation refers to {missing}, which is not listed. Add it, or remove them.")
        if owner := entries[image_id]:
            _add_object(reading, owner, names[category], annotation)


def _decoded(raw: Raw | None, kind: Any) -> Any:
    return None if raw is None else msgspec.json.decode(raw, type=kind, strict=False)


def _refuse_unit_coordinates(annotations: list[_Annotation]) -> None:
    fractions = False
    for annotation in annotations:
        numbers = (
            [*(annotation.bbox or ()), *map(float, _NUMBER.findall(bytes(annotation.segmentation))[:8])]
            if b"{" not in bytes(annotation.segmentation)[:1]
            else [2]
        )
        if not max(numbers, default=0) <= 1:
            return
        fractions |= any(0 < number < 1 for number in numbers)
    if fractions:
        raise LookupFault("its coordinates run from 0 to 1, but COCO's are pixels. Multiply them by the images' sides.")


def _add_panoptic_masks(
    reading: Reading, file: str, document: dict[str, Raw], names: dict[str, str], entries: dict[str, Entry | None]
) -> None:
    """A segment's id is R + 256 G + 65536 B. Id 0 is void, unless there is no stuff class that could be the rest."""
    has_stuff = not all(category.isthing for category in _decoded(document["categories"], list[_Category]))
    reading.classes[:0] = [] if has_stuff else [BACKGROUND]
    folder = without_suffix(file)
    for annotation in _decoded(document["annotations"], list[_PanopticAnnotation]):
        if entry := entries[str(annotation.image_id)]:
            colours = {
                packed(*one.id.to_bytes(3, "little")): names[str(one.category_id)] for one in annotation.segments_info
            }
            entry.mask = reading.listing.first_in(folder, annotation.file_name) or _panoptic_mask(
                reading, annotation.file_name, entry.image
            )
            entry.legend = Legend(file, colours={COLOUR: None if has_stuff else BACKGROUND, **colours}, stated=True)
            reading.used.add(entry.mask)


def _panoptic_mask(reading: Reading, name: str, image: str) -> str:
    found = [one for one in reading.listing.namesakes(name) if one != image]
    if len(found := [one for one in found if "panoptic" in one.lower()] or found) != 1:
        raise LookupFault(f"its panoptic mask {name} is not in a folder of this file's name, beside it. Put it there.")
    return found[0]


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
