"""This release beside an earlier one, which is installed in an environment of its own.

python -m benchmarks.releases training OLD_PYTHON -- SOURCE... [--val SOURCE] [--set KEY=VALUE]
python -m benchmarks.releases serving IMAGES RUN...
python -m benchmarks.releases contention -- SOURCE... [--set KEY=VALUE]
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import typer

from benchmarks.processes import timed
from benchmarks.serving import under_load
from masksift import Client
from masksift.serving.triton.server import running_triton
from masksift.storage.run_folder import RunFolder

_ROUNDS = 5
_BUSY = {
    "a busy loop": "while True: pass",
    "another training": "import torch; layer = torch.nn.Conv2d(96, 96, 3)\n"
    "while True: layer(torch.ones(8, 96, 28, 28)).sum().backward()",
}

app = typer.Typer(add_completion=False)


def _cold_run(arguments: list[str], python: str = sys.executable) -> str:
    with tempfile.TemporaryDirectory() as work:
        cost = timed(
            Path(work, "cache"), "-m", "masksift", "run", *arguments, "--out", Path(work, "run"), python=python
        )
        return f"{cost}, {json.loads(Path(work, 'run/metrics.json').read_bytes())['miou']:.1f} mIoU"


@app.command()
def training(old_python: str, arguments: list[str]) -> None:
    """`masksift run` from an empty cache."""
    for name, python in (("earlier", old_python), ("this", sys.executable)):
        print(name, _cold_run(arguments, python), flush=True)


@app.command()
def serving(images: Path, runs: list[Path], requests: int = 8) -> None:
    """Images a second over gRPC. A version holds the serving code of the release that deployed it."""
    files = [file.read_bytes() for file in sorted(images.iterdir())[:requests]]
    with ExitStack() as stack:
        servers = [stack.enter_context(running_triton(RunFolder(run).repository)) for run in runs]
        clients = [stack.enter_context(Client(server.grpc_address)) for server in servers]
        for client in clients:
            under_load(client.predict, files, 4, 4)  # each instance's first request is slow
        for concurrency in (1, 4):
            # In turns, so that a machine whose speed drifts treats all alike.
            rounds = [
                [under_load(one.predict, files, concurrency, requests)[0] for one in clients] for _ in range(_ROUNDS)
            ]
            for run, speeds in zip(runs, zip(*rounds, strict=True), strict=True):
                print(f"{run}: {median(speeds):.1f} with {concurrency} at once", flush=True)


@contextmanager
def _busy(program: str, core: int) -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", program], preexec_fn=lambda: os.sched_setaffinity(0, {core})) as other:
        try:
            yield
        finally:
            other.kill()


@app.command()
def contention(arguments: list[str]) -> None:
    """A run on one free core, and on two of which one is busy."""
    first, second = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, {first})
    print("one free core", _cold_run(arguments), flush=True)
    os.sched_setaffinity(0, {first, second})
    for name, program in _BUSY.items():
        with _busy(program, second):
            print(f"two cores, beside {name}", _cold_run(arguments), flush=True)


if __name__ == "__main__":
    app()
