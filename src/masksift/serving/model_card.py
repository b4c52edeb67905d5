"""What must be known to use an ONNX file. It travels beside the file as model.json."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError, computed_field

from masksift.data.pictures import palette
from masksift.errors import MasksiftError, first_line
from masksift.imaging import Layout

MODEL_FILE, CARD_FILE = "model.onnx", "model.json"


class ModelCard(BaseModel):
    classes: list[str]
    digest: str  # SHA-256 of the ONNX file
    input_shape: tuple[int, int, int]  # height, width, 3
    output_shape: tuple[int, int, int]  # classes, height, width
    canvas: tuple[int, int] | None = None
    scale: float | None = None
    device: Literal["cpu", "cuda", "tensorrt"] = "cpu"  # what it was made for
    precision: Literal["float32", "float16", "int8"] = "float32"
    trial: dict[str, float] = {}  # each precision's mIoU on masked training images

    @classmethod
    def load(cls, folder: Path) -> "ModelCard":
        try:
            return cls.model_validate_json((folder / CARD_FILE).read_bytes())
        except (OSError, ValidationError) as error:
            raise MasksiftError(f"{folder / CARD_FILE}: cannot be read ({first_line(error)}). Restore it.") from error

    @property
    def layout(self) -> Layout:
        return Layout(self.input_shape[:2], self.canvas, self.scale)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def colours(self) -> list[str]:
        return [f"#{colour.tobytes().hex()}" for colour in palette(self.classes)[: len(self.classes)]]
