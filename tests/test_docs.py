"""The manual's examples. `sh` and `python` blocks run, with quick training settings; the others are parsed."""

import ast
import re
import shlex
import shutil
import subprocess
import sys
import textwrap

import pytest
import typer

from docs import write_reference
from masksift import cli
from masksift.config import load_config, parse_config
from masksift.data.readers.source_file import source_file_of
from masksift.serving.triton.server import running_triton
from pipelines import __main__ as pipelines
from tests.runs import PROJECT, QUICK, activated, as_options
from tests.sources import save

TUTORIAL = PROJECT / "docs/tutorial.md"
PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]


def blocks(page, *languages):
    found = re.findall(r"^ *```(\w+)\n(.*?)^ *```", page.read_text("utf-8"), re.M | re.S)
    return [(language, textwrap.dedent(code)) for language, code in found if language in languages]


def run_examples(page, folder, address=""):
    print(page.name)  # shown if one fails
    for block in blocks(page, "sh", "python"):
        run_example(*block, folder, address)


def run_example(language, code, folder, address=""):
    program = ["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]
    code = re.sub(r"masksift run .*", lambda line: f"{line[0]} {shlex.join(as_options(QUICK))}", code)
    command = [*program, code.replace("settings={", f"settings={QUICK} | {{").replace("127.0.0.1:8001", address)]
    done = subprocess.run(command, cwd=folder, env=activated(), capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{code}\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr


def test_the_examples_run(finished_run, tmp_path):
    shutil.copytree(finished_run, tmp_path / "run")  # which spares the training
    run_examples(PAGES[0], tmp_path)
    with running_triton(tmp_path / "run/model_repository") as server:
        for page in (page for page in PAGES[1:] if page != TUTORIAL):
            run_examples(page, tmp_path, server.grpc_address)
    assert len(list(tmp_path.glob("served/*.png"))) == len(list(tmp_path.glob("masks/*.png"))) == 98


@pytest.mark.slow
def test_the_tutorial_leads_from_bare_photos_to_a_served_model(tmp_path):
    *steps, last = blocks(TUTORIAL, "sh")
    printed = "".join(run_example(*block, tmp_path) for block in steps)
    assert all(shown in printed for _, shown in blocks(TUTORIAL, "text")) and "warning:" not in printed
    with running_triton(tmp_path / "run/model_repository") as server:
        run_example(*last, tmp_path, server.grpc_address)
    assert len(list(tmp_path.glob("answered/*.png"))) == 100
    assert {file.stem for file in tmp_path.glob("corrections/masks/*")} & {"photo_19", "photo_39", "photo_59"}
    assert len(list(tmp_path.glob("run/reports/*"))) == 2 and "The report is run/report.html" in printed
    assert "too few images" in printed  # for an interval, of a class that one validation image shows


def test_the_reference_is_that_of_the_code():
    assert write_reference.PAGE.read_text("utf-8") == write_reference.reference(), "run docs/write_reference.py"


def test_the_errors_page_quotes_real_messages():
    nodes = (node for file in PROJECT.glob("src/**/*.py") for node in ast.walk(ast.parse(file.read_bytes())))
    messages = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    quotes = re.findall(r"^\| `(.*?)` \|", (PROJECT / "docs/errors.md").read_text("utf-8"), re.M)
    assert len(quotes) > 20 and [quote for quote in quotes if quote not in messages] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_other_examples_parse_and_links_lead_somewhere(page, tmp_path):
    for _, text in blocks(page, "yaml"):
        if text.startswith(("images:", "labels:")):
            source = source_file_of(save(tmp_path / "source.yaml", text))
            assert source.classes or source.labels
        else:
            parse_config(text, page.name)
    for _, code in blocks(page, "shell"):
        for program, line in re.findall(r"(?:^|-m )(masksift|pipelines) (.*)", code, re.M):
            name, *arguments = shlex.split(line, comments=True)
            command = typer.main.get_command((cli if program == "masksift" else pipelines).app).commands[name]
            load_config(None, command.make_context(name, arguments).params.get("assignments") or ())
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        file = page.parent / (target or page.name)
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
