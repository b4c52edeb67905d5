"""Where things lie in a run's folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

Stage = Literal["ingest", "pseudo_label", "validate", "train", "export", "gate", "deploy"]
STAGES: tuple[Stage, ...] = get_args(Stage)
# The parts of the config that each stage depends on.
SECTIONS: dict[Stage, tuple[str, ...]] = {
    "ingest": ("data", "checks"),
    "pseudo_label": ("pseudo_label",),
    "validate": ("checks",),
    "train": ("seed", "train"),
    "export": ("export",),
    "gate": ("gate",),
    "deploy": ("deploy",),
}


@dataclass(frozen=True)
class RunFolder:
    root: Path

    def stage(self, name: Stage) -> Path:
        return self.root / "stages" / name

    @property
    def repository(self) -> Path:
        return self.root / "model_repository"

    @property
    def checkpoints(self) -> Path:
        return self.root / "checkpoints"
