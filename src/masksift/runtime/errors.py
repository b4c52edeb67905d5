"""The one exception that users are meant to see."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from masksift.runtime.text import printable


class MasksiftError(Exception):
    """A fault the user can fix. The message names the file or setting, the cause and the fix."""


class ServerError(MasksiftError):
    """The server is at fault or out of reach, whatever the image."""


def first_line(error: BaseException) -> str:
    """A library's exception, short enough to quote inside one of our messages."""
    from pydantic import ValidationError

    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


@contextmanager
def plain_errors() -> Iterator[None]:
    """A fault that the user can fix ends the process with one message and exit code 1."""
    try:
        yield
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        advice = "Check the path, its permissions and the free space."
        sys.exit(printable(f"error: {where}{error.strerror or error}. {advice}"))
    except MasksiftError as error:
        sys.exit(printable(f"error: {error}"))
