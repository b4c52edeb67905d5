"""Where things lie in a run's folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

Stage = Literal["ingest", "pseudo_label", "validate", "train", "export", "gate", "deploy"]
STAGES: tuple[Stage, ...] = get_args(Stage)


@dataclass(frozen=True)
class RunFolder:
    root: Path

    def stage(self, name: Stage) -> Path:
        return self.root / "stages" / name

    @property
    def repository(self) -> Path:
        return self.root / "model_repository"

    @property
    def last_ingest(self) -> Path:
        return self.stage("ingest")

    @property
    def keys(self) -> Path:
        return self.root / "keys"

    @property
    def checkpoints(self) -> Path:
        return self.root / "checkpoints"
