"""`context-mode replay`."""

from pathlib import Path

import click

from context_mode.cli.flags import FILE, TOKENS, policies_flag
from context_mode.context.policy import Mode

MODE = click.Choice([mode.value for mode in Mode], case_sensitive=False)


@click.command("replay")
@click.argument("file", type=FILE)
@click.option("--window", type=TOKENS, help="Such as 8192 or 128k. Default: the file's, else the model's, else 4096.")
@click.option("--mode", type=MODE, help="Default: the policy's.")
@click.option("--policy", metavar="NAME", help="Default: the one for the model.")
@policies_flag
@click.option("--model", metavar="NAME", help="Chooses the tokenizer, window and policy. It is not called.")
@click.option("--case", metavar="ID", help="Which conversation, in a file of several. Default: the first.")
@click.option("--turn", metavar="N", help="Print this turn's whole prompt.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    file: Path,
    window: int | None,
    mode: str | None,
    policy: str | None,
    policies: Path | None,
    model: str | None,
    case: str | None,
    turn: str | None,
    as_json: bool,
) -> None:
    """Show what each turn of a conversation would send. Needs no key and no network, and stores nothing.

    FILE holds a JSON array of messages, a message on each line, a request body, or a case.
    """
    # The engine takes a while to load, and `--help` has no need of it.
    from context_mode.cli.replay_report import Replay
    from context_mode.evaluation.formats import read_conversation

    run = Replay.of(read_conversation(file, case), model, window, policies, policy, Mode(mode) if mode else None)
    if turn is None:
        run.show_table(as_json)
    else:
        run.show_turn(turn, as_json)
