"""Settings and helpers for tests that run the product."""

import os
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).parents[1]

# The default method and trunk, made small.
QUICK = {"train.steps": 60, "train.network.image_size": 112, "pseudo_label.labeler": "grabcut"}


def as_options(settings):
    return [option for key, value in settings.items() for option in ("--set", f"{key}={value}")]


def activated():
    """The environment of a shell in which this Python's commands are found."""
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=900, check=False, **options)


def cli(*arguments, **options):
    return python("-m", "masksift", *arguments, **options)


def snapshot(folder):
    """Changes if any file under `folder` is written, added or removed."""
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != ".lock")
    return {file: (file.stat().st_mtime_ns, file.stat().st_size) for file in files}
