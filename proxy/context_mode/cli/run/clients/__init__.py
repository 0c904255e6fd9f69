"""The clients that `run` knows. Each module reads one client's settings, and writes none of them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from context_mode.cli.run.clients.aider import Aider
from context_mode.cli.run.clients.claude import ClaudeCode
from context_mode.cli.run.clients.client import ClientProgram
from context_mode.cli.run.clients.codex import Codex
from context_mode.cli.run.clients.generic import Generic
from context_mode.cli.run.clients.opencode import OpenCode

BY_PROGRAM: Mapping[str, type[ClientProgram]] = {
    "claude": ClaudeCode,
    "codex": Codex,
    "opencode": OpenCode,
    "aider": Aider,
}


def client_for(words: Sequence[str], environ: Mapping[str, str], folder: Path) -> ClientProgram:
    program, *arguments = words
    return BY_PROGRAM.get(Path(program).stem, Generic)(program, arguments, environ, folder)
