"""The per-image and per-class tables that the expectations are checked against."""

from collections import Counter
from dataclasses import fields

from masksift.data.dataset import Dataset
from masksift.data.findings import Finding, Row, Tables

_NOT_COLUMNS = ("file_digest", "thumbnail", "pixels", "sample")
_FINDING_COLUMNS = [field.name for field in fields(Finding) if field.name not in _NOT_COLUMNS]


def source_tables(dataset: Dataset, findings: list[Finding]) -> Tables:
    return {"images": [_image_row(finding) for finding in findings], "classes": _class_rows(dataset, findings)}


def _image_row(finding: Finding) -> Row:
    sample = finding.sample
    return {column: getattr(finding, column) for column in _FINDING_COLUMNS} | {
        "kind": sample.kind if sample else "unreadable",
        "width": sample.width if sample else 0,
        "height": sample.height if sample else 0,
        "boxes": len(sample.boxes) if sample else 0,
    }


def _class_rows(dataset: Dataset, findings: list[Finding]) -> list[Row]:
    chosen = {sample.image: sample for sample in dataset.samples}
    pixels: Counter[int] = Counter()
    boxes: Counter[int] = Counter()
    masked_images: Counter[tuple[str, int]] = Counter()
    for finding in findings:
        if sample := finding.sample:
            pixels.update(finding.pixels)
            if sample.kind != "mask":
                boxes.update(box.label for box in sample.boxes)
            if (used := chosen.get(sample.image)) and used.kind == "mask":
                masked_images.update((used.split, label) for label, count in finding.pixels.items() if count)
    return [
        {
            "name": name,
            "pixels": pixels[label],
            "boxes": boxes[label],
            "training_masks": masked_images["train", label],
            "validation_masks": masked_images["val", label],
        }
        for label, name in enumerate(dataset.classes)
    ]
