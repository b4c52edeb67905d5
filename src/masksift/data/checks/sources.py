"""Read and check the sources. `masksift check` shows the result, and ingest saves it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import msgspec

from masksift.config import ChecksConfig, DataConfig
from masksift.data.findings import Tables
from masksift.data.history import Known, as_deployed
from masksift.data.readers.listing import Listing
from masksift.data.records import Kind, Problem, Sample
from masksift.runtime.errors import MasksiftError
from masksift.runtime.text import printable
from masksift.storage.artifacts import code_version, digest_of
from masksift.storage.cache import cache_folder, read_cached, write_cached

if TYPE_CHECKING:  # a repeated check takes less time than importing NumPy and OpenCV would
    from masksift.data.dataset import Dataset


@dataclass
class CheckResult:
    """`ok` is false if one of the `problems` is an error. Print it for the text of `masksift check`."""

    roots: list[str]
    classes: list[str]
    samples: list[Sample]
    tables: Tables
    problems: list[Problem]
    assumptions: list[str]
    images: list[Known] = field(default_factory=list)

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
            "validation": sorted(
                str(Path(self.roots[s.image.source], s.image.path)) for s in self.samples if s.split == "val"
            ),
            "problems": msgspec.to_builtins(self.problems),
            "assumptions": self.assumptions,
        }

    def __str__(self) -> str:
        found, splits = self.as_json(), Counter(sample.split for sample in self.samples)
        kinds = ", ".join(f"{count} {kind}" for kind, count in found["images"].items() if count)
        return printable(
            "\n".join(
                [
                    f"Images: {kinds or 'none'}",
                    f"Training on {splits['train']}, validating on {splits['val']}."
                    + f" {splits['test']} with strokes are held out for an estimate." * bool(splits["test"]),
                    *(
                        f"  {name}: {n['pixels']:,} pixels, {n['boxes']:,} boxes"
                        for name, n in found["classes"].items()
                    ),
                    *self.assumptions,
                    *(map(str, self.problems) if self.problems else ["No problems found."]),
                ]
            )
        )


def check_sources(config: DataConfig, checks: ChecksConfig, history: Sequence[Known] = ()) -> CheckResult:
    """While no file changes, the last result stands, and only the folders are listed."""
    if not config.sources:
        raise MasksiftError("No source is given. Name a folder or annotation file, or set data.sources.")
    listings = [Listing(path) for path in config.all_sources]
    stamps = [stamp for listing in listings for stamp in listing.stamps.values()]
    entry = cache_folder("checks", [Path.cwd(), config.all_sources]) / "result.json"
    key, now = (
        digest_of(
            [code_version(), config, checks.expectations, stamps, [(one.source_file, one.labels) for one in listings]]
        ),
        set(history),
    )
    if last := (read_cached(entry, dict[str, tuple[set[Known], CheckResult]]) or {}).get(key):
        then, result = last
        # Running and deploying add to the history only what this result says itself.
        own = {*result.images, *as_deployed(result.images, result.samples)}
        if now - own <= then and (then <= now or set(result.images) <= now):
            return result
    result = _checked(listings, config, checks, history)
    if all(stamps):
        write_cached(entry, {key: (now, result)})
    return result


def _checked(
    listings: list[Listing], config: DataConfig, checks: ChecksConfig, history: Sequence[Known]
) -> CheckResult:
    from masksift.data.checks.rules import SOURCE_RULES, user_rules
    from masksift.data.checks.suite import run_suite
    from masksift.data.checks.tables import source_tables
    from masksift.data.readers.survey import survey_sources
    from masksift.data.splits import choose_samples

    survey = survey_sources(listings, config)
    dataset = survey.dataset
    choice = choose_samples(dataset, survey.findings, config, history)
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
    roots, assumptions = list(map(str, dataset.roots)), survey.assumptions + choice.assumptions
    return CheckResult(roots, dataset.classes, dataset.samples, tables, problems, assumptions, choice.images)
