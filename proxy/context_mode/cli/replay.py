"""The `context-mode replay` command."""

from pathlib import Path
from typing import Any

import click

from context_mode.cli.conversations import conversation_flags, conversations_from
from context_mode.cli.flags import TOKENS, policies_flag
from context_mode.context.policy import Mode

MODE = click.Choice([mode.value for mode in Mode], case_sensitive=False)


@click.command("replay")
@conversation_flags
@click.option("--window", type=TOKENS, help="Such as 8192 or 128k. Default: the file's, else the model's, else 4096.")
@click.option("--mode", type=MODE, help="Default: the policy's.")
@click.option("--policy", metavar="NAME", help="Default: coding-agent for a transcript, else the one for the model.")
@policies_flag
@click.option("--model", metavar="NAME", help="Chooses the tokenizer, window and policy. It is not called.")
@click.option("--turn", metavar="N", help="Print this turn's whole prompt, of --case or the first conversation.")
@click.option("--all", "all_rows", is_flag=True, help="Print every row, and not only a screen of them.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    window: int | None,
    mode: str | None,
    policy: str | None,
    policies: Path | None,
    model: str | None,
    turn: str | None,
    all_rows: bool,
    as_json: bool,
    **sources: Any,
) -> None:
    """Show what each turn of a conversation would send. Needs no key and no network, and stores nothing.

    FILES are files, folders or zips: chat exports, request logs, fine-tuning files, ShareGPT, transcripts of Claude
    Code or Codex, or plain messages. Several conversations get a row each.
    """
    # The engine takes a while to load, and `--help` has no need of it.
    from context_mode.cli.replay_report import show_overview, show_table, show_turn
    from context_mode.evaluation.replay import Replayer

    conversations = conversations_from(**(sources if turn is None else sources | {"limit": 1}))
    replayer = Replayer(model, window, policies, policy, Mode(mode) if mode else None)
    if turn is not None:
        show_turn(replayer, conversations[0], turn, as_json)
    elif len(conversations) == 1:
        show_table(replayer, conversations[0], all_rows, as_json)
    else:
        show_overview(replayer, conversations, all_rows, as_json)
