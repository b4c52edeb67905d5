"""What the commands offer. Apart from the rest, so that the command line starts fast."""

from typing import Literal

ReviewKind = Literal["next", "suspect", "cleaned"]
Ask = Literal["mask", "stroke"]
DraftFormat = Literal["coco", "cvat", "label-studio", "png"]
OutputFormat = Literal["png", "coco", "geojson", "labelme", "yolo"]
SplitChoice = Literal["auto", "test", "val", "train", "all"]
