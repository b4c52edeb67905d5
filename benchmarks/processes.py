"""The time and memory of one Python process."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def timed(cache: Path, *arguments: object, folder: Path | None = None, python: str = sys.executable) -> str:
    """Linux counts this process's own peak too, so small memory figures are upper bounds."""
    command, environment = [python, *map(str, arguments)], os.environ | {"MASKSIFT_CACHE": str(cache)}
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(command, env=environment, cwd=folder, stdout=log, stderr=log) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(f"{arguments} failed:\n{log.read()}")
    return f"{time.perf_counter() - start:.2f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"
