"""The one exception that users are meant to see."""

from pydantic import ValidationError


class MasksiftError(Exception):
    """A fault the user can fix. The message names the file or setting, the cause and the fix."""


class ServerError(MasksiftError):
    """The server is at fault or out of reach, whatever the image."""


def first_line(error: BaseException) -> str:
    """A library's exception, short enough to quote inside one of our messages."""
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
