"""Per-file work on every core. Threads suffice: Pillow, OpenCV, hashlib and ONNX Runtime release the GIL."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


_QUOTA_FILE = Path("/sys/fs/cgroup/cpu.max")


def core_count() -> int:
    """A pod sees all of its node's cores, but may use only its quota of them."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # without a limit it reads "max"
        quota, period = map(int, _QUOTA_FILE.read_text("ascii").split())
        return min(cores, math.ceil(quota / period))
    return cores


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item], workers: int = 0) -> Iterator[Result]:
    """Like `map`, in order. Unlike `Executor.map` it runs only a little ahead, so memory stays bounded."""
    workers = workers or min(core_count(), 16)
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    pending = iter(items)
    while chunk := list(islice(pending, size)):
        yield chunk
