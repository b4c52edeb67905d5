"""Users' text, made safe to show."""

import re

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]")  # they break XML, lists of names and terminals


def printable(text: str) -> str:
    """With control characters spelled out, so that no file's name can steer a terminal."""
    return CONTROL.sub(lambda match: match[0] if match[0] == "\n" else repr(match[0])[1:-1], text)
