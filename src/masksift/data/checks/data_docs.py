"""Great Expectations' Data Docs for the suite's results, one page for each table."""

import itertools
import re
from collections import defaultdict
from typing import Any

from masksift.data.checks.suite import Results

# Data Docs puts values into its HTML, its Markdown and its $templates as they are.
_ESCAPES = {ord(character): f"&#{ord(character)};" for character in "&<>\"'$`[]*\\"}
_RANDOM_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MOST_LISTED = 20
_REMOTE = re.compile(r"<script\b.*?</script>|<link\b[^>]*>|<img\b[^>]*>|url\([^)]*\)|\?d=\d+T[\d.]+Z", re.DOTALL)
_HEAD = """
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
  html body { font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; }
  table { border-collapse: collapse; }
  th, td { border-bottom: 1px solid #dde2e8; padding: .3rem .6rem; text-align: left; vertical-align: top; }
  .badge { background: #f3f5f8; padding: .1em .3em; border-radius: .25em; }
  .fa-check-circle::before { content: "Passed "; color: #17703c; }
  .fa-times::before, .fa-exclamation-triangle::before { content: "Failed "; color: #b3261e; }
  nav, button, footer, .modal, .btn-group, .navbar { display: none !important; }
</style>"""


def render_data_docs(results: Results) -> dict[str, str]:
    """The pages hold no time and no random id, so that the same data gives the same bytes."""
    from great_expectations import __version__
    from great_expectations.core.expectation_validation_result import expectationSuiteValidationResultSchema
    from great_expectations.render.renderer import ValidationResultsPageRenderer
    from great_expectations.render.view import DefaultJinjaPageView

    pages = {}
    for table, result in results.items():
        plain = result.to_json_dict()
        plain["meta"] = {
            "great_expectations_version": __version__,
            "expectation_suite_name": table,
            "run_id": {"run_name": "masksift", "run_time": "__none__"},
            "active_batch_definition": {"data_asset_name": table},
        }
        escaped = expectationSuiteValidationResultSchema.load(_escaped(plain))
        html = DefaultJinjaPageView().render(ValidationResultsPageRenderer().render(escaped), show_how_to_buttons=False)
        pages[f"{table}.html"] = _with_stable_ids(_offline(html))
    return pages


def _escaped(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {_escaped(name): _escaped(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_escaped(item) for item in value[: _MOST_LISTED if key.startswith("unexpected") else None]]
    return value.translate(_ESCAPES) if isinstance(value, str) else value


def _offline(html: str) -> str:
    """The stock page loads its scripts, styles and logo from the internet, which would learn of each visit."""
    return _REMOTE.sub("", html).replace("<head>", f"<head>{_HEAD}", 1)


def _with_stable_ids(html: str) -> str:
    numbers: dict[str, int] = defaultdict(itertools.count().__next__)
    return _RANDOM_ID.sub(lambda match: f"id{numbers[match[0]]}", html)
