"""One revision of a DVC repository, with its data, on the pipeline's volume."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from masksift.config import Config, parse_config
from masksift.runtime.errors import MasksiftError
from masksift.storage.artifacts import digest_of

_PARAMS_FILE = "params.yaml"
_KEPT_CHECKOUTS, _KEPT_SECONDS = 3, 14 * 24 * 3600  # the latest ones, and any that a long run may still read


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
            os.utime(folder)
            _prune(checkouts, volume / "dvc-cache")
    return Checkout(commit, config.anchored(folder))


def _prune(checkouts: Path, cache: Path) -> None:
    """They can be fetched again. So can the files in DVC's cache to which no checkout links any more."""
    folders = sorted(checkouts.glob("[0-9a-f]" * 16), key=lambda folder: folder.stat().st_mtime)
    stale = [one for one in folders[:-_KEPT_CHECKOUTS] if time.time() - one.stat().st_mtime > _KEPT_SECONDS]
    for folder in stale:
        shutil.rmtree(folder, ignore_errors=True)
    for file in cache.rglob("*") if stale else ():
        if file.is_file() and file.stat().st_nlink == 1:
            file.unlink()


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
