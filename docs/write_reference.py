"""python docs/write_reference.py: write reference.md from the commands' help and the docstrings."""

import inspect
import textwrap
from collections.abc import Iterator
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer

import masksift
from masksift import cli
from masksift.data.checks.sources import CheckResult
from masksift.pipeline import RunResult
from masksift.report.assessing import Assessed
from masksift.report.review import Pick

PAGE = Path(__file__).with_name("reference.md")

_RESULTS = (CheckResult, RunResult, Assessed, Pick)
_METHODS = ("predict", "predict_all", "segment", "card")
_INTRODUCTION = """\
<!-- Written by docs/write_reference.py. Change the code, and run that again. -->
# Commands and Python calls

Every command also explains itself with `--help`. It exits with 0 on success, with 1 after an [error](errors.md), and
with 2 if its arguments are wrong. The keys for `--set` are in [Configuration](configuration.md).

## Commands"""
_PYTHON = """\
## Python calls

All of these come with `import masksift`. They do what the command of the same name does, and take paths as strings or
as `Path` objects. `sources` and `inputs` may be one path or a list."""


def _command(name: str, command: Any) -> Iterator[str]:
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    usage = [one.metavar if one.required else f"[{one.metavar}]" for one in arguments]
    usage += [_spelling(one) for one in command.params if one.required and one not in arguments]
    yield from (f"### masksift {name}", command.help, f"```text\n{' '.join(['masksift', name, *usage])}\n```")
    rows = (f"| `{one.metavar if one in arguments else _spelling(one)}` | {_meaning(one)} |" for one in command.params)
    yield "\n".join(["| Argument | Meaning |", "|---|---|", *rows])


def _spelling(option: Any) -> str:
    kind = option.type_descriptor.annotation
    choices = "\\|".join(get_args(kind)) if get_origin(kind) is Literal else ""
    return f"{option.opts[0]} {option.metavar or choices}".strip()


def _meaning(parameter: Any) -> str:
    has_default = parameter.default is not None and parameter.default is not False
    return parameter.help + f" Default: `{parameter.default}`." * has_default


def _signature(name: str, call: Any) -> str:
    parameters = inspect.signature(call).parameters.values()
    bare = inspect.Signature([one.replace(annotation=one.empty) for one in parameters if one.name != "self"])
    return f"{name}{bare}"


def _call(name: str, call: Any) -> Iterator[str]:
    yield f"### {name}"
    if not is_dataclass(call) and call is not masksift.MasksiftError:
        yield f"```text\n{textwrap.fill(_signature(f'masksift.{name}', call), 100, subsequent_indent='    ')}\n```"
    yield inspect.cleandoc(call.__doc__)
    returned = str(getattr(call, "__annotations__", {}).get("return"))
    for result in (one.__name__ for one in _RESULTS if one.__name__ in returned):
        yield f"See [{result}](#{result.lower()}) for what it returns."
    if methods := [getattr(call, method) for method in _METHODS if hasattr(call, method)]:
        yield "\n".join(f"- `{_signature(method.__name__, method)}`: {method.__doc__}" for method in methods)


def reference() -> str:
    commands: Any = typer.main.get_command(cli.app)
    calls = {name: getattr(masksift, name) for name in sorted(masksift.__all__, key=str.swapcase)}
    calls |= {result.__name__: result for result in _RESULTS}
    parts = [_INTRODUCTION, *(part for one in commands.commands.items() for part in _command(*one))]
    parts += [_PYTHON, *(part for one in calls.items() for part in _call(*one))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
