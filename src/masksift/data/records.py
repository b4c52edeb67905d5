"""What every format is read into."""

import re
import unicodedata
from dataclasses import dataclass, replace
from typing import Literal

IGNORE = 255
MAX_CLASSES = 255
BACKGROUND = "background"
DRAFT_MARK = "masksift_draft"  # in every annotation file that holds our predictions
DRAFT_NOTICE = "Predictions of a model, to be corrected. They are not labels."

Split = Literal["train", "val", "test"]
Kind = Literal["mask", "boxes", "mixed", "sparse", "empty", "unlabeled"]
Severity = Literal["error", "warning"]


@dataclass(frozen=True, slots=True)
class Problem:
    severity: Severity
    file: str
    message: str

    def __str__(self) -> str:
        return f"{self.severity}: {self.file}: {self.message}" if self.file else f"{self.severity}: {self.message}"


@dataclass(frozen=True, slots=True)
class Box:
    """Pixel edges in the upright image: the box covers columns x0 to x1 - 1."""

    label: int
    x0: int
    y0: int
    x1: int
    y1: int

    @property
    def edges(self) -> tuple[int, int, int, int]:
        return self.x0, self.y0, self.x1, self.y1

    @property
    def size(self) -> tuple[int, int]:
        return self.y1 - self.y0, self.x1 - self.x0

    @property
    def area(self) -> int:
        return (self.x1 - self.x0) * (self.y1 - self.y0)

    @property
    def window(self) -> tuple[slice, slice]:
        return slice(self.y0, self.y1), slice(self.x0, self.x1)


@dataclass(frozen=True, slots=True)
class Outline:
    """One object's pixels in the upright image, as compressed COCO RLE."""

    label: int
    counts: str


@dataclass(frozen=True, slots=True)
class Location:
    """A file inside one of the data set's sources."""

    source: int
    path: str


@dataclass(frozen=True, slots=True)
class MaskFile:
    file: Location
    digest: str
    labels: dict[int, int]  # stored value to class index
    orientation: int = 1  # the EXIF turn that makes it fit the upright image


@dataclass(frozen=True, slots=True)
class Sample:
    image: Location
    digest: str  # of the decoded pixels, so it survives renaming and metadata edits
    width: int
    height: int
    split: Split
    annotated: bool
    boxes: tuple[Box, ...] = ()
    outlines: tuple[Outline, ...] = ()
    mask: MaskFile | None = None
    withheld: bool = False  # the true mask is for upper bounds and scoring only
    listed: bool = False  # empty only by a format that also lists images which nobody has labelled
    draft: bool = False  # its labels are a model's, so they never validate or outrank a person's
    bands: int = 0  # that a sensor measured. 0 for an ordinary 8-bit picture
    gaps: str = ""  # the pixels that hold no data, as compressed COCO RLE
    strokes: tuple[Outline, ...] = ()  # scribbles and points. They say nothing of the pixels around them
    unlabelled: tuple[int, ...] = ()  # classes that its source was never labelled for, and its background may hide

    @property
    def size(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def labels(self) -> set[int]:
        """The labels that its usable annotations name."""
        weak = {box.label for box in self.boxes} | {stroke.label for stroke in self.strokes}
        if self.withheld:
            return weak
        return weak.union((outline.label for outline in self.outlines), self.mask.labels.values() if self.mask else ())

    def unnamed(self, source: int = 0) -> "Sample":
        """Its content, wherever its files lie."""
        return replace(self, image=Location(source, ""), mask=self.mask and replace(self.mask, file=Location(0, "")))

    @property
    def kind(self) -> Kind:
        if not self.withheld:
            if self.mask:
                return "mask"
            if self.outlines and (self.boxes or not self.strokes):
                return "mixed" if self.boxes else "mask"
        if self.boxes:
            return "boxes"
        if self.strokes:
            return "sparse"
        return "empty" if self.annotated else "unlabeled"


def class_key(name: str) -> str:
    """Equal for names that differ only in case or spacing, `_background_` and `background` included."""
    return re.sub(r"[\s_\0]+", "", unicodedata.normalize("NFKC", name).casefold())
