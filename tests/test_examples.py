"""What the manual shows really works: its commands, files, Python, routes and headers."""

import io
import re
import runpy
import shlex
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

import click
import openai
import pytest
import yaml

from context_mode.cli.main import main
from tests.support.commands import EXAMPLES, invoke
from tests.support.conversations import user
from tests.support.model import ScriptedModel
from tests.support.proxy import ADMIN_KEY, Proxy

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page.read_text("utf-8") for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
# An id or a figure, which differs from run to run.
VARIES = re.compile(r"[0-9a-f]*\d[0-9a-f,.]*")
CHECKPOINT_OR_REQUEST = re.compile(r"\b\w+:[0-9a-f]{17}\b")


def blocks(page, *languages):
    found = re.findall(r"^( *)```(\w+)\n(.*?)^ *```", PAGES[page], re.MULTILINE | re.DOTALL)
    return [re.sub(f"(?m)^{indent}", "", text) for indent, language, text in found if language in languages]


def commands_shown():
    for page, text in PAGES.items():
        lines = "\n".join(blocks(page, "sh", "console"))
        yield from re.findall(r"`context-mode ([^`]+)`", text)
        yield from re.findall(r"(?m)^(?:\$ )?context-mode ([^#|>\n]+)", lines)


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    """The proxy that the walk-through starts."""
    window = re.search(r"context-mode serve .*--window (\w+)", PAGES["walkthrough.md"])[1]
    with (
        ScriptedModel() as model,
        Proxy(tmp_path_factory.mktemp("manual"), "--upstream", model.url, "--window", window) as running,
    ):
        yield running


@pytest.fixture
def terminal(proxy, tmp_path, monkeypatch):
    """Runs a line as a reader would, in a folder that has the examples. Returns what it printed."""
    (tmp_path / "examples").symlink_to(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", proxy.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-caller")

    def run(line):
        program, *arguments = shlex.split(line)
        if program == "context-mode":
            result = invoke(*arguments, CONTEXT_MODE_DATA_DIR=str(proxy.data_dir), CONTEXT_MODE_ADMIN_KEY=ADMIN_KEY)
            assert result.exit_code == 0, result.output
            return result.output
        if program == "python":
            with patch.object(sys, "argv", arguments), redirect_stdout(io.StringIO()) as printed:
                runpy.run_path(arguments[0])
            return printed.getvalue()
        if loop := re.fullmatch(r"for (\w+) in (.+); do (.+); done", line):
            return "".join(run(loop[3].replace(f"${loop[1]}", value)) for value in loop[2].split())
        return subprocess.run(line, shell=True, check=True, capture_output=True, text=True).stdout

    return run


@pytest.mark.parametrize("line", sorted(set(commands_shown())))
def test_every_command_that_is_shown_has_the_flags_that_are_shown(line):
    command, words = main, shlex.split(line.partition(" -- ")[0])
    while isinstance(command, click.Group) and words and words[0].isascii() and words[0][0].islower():
        command = command.get_command(click.Context(command), words.pop(0))
        assert command
    flags = {name for option in command.params for name in option.opts} | {"--help"}
    assert {word for word in words if word.startswith("--")} <= flags


@pytest.mark.parametrize("page", ["walkthrough.md", "evaluation.md"])
def test_a_terminal_session_prints_what_the_manual_shows(terminal, page):
    def shape(line):
        return " ".join(VARIES.sub("N", line).split())

    def real_id(shown):
        return real_ids[shown[0]]

    real_ids = {}
    steps = [step for block in blocks(page, "console") for step in re.split(r"(?m)^\$ ", block)[1:]]
    for line, *shown in map(str.splitlines, steps):
        # `run` starts a real agent, and has tests of its own.
        if not line.startswith("context-mode run "):
            printed = terminal(CHECKPOINT_OR_REQUEST.sub(real_id, line))
            for wanted in shown:
                matching = [each for each in printed.splitlines() if shape(wanted).rstrip("… ") in shape(each)]
                assert matching, f"{line}\ndoes not print\n{wanted}\nbut\n{printed}"
                real_ids |= zip(*map(CHECKPOINT_OR_REQUEST.findall, (wanted, matching[-1])), strict=False)


@pytest.mark.parametrize(
    "text", [text for page in PAGES for text in blocks(page, "yaml")], ids=lambda text: text.split()[0]
)
def test_every_yaml_file_that_is_shown_passes_the_check(tmp_path, text):
    (file := tmp_path / "shown.yaml").write_text(text, "utf-8")
    flag = next(
        (flag for key, flag in [("keys", "--keys"), ("model_list", "--routes")] if key in yaml.safe_load(text)), None
    )
    secrets = dict.fromkeys(re.findall(r"os\.environ/(\w+)", text), "a-key-for-the-manual")
    result = invoke("check", *filter(None, [flag]), file, **secrets)
    assert "No mistakes found" in result.output


def test_the_case_that_is_shown_can_be_evaluated(tmp_path):
    [text] = blocks("evaluation.md", "json")
    (file := tmp_path / "case.json").write_text(text, "utf-8")
    assert "100.0%" in invoke("eval", file).stdout


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_the_python_that_is_shown_runs(terminal, proxy, page, monkeypatch, tmp_path):
    monkeypatch.setenv("CONTEXT_MODE_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-caller")
    names = {"OpenAI": openai.OpenAI, "Anthropic": type(proxy.anthropic), "messages": [user("Hello.")]}
    for text in blocks(page, "python"):
        exec(text.replace("http://127.0.0.1:8787", proxy.origin), names)
    if "chat" in names:
        with names["context"]:
            assert names["chat"]("Hello.")
    assert names["client"].base_url.port == proxy.port


def test_the_manual_lists_the_routes_that_the_api_describes(proxy):
    def without_names(path):
        return re.sub(r"{\w+}", "{}", path)

    rows = re.findall(r"`((?:GET|POST|PUT|DELETE)[A-Z, ]*) (?:/context)?+(/(?!v1|openapi)[^`\s]+)`", PAGES["api.md"])
    listed = {(method.lower(), without_names(path)) for methods, path in rows for method in methods.split(", ")}
    paths = proxy.http.get("/context/openapi.json").json()["paths"]
    assert listed == {(method, without_names(path)) for path, methods in paths.items() for method in methods}


def test_a_response_has_the_headers_that_the_manual_lists(proxy):
    table = PAGES["api.md"].partition("| response header |")[2].partition("\n\n")[0]
    # That one is there only after a fallback.
    listed = {name.lower() for name in re.findall(r"X-Context-[\w-]+", table)} - {"x-context-degraded"}
    assert listed == {name for name in proxy.chat([user("Hello.")]).headers if name.startswith("x-context-")}
