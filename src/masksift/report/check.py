"""`masksift check`: the checked sources, and a page of their labels."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from masksift.config import Config, PathLike, Sources, resolve_config
from masksift.data.checks.sources import CheckResult, check_sources
from masksift.data.lineage import trained_images


def check(
    sources: Sources = (),
    *,
    val: PathLike | None = None,
    config: Config | PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    overlays: PathLike | None = None,
) -> CheckResult:
    """Read and validate the sources. Faults in them are returned, not raised. `overlays` names a page to write."""
    resolved = resolve_config(sources, val, config, settings)
    result = check_sources(resolved.data, resolved.checks, trained_images(resolved.train.start_from))
    if overlays:
        from masksift.report.overlays import write_overlays

        write_overlays(Path(overlays), result.dataset, result.problems)
    return result
