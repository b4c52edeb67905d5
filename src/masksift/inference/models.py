"""Which model a user means by RUN, RUN@VERSION or RUN@candidate."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from masksift.config import PathLike
from masksift.data.history import Known, read_images
from masksift.data.lineage import trained_images
from masksift.inference.model_card import MODEL_FILE, ModelCard
from masksift.inference.versions import PROVENANCE_FILE, Provenance, Versions
from masksift.runtime.errors import MasksiftError
from masksift.runtime.progress import say
from masksift.storage.artifacts import read_manifest
from masksift.storage.migrations import read_stored
from masksift.storage.run_folder import SETTINGS_FILE, RunFolder

_CANDIDATE = "candidate"


@dataclass(frozen=True)
class Model:
    run: RunFolder
    version: int | None  # None is the latest candidate

    @classmethod
    def named(cls, name: PathLike) -> "Model":
        """A bare run stands for its deployed version or, if it has none, its candidate."""
        path, _, wanted = (str(name), "", "") if Path(name).exists() else str(name).rpartition("@")
        run = RunFolder(Path(path or name))
        versions, has_candidate = Versions(run.repository).versions(), (run.stage("export") / MODEL_FILE).exists()
        if not (versions or has_candidate):
            raise MasksiftError(f"{run.root}: holds no model. Give the --out folder of a finished `masksift run`.")
        if not wanted and not versions:
            say(f"{name} has no deployed version, so its candidate is used, which the gate has not approved.")
        choices: dict[str, int | None] = {str(one): one for one in versions} | dict.fromkeys(
            [_CANDIDATE] * has_candidate
        )
        if wanted and wanted not in choices:
            raise MasksiftError(f"{run.root}: has no version {wanted}. After the @, write one of {', '.join(choices)}.")
        return cls(run, choices[wanted] if wanted else max(versions, default=None))

    def __str__(self) -> str:
        return f"{self.run.root}@{self.version or _CANDIDATE}"

    @property
    def file(self) -> Path:
        return self._versions.model_file(self.version) if self.version else self._folder / MODEL_FILE

    @property
    def card(self) -> ModelCard:
        return ModelCard.load(self._folder)

    def trained_on(self) -> list[Known]:
        if self.version:
            return [one for one in read_images(self._folder) if one.trained]
        if read_manifest(self._folder).recipe.inputs["model"] != read_manifest(self.run.stage("train")).digest:
            raise MasksiftError(f"{self.run.root}: stopped before it exported its latest network. Run it again.")
        return trained_images(self.run.root)

    def settings(self) -> dict[str, Any]:
        """Those that are on record, by section."""
        if self.version:
            return read_stored(self._folder / PROVENANCE_FILE, Provenance).config
        stages = (self.run.stage(stage) for stage in ("pseudo_label", "train", "export"))
        found = {key: value for stage in stages for key, value in read_manifest(stage).recipe.config.items()}
        if (file := self.run.stage("ingest") / SETTINGS_FILE).exists():
            found["data"] = json.loads(file.read_bytes())
        return {key: found[key] for key in ("seed", "data", "pseudo_label", "train", "export") if key in found}

    @property
    def _versions(self) -> Versions:
        return Versions(self.run.repository)

    @property
    def _folder(self) -> Path:
        return self._versions.folder(self.version) if self.version else self.run.stage("export")
