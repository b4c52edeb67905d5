"""Run rules as a Great Expectations suite, and turn each unexpected row into a problem."""

import logging
from collections.abc import Sequence
from typing import Any

from masksift.data.checks.rules import Rule
from masksift.data.findings import Tables
from masksift.data.records import Problem
from masksift.runtime.errors import MasksiftError, first_line

Results = dict[str, Any]  # a Great Expectations suite result for each table that has rows and rules


def run_suite(tables: Tables, rules: Sequence[Rule]) -> tuple[list[Problem], Results]:
    import great_expectations as gx
    import pandas as pd
    from great_expectations.data_context.types.base import ProgressBarsConfig

    logging.getLogger("great_expectations").setLevel(logging.CRITICAL)  # its failures come back as results
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    source = context.data_sources.add_pandas("masksift")
    results = {}
    for name, rows in tables.items():
        expectations = [_expectation(rule, number) for number, rule in enumerate(rules) if rule.table == name]
        if rows and expectations:
            frame = pd.DataFrame(rows)
            frame = frame.astype(dict.fromkeys(frame.select_dtypes("bool").columns, int))
            batch = source.add_dataframe_asset(name).add_batch_definition_whole_dataframe(name)
            suite = gx.ExpectationSuite(name, expectations=expectations)
            results[name] = batch.get_batch({"dataframe": frame}).validate(suite, result_format="COMPLETE")
    failed = {
        r.expectation_config.meta["rule"]: r for suite in results.values() for r in suite.results if not r.success
    }
    return [
        problem for number in sorted(failed) for problem in _problems(rules[number], failed[number], tables)
    ], results


def _expectation(rule: Rule, number: int) -> Any:
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    try:
        return ExpectationConfiguration(rule.expectation, dict(rule.arguments), meta={"rule": number}).to_domain_obj()
    except Exception as error:  # an unknown type and wrong arguments share no exception type
        cause = " ".join(str(error).split())
        raise MasksiftError(f"checks.expectations: {rule.expectation} is not usable ({cause}). Correct it.") from error


def _problems(rule: Rule, result: Any, tables: Tables) -> list[Problem]:
    table = tables[rule.table]
    if not result.result:
        cause = next(
            (info["exception_message"] for info in result.exception_info.values() if isinstance(info, dict)), ""
        )
        raise MasksiftError(
            f"checks.expectations: {rule.expectation} could not be checked ({first_line(ValueError(cause))}). "
            f"The {rule.table} table has the columns {', '.join(table[0])}."
        )
    rows = [table[index] for index in sorted(result.result.get("unexpected_index_list") or ())]
    if rule.file_column and rows:
        return [Problem(rule.severity, row[rule.file_column], rule.message.format_map(row)) for row in rows]
    culprits = ", ".join(row["name"] for row in rows) or f"the {rule.table} table"
    return [Problem(rule.severity, "", rule.message.format(names=culprits, file=culprits))]
