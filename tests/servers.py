"""Real servers on free loopback ports."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from urllib.request import urlopen

import pytest

from tests.runs import PROJECT


def program(name):
    found = shutil.which(name, path=os.pathsep.join([str(PROJECT / ".servers/bin"), os.environ["PATH"]]))
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed; .ci/run installs it")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        with suppress(OSError):
            if result := condition():
                return result
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)


def fetch(address, path="/metrics"):
    with urlopen(f"http://{address}{path}", timeout=30) as response:
        return response.read().decode()


@contextmanager
def running(name, *arguments, log):
    with (
        log.open("w") as stream,
        subprocess.Popen([program(name), *arguments], stdout=stream, stderr=stream) as process,
    ):
        try:
            yield process
        finally:
            process.kill()
