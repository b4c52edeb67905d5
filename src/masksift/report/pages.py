"""HTML templates. Everything put into them is escaped."""

from typing import Any


def render_page(template: str, **values: Any) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(loader=PackageLoader("masksift.report"), autoescape=True, undefined=StrictUndefined)
    return templates.get_template(template).render(values)
