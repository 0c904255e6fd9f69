"""The entry point. Commands are imported when asked for, so that `--help` and `check` start at once."""

from importlib import import_module
from typing import Any

import click

from context_mode.errors import ContextModeError

COMMANDS = {
    "serve": "Run the proxy.",
    "run": "Run a coding agent, or any client, through a proxy of its own.",
    "inspect": "Open the inspector, with or without a running server.",
    "check": "Check policy, route and key files.",
    "savings": "Say what the proxy would have saved on your coding sessions.",
    "replay": "Show what each turn of a conversation would send.",
    "eval": "Score policies and modes on your own conversations.",
    "stats": "Show traffic, cost and suggested thresholds.",
    "sessions": "See, steer and undo what was done in a session.",
    "knowledge": "Manage documents and long-term rules.",
    "memory": "Search, import and remove what is remembered of a person.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"context_mode.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ContextModeError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="context-mode-proxy")
def main() -> None:
    """A proxy for OpenAI and Anthropic clients that keeps long conversations inside the window."""
