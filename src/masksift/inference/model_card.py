"""What must be known to use an ONNX file. It travels beside the file as model.json."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, computed_field

from masksift.data.pictures import palette
from masksift.imaging import InputSpec, Layout
from masksift.runtime.errors import MasksiftError
from masksift.storage.artifacts import file_digest
from masksift.storage.migrations import read_stored

MODEL_FILE, CARD_FILE = "model.onnx", "model.json"
FULL_FOLDER = "full"  # beside a compact model, that of its teacher


class ModelCard(BaseModel):
    classes: list[str]  # by mask value. A deployed version also lists those that only earlier ones had
    values: list[int] | None = None  # the mask value of each output. None counts them from 0
    digest: str  # SHA-256 of the ONNX file
    input_shape: tuple[int, int, int]  # height, width, channels
    output_shape: tuple[int, int, int]  # classes, height, width
    canvas: tuple[int, int] | None = None
    scale: float | None = None
    scene_scale: float | None = None
    input: InputSpec | None = None  # format 1 had none
    device: Literal["cpu", "cuda", "tensorrt"] = "cpu"  # what it was made for
    precision: Literal["float32", "float16", "int8"] = "float32"
    trial: dict[str, float] = {}  # each precision's mIoU on masked training images

    @classmethod
    def load(cls, folder: Path) -> "ModelCard":
        return read_stored(folder / CARD_FILE, cls)

    @property
    def outputs(self) -> list[str]:
        """The class of each of the network's outputs."""
        return self.classes if self.values is None else [self.classes[value] for value in self.values]

    def is_of(self, file: Path) -> bool:
        return file.is_file() and file_digest(file) == self.digest

    def require_file(self, file: Path) -> None:
        if not self.is_of(file):
            raise MasksiftError(f"{file}: is missing or has changed since it was exported. Restore it, or roll back.")

    @property
    def layout(self) -> Layout:
        return Layout.from_card(self.model_dump(exclude={"colours"}))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def colours(self) -> list[str]:
        return [f"#{colour.tobytes().hex()}" for colour in palette(self.classes)[: len(self.classes)]]


def full_model(export: Path) -> Path:
    """The folder of the network that was trained, which is the candidate unless that is compact."""
    return export / FULL_FOLDER if (export / FULL_FOLDER).exists() else export
