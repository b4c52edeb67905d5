"""Messages and progress bars. All go to stderr, so that stdout holds only results."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

from rich import progress
from rich.console import Console

from masksift.runtime.text import printable

Item = TypeVar("Item")

_SECONDS_BETWEEN_LINES = 20
# File and class names are printed as they are, never as markup. Under torchrun only the first process speaks.
_console = Console(
    stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True, quiet=os.environ.get("RANK", "0") != "0"
)


def say(message: str) -> None:
    _console.print(printable(message))


def track(items: Iterable[Item], description: str, total: int, note: Callable[[], str] = str) -> Iterator[Item]:
    """Yield `items`, with a bar on a terminal and an occasional line in a log. Both end with the latest `note`."""
    if _console.is_terminal and total:
        columns = (progress.BarColumn(), progress.MofNCompleteColumn(), "ETA", progress.TimeRemainingColumn())
        with progress.Progress(description, *columns, "{task.description}", console=_console, transient=True) as bar:
            task = bar.add_task("", total=total)
            for item in items:
                yield item
                bar.update(task, advance=1, description=note())
        return
    start = last_line = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        now = time.monotonic()
        if done == 1:  # it may have waited for a model to load, which says nothing of the pace
            start = last_line = now
        elif now - last_line > _SECONDS_BETWEEN_LINES:
            last_line = now
            left = timedelta(seconds=round((now - start) / (done - 1) * (total - done)))
            say(f"{description} {done}/{total}, ETA {left} {note()}".rstrip())
