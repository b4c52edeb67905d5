"""The versions in a model repository, read only. `serving.repository` writes them."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from masksift.data.history import Known, read_images
from masksift.inference.model_card import MODEL_FILE, ModelCard
from masksift.runtime.errors import MasksiftError
from masksift.storage.migrations import read_stored

PROVENANCE_FILE = "provenance.json"


class Provenance(BaseModel):
    """Settings stay plain data here, so that no later release can find fault with them."""

    data_digest: str = ""
    code_version: str = ""
    config: dict[str, Any] = {}
    metrics: dict[str, Any] = {}
    profile: dict[str, Any] | None = None
    repository: str | None = None
    commit: str | None = None


class Versions:
    """A version exists once its `segment` folder does. The highest is the live one."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def versions(self) -> list[int]:
        return sorted(int(folder.name) for folder in self.root.glob("segment/*") if folder.name.isdecimal())

    def live_version(self) -> int | None:
        return max(self.versions(), default=None)

    def folder(self, version: int) -> Path:
        return self.root / "segment" / str(version)

    def card(self, version: int) -> ModelCard:
        return ModelCard.load(self.folder(version))

    def model_file(self, version: int) -> Path:
        return self.root / "segnet" / str(version) / MODEL_FILE

    def class_iou(self, version: int) -> dict[str, float | None]:
        """As the gate measured it then."""
        return read_stored(self.folder(version) / PROVENANCE_FILE, Provenance).metrics.get("class_iou") or {}

    def images(self) -> list[Known]:
        """Those that any version knew, oldest first."""
        return [image for version in self.versions() for image in read_images(self.folder(version))]

    def is_whole(self, version: int) -> bool:
        try:
            return self.card(version).is_of(self.model_file(version))
        except MasksiftError:
            return False
