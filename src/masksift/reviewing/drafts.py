"""Draft masks in the formats of annotation tools. Each file is marked, so that ingest can tell it from labels."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import cv2
import numpy as np
from numpy.typing import NDArray

from masksift import imaging
from masksift.data.masks import encode_outline
from masksift.data.pictures import marked_png, palette
from masksift.data.records import BACKGROUND, DRAFT_MARK, DRAFT_NOTICE, IGNORE
from masksift.imaging import Pixels
from masksift.inference.output_formats import CocoImage, coco_document, object_names

_LONGEST_BRUSH_RUN = 2**16


class Draft(NamedTuple):
    name: str  # under images/
    mask: Pixels


def _objects(mask: Pixels, classes: list[str]) -> Iterator[tuple[int, NDArray[np.bool_]]]:
    for label in np.flatnonzero(np.bincount(mask.ravel())).tolist():
        if label != IGNORE and classes[label] != BACKGROUND:
            yield label, mask == label


def _named(classes: list[str]) -> list[tuple[int, str, str]]:
    colours = palette(classes)
    return [(i, name, f"#{colours[i].tobytes().hex()}") for i, name in enumerate(classes) if name != BACKGROUND]


def _write_coco(drafts: Iterable[Draft], classes: list[str], out: Path) -> None:
    def annotation(label: int, pixels: NDArray[np.bool_]) -> dict[str, Any]:
        return {
            "category_id": object_names(classes).index(classes[label]) + 1,
            "segmentation": {"size": pixels.shape, "counts": encode_outline(pixels)},
            "bbox": cv2.boundingRect(pixels.view(np.uint8)),
            "area": int(pixels.sum()),
            "iscrowd": 1,  # which tells tools that it is RLE
        }

    images = (
        CocoImage(name, mask.shape, [annotation(*one) for one in _objects(mask, classes)]) for name, mask in drafts
    )
    (out / "annotations.json").write_bytes(coco_document(images, classes))
    _write_cvat_labels(classes, out)


def _write_cvat_labels(classes: list[str], out: Path) -> None:
    """CVAT refuses an upload whose labels its task does not have yet. This is what its Raw tab takes."""
    labels = [{"name": name, "color": colour, "type": "any", "attributes": []} for _, name, colour in _named(classes)]
    (out / "cvat.labels").write_text(json.dumps(labels, indent=2), "ascii")


def _write_cvat(drafts: Iterable[Draft], classes: list[str], out: Path) -> None:
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    SubElement(meta := SubElement(root, "meta"), DRAFT_MARK).text = DRAFT_NOTICE
    labels = SubElement(SubElement(meta, "task"), "labels")
    for _, name, colour in _named(classes):
        label = SubElement(labels, "label")
        SubElement(label, "name").text, SubElement(label, "color").text = name, colour
    for number, (name, mask) in enumerate(drafts):
        image = SubElement(root, "image", id=str(number), name=name, width=str(mask.shape[1]), height=str(len(mask)))
        for index, pixels in _objects(mask, classes):
            left, top, width, height = cv2.boundingRect(pixels.view(np.uint8))
            runs = imaging.to_runs(pixels[top : top + height, left : left + width].view(np.uint8))[1:]
            lengths = [0] * int(runs[0, 0]) + runs[:, 1].tolist()  # the first run is of zeros
            place = {"left": left, "top": top, "width": width, "height": height, "occluded": 0, "z_order": 0}
            attributes = {key: str(value) for key, value in place.items()}
            SubElement(image, "mask", attributes, label=classes[index], source="auto", rle=str(lengths)[1:-1])
    _write_cvat_labels(classes, out)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(out / "annotations.xml", "utf-8", xml_declaration=True)


def _write_label_studio(drafts: Iterable[Draft], classes: list[str], out: Path) -> None:
    tasks = []
    for number, (name, mask) in enumerate(drafts, 1):
        common = {"from_name": "mask", "to_name": "image", "type": "brushlabels"}
        common |= {"original_width": mask.shape[1], "original_height": mask.shape[0]}
        result = [
            common
            | {
                "id": f"{number}-{label}",
                "value": {"format": "rle", "rle": _brush(pixels), "brushlabels": [classes[label]]},
            }
            for label, pixels in _objects(mask, classes)
        ]
        image = f"/data/local-files/?d={quote(f'images/{name}')}"
        tasks.append({"data": {"image": image}, "predictions": [{"model_version": DRAFT_MARK, "result": result}]})
    (out / "tasks.json").write_text(json.dumps(tasks, separators=(",", ":")), "ascii")
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image", zoom="true")
    brushes = SubElement(view, "BrushLabels", name="mask", toName="image")
    for _, name, colour in _named(classes):
        SubElement(brushes, "Label", value=name, background=colour)
    ElementTree.indent(view)
    ElementTree.ElementTree(view).write(out / "interface.xml", "utf-8")


def _brush(pixels: NDArray[np.bool_]) -> list[int]:
    """Label Studio's packing of RGBA values, which readers/label_studio.py describes. Every block here is a run."""
    bits = [f"{4 * pixels.size:032b}", f"{7:05b}", f"{15:04b}" * 4]
    for value, length in imaging.to_runs(pixels.view(np.uint8))[1:].tolist():
        for rest in range(4 * length, 0, -_LONGEST_BRUSH_RUN):
            bits.append(f"100{min(rest, _LONGEST_BRUSH_RUN) - 1:016b}{255 * value:08b}")
    return np.packbits(np.frombuffer("".join(bits).encode(), np.uint8) & 1).tolist()


def _write_png(drafts: Iterable[Draft], classes: list[str], out: Path) -> None:
    (out / "classes.txt").write_text("".join(f"{name}\n" for name in classes), "utf-8")
    for name, mask in drafts:
        (file := (out / "masks" / name).with_suffix(".png")).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(marked_png(mask, classes))


WRITERS: dict[str, Callable[[Iterable[Draft], list[str], Path], None]] = {
    "coco": _write_coco,
    "cvat": _write_cvat,
    "label-studio": _write_label_studio,
    "png": _write_png,
}


def write_ranking(rows: Iterable[tuple[str, str]], out: Path) -> None:
    """Each row is an image's name and why it is there."""
    with (out / "ranking.csv").open("w", encoding="utf-8-sig", newline="") as stream:
        # The folder before each name keeps a spreadsheet from reading one as a formula. Reasons begin with our words.
        ranked = ((rank, f"images/{name}", reason) for rank, (name, reason) in enumerate(rows, 1))
        csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC).writerows([("rank", "image", "reason"), *ranked])
