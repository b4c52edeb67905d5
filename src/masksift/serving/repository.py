"""The Triton model repository: numbered versions of `segment` and of the `segnet` network behind it."""

import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from masksift import imaging
from masksift.artifacts import file_digest, staged_folder, write_atomically
from masksift.errors import MasksiftError, first_line
from masksift.serving.model_card import CARD_FILE, MODEL_FILE, ModelCard
from masksift.serving.triton_config import SEGMENT_CONFIG, segnet_config, version_policy

_TRAINED_ON_FILE, _PROVENANCE_FILE, _ROLLBACK_FILE = "trained_on.txt", "provenance.json", "rollback.json"
_CODE = {
    "model.py": Path(__file__).with_name("triton_segment.py"),
    "metrics.py": Path(__file__).with_name("triton_metrics.py"),
    "imaging.py": Path(imaging.__file__),
}


class Repository:
    """A version exists once its `segment` folder does. That folder is renamed into place last.

    Versions are never changed or removed, and the highest is the live one. A rollback adds a copy of an earlier one.
    """

    def __init__(self, root: Path) -> None:
        self.root = root

    def versions(self) -> list[int]:
        return sorted(int(folder.name) for folder in self.root.glob("segment/*") if folder.name.isdecimal())

    def live_version(self) -> int | None:
        return max(self.versions(), default=None)

    def card(self, version: int) -> ModelCard:
        return ModelCard.load(self._segment(version))

    def model_file(self, version: int) -> Path:
        return self.root / "segnet" / str(version) / MODEL_FILE

    def trained_on(self) -> set[str]:
        """Digests of the images that any version was trained on."""
        files = (self._segment(version) / _TRAINED_ON_FILE for version in self.versions())
        return {digest for file in files for digest in file.read_text("ascii").split()}

    def withdrawn(self) -> set[str]:
        """Digests of the models that were rolled back, and not restored since."""
        digests: set[str] = set()
        for version in self.versions():
            if rollback := self._rollback(version):
                digests = (digests | {rollback["withdraws"]}) - {rollback["brings_back"]}
        return digests

    def lock(self) -> FileLock:
        self.root.mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / ".lock")

    def add_version(self, export: Path, trained_on: list[str], provenance: dict[str, Any]) -> int:
        """Call with the lock held."""
        files = {name: file.read_bytes() for name, file in _CODE.items()} | {
            CARD_FILE: (export / CARD_FILE).read_bytes(),
            _TRAINED_ON_FILE: "".join(f"{digest}\n" for digest in trained_on).encode(),
            _PROVENANCE_FILE: json.dumps(provenance, indent=2).encode(),
            # Keeps Python from writing bytecode, which Triton would see as a change and reload. Its Python backend
            # ignores PYTHONDONTWRITEBYTECODE.
            "__pycache__": b"",
        }
        return self._add(export / MODEL_FILE, ModelCard.load(export), files, keep_previous=True)

    def roll_back(self, to: int | None = None, withdraw: bool = True) -> tuple[int, int]:
        """Call with the lock held. Returns the version that is restored, and its new number."""
        if not (live := self.live_version()):
            raise MasksiftError(f"{self.root}: no version has been deployed, so there is none to go back to.")
        if to is None:
            to = self._before(live)
        elif to not in self.versions() or to == live:
            raise MasksiftError(f"{self.root}: version {to} is not an earlier one. Choose one below {live}.")
        if not self._is_whole(to):
            raise MasksiftError(f"{self.root}: version {to} is damaged. Choose another with --to.")
        card, leaving = self.card(to), ""
        with suppress(MasksiftError):  # a damaged card may be the very reason to go back
            leaving = self.card(live).digest if withdraw else ""
        note = {"restores": self._original(to), "brings_back": card.digest, "withdraws": leaving}
        files = {file.name: file.read_bytes() for file in self._segment(to).iterdir() if file.is_file()}
        files[_ROLLBACK_FILE] = json.dumps(note).encode()
        return self._original(to), self._add(self.model_file(to), card, files, keep_previous=False)

    def _before(self, live: int) -> int:
        """Going back twice goes further back, and not to where one came from."""
        withdrawn = self.withdrawn()
        for version in reversed(self.versions()):
            older = version < self._original(live)
            if older and self._is_whole(version) and self.card(version).digest not in withdrawn:
                return version
        raise MasksiftError(f"{self.root}: there is no earlier version to go back to. Name one with --to.")

    def _add(self, model: Path, card: ModelCard, segment_files: dict[str, bytes], keep_previous: bool) -> int:
        live = self.live_version()
        version, config = (live or 0) + 1, segnet_config(card)
        # If it can, the previous network stays loaded: requests are under way, and this `segment` may fail to load.
        both = keep_previous and live and self._is_whole(live) and segnet_config(self.card(live)) == config
        with staged_folder(self._segment(version)) as segment:
            for name, content in segment_files.items():
                (segment / name).write_bytes(content)
            with staged_folder(self.model_file(version).parent) as segnet:
                shutil.copyfile(model, segnet / MODEL_FILE)
                self._configure("segment", SEGMENT_CONFIG)
                self._configure("segnet", config + version_policy(2 if both else 1))
        return version

    def _configure(self, model: str, config: str) -> None:
        file = self.root / model / "config.pbtxt"
        if not file.exists() or file.read_bytes() != config.encode():  # touching it would reload every version
            write_atomically(file, config.encode())

    def _is_whole(self, version: int) -> bool:
        try:
            return file_digest(self.model_file(version)) == self.card(version).digest
        except (OSError, MasksiftError):
            return False

    def _original(self, version: int) -> int:
        return self._rollback(version).get("restores", version)

    def _rollback(self, version: int) -> dict[str, Any]:
        file = self._segment(version) / _ROLLBACK_FILE
        try:
            return json.loads(file.read_bytes()) if file.exists() else {}
        except ValueError as error:
            raise MasksiftError(f"{file}: cannot be read ({first_line(error)}). Restore it.") from error

    def _segment(self, version: int) -> Path:
        return self.root / "segment" / str(version)
