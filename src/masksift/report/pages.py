"""HTML templates. Everything put into them is escaped."""

from pathlib import Path
from typing import Any

from masksift.runtime.errors import MasksiftError

_MARK = b'<meta name="generator" content="masksift">'


def require_replaceable(file: Path) -> None:
    if file.exists() and _MARK not in file.read_bytes()[:1000]:
        raise MasksiftError(f"{file}: exists and was not written by masksift, so it is kept. Name another file.")


def render_page(template: str, **values: Any) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(loader=PackageLoader("masksift.report"), autoescape=True, undefined=StrictUndefined)
    return templates.get_template(template).render(values)
