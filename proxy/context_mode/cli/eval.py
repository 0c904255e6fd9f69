"""The `context-mode eval` command."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from context_mode.cli.conversations import conversation_flags, conversations_from
from context_mode.cli.flags import FILE, TOKENS, flag, policies_flag
from context_mode.cli.replay import MODE
from context_mode.context.policy import Mode
from context_mode.engine.config import Config


def _per_cent(text: str) -> float:
    number = text.strip().rstrip("%％")
    try:
        value = float(number)
    except ValueError:
        raise click.BadParameter(f"cannot read {text!r}; write a share such as 90 or 90%") from None
    if 0 < value <= 1 and number == text.strip():
        raise click.BadParameter(f"{text} could mean {value * 100:g}% or {value:g}%; write it with the % sign")
    if not 0 <= value <= 100:
        raise click.BadParameter(f"{text} is not between 0 and 100")
    return value


@click.command("eval")
@conversation_flags
@click.option(
    "--policy", "names", metavar="NAME", multiple=True, help="Repeatable. Default: the one that suits the files."
)
@click.option("--mode", "modes", type=MODE, multiple=True, help="Repeatable. Default: each policy's own.")
@policies_flag
@click.option("--window", type=TOKENS, help="Such as 8192 or 128k. Default: the file's, else its model's, else 8192.")
@click.option("--turns", type=click.IntRange(0), default=60, show_default=True, help="Last requests to replay.")
@click.option("--model", metavar="NAME", help="Also ask this model every probe, and score its answers.")
@flag("--upstream", "The model's OpenAI-compatible base URL, which ends in /v1.", metavar="URL")
@flag("--routes", "A file with a LiteLLM model_list.", type=FILE)
@click.option("--max-tokens", type=click.IntRange(1), default=256, show_default=True, help="Room for an answer.")
@click.option("--min", "least", type=_per_cent, metavar="SHARE", help="Fail if a policy keeps less: 90 or 90%.")
@click.option("--agreement", is_flag=True, help="On labelled cases: how well a reply alone shows what was lost.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every probe.")
def command(
    names: tuple[str, ...],
    modes: tuple[str, ...],
    policies: Path | None,
    window: int | None,
    turns: int,
    model: str | None,
    upstream: str | None,
    routes: Path | None,
    max_tokens: int,
    least: float | None,
    agreement: bool,
    as_json: bool,
    **sources: Any,
) -> None:
    """Score policies and modes on your own conversations, beside a sliding window and BM25.

    FILES are files, folders or zips that hold anything that `replay` reads, or labelled cases. A conversation with
    no labels is scored by what its real replies used. Without --model, nothing leaves this machine.
    """
    # The engine takes a while to load, and `--help` has no need of it.
    from context_mode.cli.eval_report import report
    from context_mode.engine.standalone import DEFAULT_MODEL
    from context_mode.evaluation.run import Evaluation, contenders_for

    config = Config(window=window, policies=policies, calls_models=False)
    if model:
        config = replace(config, upstream=upstream, routes=routes, calls_models=True)
    elif ParameterSource.COMMANDLINE in map(click.get_current_context().get_parameter_source, ("upstream", "routes")):
        raise click.UsageError("--upstream and --routes say where a model is. Name the one to ask with --model.")
    conversations = conversations_from(**sources)
    suited = list(dict.fromkeys(conversation.policy for conversation in conversations))
    contenders = contenders_for(config, model or DEFAULT_MODEL, names or suited, list(map(Mode, modes)))
    evaluation = Evaluation(conversations, contenders, config, model, max_tokens, turns, agreement)
    report(evaluation, least, as_json)
