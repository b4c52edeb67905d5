"""One revision of a DVC repository, with its data, on the pipeline's volume."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from masksift.config import Config, parse_config
from masksift.runtime.errors import MasksiftError
from masksift.storage.artifacts import digest_of

_PARAMS_FILE = "params.yaml"


class Checkout(NamedTuple):
    commit: str
    config: Config  # its sources are absolute


def refuse_credentials(url: str) -> None:
    if re.match(r"https?://[^/]*@", url.strip(), re.IGNORECASE):
        raise MasksiftError("The repository's URL holds credentials, which Kubeflow would show. Put them in a Secret.")


def check_out(url: str, revision: str, volume: Path, config_text: str, assignments: Sequence[str]) -> Checkout:
    """Settings are the revision's params.yaml, unless `config_text` replaces it. Equal data shares one folder."""
    refuse_credentials(url)
    if revision.startswith("-"):
        raise MasksiftError(f"{revision}: is not a revision. Give a branch, a tag or a commit.")
    (checkouts := volume / "checkouts").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=checkouts) as scratch:
        clone = Path(scratch) / "clone"
        _call(Path(), "git", "clone", "--quiet", "--no-checkout", "--", url, str(clone))
        _call(clone, "git", "checkout", "--quiet", revision, "--")
        commit = _call(clone, "git", "rev-parse", "HEAD").strip()
        if not (config_text or (clone / _PARAMS_FILE).exists()):
            raise MasksiftError(f"{url} has no {_PARAMS_FILE} at {revision}. Commit one, or give a config.")
        text = config_text or (clone / _PARAMS_FILE).read_bytes()
        config = parse_config(text, "config" if config_text else _PARAMS_FILE).with_assignments(assignments)
        # A source that is one annotation file finds its images in the folders around it.
        inside = {path.parts[0] if path.parts else "." for path in config.data.all_sources if not path.is_absolute()}
        folder = checkouts / digest_of(_call(clone, "git", "ls-files", "--stage", "--", "*.dvc", *sorted(inside)))[:16]
        with FileLock(checkouts / ".lock"):
            if not folder.exists():
                _pull(clone, volume / "dvc-cache")
                clone.rename(folder)
    return Checkout(commit, config.anchored(folder))


def _pull(clone: Path, cache: Path) -> None:
    """Only the .dvc files: a bare pull fails on any stage output that was never pushed."""
    if targets := _call(clone, "git", "ls-files", "-z", "--", "*.dvc").split("\0")[:-1]:
        _call(clone, "dvc", "config", "--local", "cache.dir", str(cache.resolve()))
        _call(clone, "dvc", "config", "--local", "cache.type", "reflink,hardlink,copy")
        _call(clone, "dvc", "pull", "--", *targets)
    shutil.rmtree(clone / ".git")


def _call(folder: Path, *command: str) -> str:
    quiet = os.environ | {"GIT_TERMINAL_PROMPT": "0", "DVC_NO_ANALYTICS": "1"}
    done = subprocess.run(command, cwd=folder, env=quiet, capture_output=True, text=True, check=False)
    if done.returncode:
        raise MasksiftError(
            f"`{' '.join(command[:2])}` failed. Check the repository, the revision and the credentials, "
            f"and that the data was pushed.\n{done.stderr.strip()[-2000:]}"
        )
    return done.stdout
