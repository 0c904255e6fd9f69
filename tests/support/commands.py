"""`context-mode` commands run in the test's own process, with none of the machine's keys or settings."""

import os
from pathlib import Path

from click.testing import CliRunner

from context_mode.cli.main import main

EXAMPLES = Path(__file__).parents[2] / "examples"


def invoke(*arguments, **variables):
    unset = {name: None for name in os.environ if name.startswith("CONTEXT_MODE_") or name.endswith("_API_KEY")}
    return CliRunner().invoke(main, list(map(str, arguments)), env=unset | variables, catch_exceptions=False)
