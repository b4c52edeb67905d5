"""Pascal VOC: XML boxes, SegmentationClass masks and ImageSets lists. Also labelImg's flat folders."""

import posixpath
from collections import defaultdict
from xml.etree.ElementTree import Element

from masksift.data.readers.entries import BoxShape, Entry, Legend, Reading
from masksift.data.readers.legends import LegendFinder
from masksift.data.readers.listing import LookupFault, folded, without_suffix
from masksift.data.readers.split_names import split_of
from masksift.data.records import BACKGROUND, Split

CLASSES = (
    BACKGROUND, "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable",
    "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor",
)  # fmt: skip

# The official masks come first: they replace the coarser SBD ones for images that have both.
_MASK_FOLDERS = ("segmentationclass", "segmentationclasspng", "segmentationclassaug")
_INSTANCE_FOLDERS = ("segmentationobject", "segmentationobjectpng", "segmentationobjectaug")
_LISTS: dict[str, Split] = {"test": "test", "val": "val", "validation": "val"}


def read_masks(reading: Reading) -> None:
    """Run before `read_boxes`, so that masks are known not to be photographs."""
    by_folder = defaultdict(list)
    for file in reading.listing.images:
        parts = file.split("/")
        for depth, part in enumerate(parts[:-1]):
            if part.lower() in _MASK_FOLDERS + _INSTANCE_FOLDERS:
                reading.used.add(file)
                root, image_id = "/".join(parts[:depth]), without_suffix("/".join(parts[depth + 1 :]))
                by_folder[part.lower()].append((root, image_id, file))
    if by_folder:  # labelme also writes each mask as an array
        reading.used.update(file for file in reading.listing.annotation_files(".npy") if "segmentation" in file.lower())
    if any(by_folder[folder] for folder in _INSTANCE_FOLDERS):
        reading.assume("The masks of instances are not read.")
        if not any(by_folder[folder] for folder in _MASK_FOLDERS):
            reading.used.difference_update(file for found in by_folder.values() for *_, file in found)
    not_photographs, legends = set(reading.used), LegendFinder(reading)
    standard = Legend("the 21 Pascal VOC classes", dict(enumerate(CLASSES)), assumed=True)
    seen = set()
    for root, image_id, file in (mask for folder in _MASK_FOLDERS for mask in by_folder[folder]):
        if (root, image_id) not in seen:
            seen.add((root, image_id))
            with reading.guard(file, "Pascal VOC"):
                image = reading.listing.find_by_stem(image_id, near=file, exclude=not_photographs)
                legend = legends.nearest(file) or standard
                reading.add("Pascal VOC", Entry(image, split_of(image), file, mask=file, legend=legend))


def check_standard_names(reading: Reading) -> None:
    """Beside boxes of other classes, masks without a label map surely do not show VOC's."""
    assumed = {entry.legend for entry in reading.entries if entry.legend and entry.legend.assumed}
    if assumed and not {shape.name for entry in reading.entries for shape in entry.shapes} <= set(CLASSES):
        for legend in assumed:
            legend.names = {}


def matches(document: Element) -> bool:
    return document.tag == "annotation"


def read_boxes(reading: Reading, file: str, document: Element, not_photographs: set[str]) -> None:
    if document.find("object/polygon") is not None or document.find("object/robndbox") is not None:
        raise LookupFault("holds polygons or turned boxes, which Pascal VOC does not define. Export it as COCO.")
    try:  # files get renamed in pairs, and the name inside goes stale
        image = reading.listing.find_by_stem(_image_id(file), near=file, exclude=not_photographs)
    except LookupFault:
        image = reading.listing.find_image(document.findtext("filename") or _image_id(file), near=file)
    width, height = (round(float(document.findtext(f"size/{side}") or 0)) for side in ("width", "height"))
    entry = Entry(image, split_of(image), file, size=(height, width) if width and height else None)
    for item in document.iterfind("object"):  # not iter(): a <part> has a box of its own
        left, top, right, bottom = (float(_text(item, f"bndbox/{edge}")) for edge in ("xmin", "ymin", "xmax", "ymax"))
        entry.shapes.append(BoxShape(_text(item, "name"), (left - 1, top - 1, right, bottom)))  # 1-based, inclusive
    reading.add("Pascal VOC", entry)


def apply_image_sets(reading: Reading) -> None:
    """Segmentation/val.txt is the validation split, whatever the other lists say of its ids."""
    splits: dict[str, Split] = {}
    for name, split in _LISTS.items():
        for file in reading.listing.annotation_files(f"imagesets/segmentation/{name}.txt"):
            root = file[: file.lower().rindex("imagesets/")]
            with reading.guard(file, "list of image ids"):
                for line in reading.listing.lines(file):
                    splits[folded(posixpath.join(root, "jpegimages", line.replace("\\", "/")))] = split
    for entry in reading.entries if splits else ():
        image = folded(entry.image)
        entry.split = splits.get(without_suffix(image)) or splits.get(image) or entry.split


def _image_id(file: str) -> str:
    start = file.lower().rfind("annotations/")
    return without_suffix(file[start + len("annotations/") :] if start >= 0 else file)


def _text(element: Element, path: str) -> str:
    if text := (element.findtext(path) or "").strip():
        return text
    raise KeyError(path)
