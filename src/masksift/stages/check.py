"""Read and check the sources. `masksift check` shows the result, and ingest saves it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import msgspec

from masksift.artifacts import code_version, digest_of
from masksift.cache import cache_folder, recalled, remember
from masksift.config import ChecksConfig, Config, DataConfig, PathLike, Sources, resolve_config
from masksift.data.findings import Tables
from masksift.data.records import Kind, Problem, Sample
from masksift.errors import MasksiftError
from masksift.formats.listing import Listing

if TYPE_CHECKING:  # a repeated check takes less time than importing NumPy and OpenCV would
    from masksift.data.dataset import Dataset


@dataclass
class CheckResult:
    roots: list[str]
    classes: list[str]
    samples: list[Sample]
    tables: Tables
    problems: list[Problem]
    assumptions: list[str]

    @property
    def dataset(self) -> "Dataset":
        from masksift.data.dataset import Dataset

        return Dataset(list(map(Path, self.roots)), self.classes, self.samples)

    @property
    def ok(self) -> bool:
        return all(problem.severity != "error" for problem in self.problems)

    def as_json(self) -> dict[str, Any]:
        kinds = Counter(row["kind"] for row in self.tables["images"])
        return {
            "images": {kind: kinds[kind] for kind in get_args(Kind)},
            "classes": {
                row["name"]: {"pixels": row["pixels"], "boxes": row["boxes"]} for row in self.tables["classes"]
            },
            "problems": msgspec.to_builtins(self.problems),
            "assumptions": self.assumptions,
        }

    def __str__(self) -> str:
        found, splits = self.as_json(), Counter(sample.split for sample in self.samples)
        kinds = ", ".join(f"{count} {kind}" for kind, count in found["images"].items() if count)
        return "\n".join(
            [
                f"Images: {kinds or 'none'}",
                f"Training on {splits['train']}, validating on {splits['val']}.",
                *(f"  {name}: {n['pixels']:,} pixels, {n['boxes']:,} boxes" for name, n in found["classes"].items()),
                *self.assumptions,
                *(map(str, self.problems) if self.problems else ["No problems found."]),
            ]
        )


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
    result = check_sources(resolved.data, resolved.checks, trained_on=set())
    if overlays:
        from masksift.reporting.overlays import write_overlays

        write_overlays(Path(overlays), result.dataset, result.problems)
    return result


def check_sources(config: DataConfig, checks: ChecksConfig, trained_on: set[str]) -> CheckResult:
    """While no file changes, the last result stands, and only the folders are listed."""
    if not config.sources:
        raise MasksiftError("No source is given. Name a folder or annotation file, or set data.sources.")
    listings = [Listing(path) for path in config.all_sources]
    stamps = [stamp for listing in listings for stamp in listing.stamps.values()]
    entry = cache_folder("checks", [Path.cwd(), config.all_sources]) / "result.json"
    key = digest_of([code_version(), config, checks.expectations, stamps])
    if last := (recalled(entry, dict[str, tuple[set[str], CheckResult]]) or {}).get(key):
        seen_then, result = last
        # A deployment adds its training images to `trained_on`, which changes nothing unless one of them validates.
        if seen_then <= trained_on and not any(s.split == "val" and s.digest in trained_on for s in result.samples):
            return result
    result = _checked(listings, config, checks, trained_on)
    if all(stamps):
        remember(entry, {key: (trained_on, result)})
    return result


def _checked(listings: list[Listing], config: DataConfig, checks: ChecksConfig, trained_on: set[str]) -> CheckResult:
    from masksift.data.splits import choose_samples
    from masksift.formats.survey import survey_sources
    from masksift.validation.rules import SOURCE_RULES, user_rules
    from masksift.validation.suite import run_suite
    from masksift.validation.tables import source_tables

    survey = survey_sources(listings, config)
    dataset = survey.dataset
    assumptions = survey.assumptions + choose_samples(dataset, survey.findings, config, trained_on)
    tables = source_tables(dataset, survey.findings)
    problems = survey.problems + run_suite(tables, SOURCE_RULES)[0]
    if config.skip_bad_files:
        problems = [
            replace(problem, severity="warning", message=f"skipped: {problem.message}")
            if problem.severity == "error"
            else problem
            for problem in problems
        ]
    problems += survey.ambiguities + (run_suite(tables, user_rules(checks))[0] if checks.expectations else [])
    problems.sort(key=lambda problem: problem.severity)
    return CheckResult(list(map(str, dataset.roots)), dataset.classes, dataset.samples, tables, problems, assumptions)
