"""Telling the user about problems."""

from collections.abc import Sequence

from masksift.data.records import Problem
from masksift.runtime.errors import MasksiftError


def summary(problems: Sequence[Problem], most: int) -> str:
    lines = [str(problem) for problem in problems[:most]]
    if len(problems) > most:
        lines.append(f"... and {len(problems) - most} more. `masksift check` lists all faults in the sources.")
    return "\n".join(lines)


def stop_on_errors(problems: Sequence[Problem]) -> None:
    if errors := [problem for problem in problems if problem.severity == "error"]:
        advice = "To leave out files that cannot be read, set data.skip_bad_files=true."
        raise MasksiftError(f"The data has faults. {advice}\n{summary(errors, 20)}")
