"""Where things lie in a run's folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

Stage = Literal["ingest", "pseudo_label", "validate", "train", "export", "gate", "deploy"]
STAGES: tuple[Stage, ...] = get_args(Stage)
CURVES_FILE = "curves.csv"  # in what train wrote
SETTINGS_FILE = "_settings.json"  # the data settings, in what ingest wrote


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

    def report_of(self, version: int) -> Path:
        """Outside the model repository, which travels further than pictures of the data should."""
        return self.root / "reports" / f"{version}.html"

    @property
    def keys(self) -> Path:
        return self.root / "keys"

    @property
    def checkpoints(self) -> Path:
        return self.root / "checkpoints"
