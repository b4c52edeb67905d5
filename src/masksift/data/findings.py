"""What reading found out about one image: a row of the table that validation checks."""

from dataclasses import dataclass, field
from typing import Any

from masksift.data.records import Sample

Row = dict[str, Any]
Tables = dict[str, list[Row]]


@dataclass(slots=True)
class Finding:
    """Text fields are empty, and counts zero, where all is well."""

    file: str
    label_file: str
    file_digest: str
    thumbnail: bytes
    image_fault: str = ""
    mask_fault: str = ""
    size_mismatch: str = ""
    unknown_values: str = ""
    only_rectangles: bool = False
    degenerate_shapes: int = 0
    overhanging_boxes: int = 0
    outside_shapes: int = 0
    hidden_objects: int = 0
    conflicts_with: str = ""
    overruled_as_empty_by: str = ""
    copy_of_validation: str = ""
    resembles_validation: str = ""
    sibling_of_validation: str = ""
    deployed_saw_it: bool = False
    pixels: dict[int, int] = field(default_factory=dict)
    sample: Sample | None = None

    @property
    def usable(self) -> bool:
        faults = (self.image_fault, self.mask_fault, self.size_mismatch, self.unknown_values)
        return not (any(faults) or self.outside_shapes)
