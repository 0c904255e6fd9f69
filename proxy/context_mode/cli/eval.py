"""Defines `context-mode eval`, which prints a row for each contender, what it missed, and how far to trust that."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import click
from click.core import ParameterSource

from context_mode.cli.conversations import MODE, conversation_flags, conversations_from
from context_mode.cli.flags import TOKENS, json_flag, model_flags, policies_flag
from context_mode.cli.printing import as_json, counted, echo, opening, progress, section, table
from context_mode.engine.config import Config
from context_mode.engine.standalone import DEFAULT_MODEL
from context_mode.errors import ConfigError
from context_mode.evaluation.comparison import Coverage, EvalRun
from context_mode.evaluation.contenders import contenders_for
from context_mode.evaluation.scores import Score

MISSES_SHOWN = 5
CAVEAT = """The evidence is what each real reply took, in the same words, from folded text alone. It misses
paraphrases and rules that were obeyed in silence, and search by words finds it more easily than those.
So a high score does not show that nothing was lost, and a miss is a turn to read."""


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
@click.option("--policy", metavar="NAME", multiple=True, help="Repeatable. Default: the one that suits the files.")
@click.option("--mode", type=MODE, multiple=True, help="Repeatable. Default: each policy's own.")
@policies_flag
@click.option("--window", type=TOKENS, help="Such as 8192 or 128k. Default: the file's, else its model's, else 8192.")
@click.option("--turns", type=click.IntRange(0), default=60, show_default=True, help="Last requests to replay.")
@click.option("--model", metavar="NAME", help="Also ask this model every probe, and score its answers.")
@model_flags
@click.option("--max-tokens", type=click.IntRange(1), default=256, show_default=True, help="Room for an answer.")
@click.option("--min", "least", type=_per_cent, metavar="SHARE", help="Fail if a policy keeps less: 90 or 90%.")
@click.option("--agreement", is_flag=True, help="On labelled cases: how well a reply alone shows what was lost.")
@json_flag
def command(least: float | None, is_json: bool, **flags: Any) -> None:
    """Score policies and modes on your own conversations, beside a sliding window and BM25.

    FILES are files, folders or zips that hold anything that `replay` reads, or labelled cases. A conversation with
    no labels is scored by what its real replies used. Without --model, nothing leaves this machine.
    """
    comparison = _comparison(**flags)
    with progress("Scoring", comparison.steps) as advance:
        scores = asyncio.run(comparison.run(advance))
    cases = [one for one in comparison.conversations if one.is_case]
    counts = {
        "cases": len(cases),
        "probes": sum(len(case.probes or ()) for case in cases),
        "skipped": sum(case.skipped for case in cases),
        "conversations": len(comparison.conversations) - len(cases),
    }
    coverage = comparison.coverage if counts["conversations"] else None
    agreement = _agreement(scores) if comparison.checks_agreement else None
    if is_json:
        echo(as_json(counts | {"coverage": coverage, "agreement": agreement, "scores": scores}))
    else:
        echo(" ".join(_heading(coverage, **counts)), "", *_scores(scores, comparison.model))
        if coverage:
            echo(*_trust(coverage, scores))
        if agreement:
            echo(_agreement_line(**agreement))
    if least and (short := [score for score in scores if not score.baseline and (score.kept or 0) < least]):
        kept = (one.name + (" had no turn to score" if one.kept is None else f" kept {one.kept:.2f}%") for one in short)
        raise click.ClickException(f"Under --min {least:g}%: {', '.join(kept)}.")


def _comparison(model: str | None, max_tokens: int, turns: int, agreement: bool, **flags: Any) -> EvalRun:
    """Sets up the run that the flags ask for, and refuses any that cannot apply."""
    config = Config(window=flags.pop("window"), policies=flags.pop("policies"), calls_models=bool(model))
    routing = {name: flags.pop(name) for name in ("upstream", "routes")}
    policies, modes = flags.pop("policy"), flags.pop("mode")
    if not model and ParameterSource.COMMANDLINE in map(click.get_current_context().get_parameter_source, routing):
        raise click.UsageError("--upstream and --routes say where a model is. Name the one to ask with --model.")
    conversations = conversations_from(**flags)
    if agreement and not any(conversation.probes for conversation in conversations):
        raise click.UsageError("--agreement needs labelled cases, and these conversations have no probes.")
    if all(conversation.probes == [] for conversation in conversations):
        raise ConfigError("The cases hold no probe with evidence, so there is nothing to score.")
    if not (turns or all(conversation.is_case for conversation in conversations)):
        raise click.UsageError("A conversation with no probes is scored on its replayed turns. Leave --turns 0 out.")
    suited = dict.fromkeys(conversation.policy for conversation in conversations)
    contenders = contenders_for(config, model or DEFAULT_MODEL, policies or suited, modes)
    config = replace(config, **routing) if model else config
    return EvalRun(conversations, contenders, config, model, max_tokens, turns, agreement)


def _heading(coverage: Coverage | None, cases: int, probes: int, skipped: int, conversations: int) -> Iterator[str]:
    if cases:
        yield f"Cases: {cases:,}. Probes: {probes:,}."
    if skipped:
        yield f"Skipped, with no evidence to keep: {skipped:,}."
    if coverage:
        yield f"Conversations: {conversations:,}. Turns: {coverage.turns:,}."
        yield f"With folded text: {coverage.folded:,}. With evidence in it: {coverage.with_evidence:,}."


def _scores(scores: Sequence[Score], model: str | None) -> Iterator[str]:
    def share(per_cent: float | None) -> str | None:
        return None if per_cent is None else f"{per_cent:.1f}%"

    rows = []
    for one in scores:
        row: dict[str, object] = {"policy/mode": one.name, "kept": share(one.kept)}
        if model:
            row["answered"] = share(one.answered)
        row |= {"tokens": one.tokens and round(one.tokens), "cache hit": share(one.cache_hit)}
        rows.append(row | {"missed": one.missed, "stale only": one.stale_only, "failed": one.failed})
    yield from table(list(rows[0]), (row.values() for row in rows), rule="─")
    for score in scores:
        if fallbacks := sorted(Counter(name for result in score.probes for name in result.fallbacks).items()):
            yield f"\n{score.name} fell back: " + ", ".join(f"{name} ({count})" for name, count in fallbacks)
        yield from section(f"{score.name} missed:", _misses(score))


def _misses(score: Score) -> Iterator[str]:
    missed = [result for result in score.probes if result.error or (result.kept < 100 and not score.baseline)]
    for one in sorted(missed, key=lambda result: result.kept)[:MISSES_SHOWN]:
        where = f"turn {one.turn}" if one.turn else f"probe {one.probe}"
        yield f"{opening(one.case, 100)}, {where}, kept {int(one.kept)}%: {opening(one.question, 70)}"
        yield f"  failed: {opening(one.error, 300)}" if one.error else f"  lost: {opening(one.lost[0], 140)}"
    if len(missed) > MISSES_SHOWN:
        yield f"and {len(missed) - MISSES_SHOWN:,} more, which --json lists"


def _trust(coverage: Coverage, scores: Sequence[Score]) -> list[str]:
    if not coverage.turns:
        return ["\nNo request has a reply after it, so no turn could be scored."]
    if not coverage.folded:
        return ["\nNothing was folded, so no turn could be scored. A smaller --window shows what would be kept."]
    lines, chance = [CAVEAT], "Give several conversations to see how often evidence turns up by chance."
    for score in scores:
        if not score.baseline and score.kept_interval:
            likely = "likely between {:.0f}% and {:.0f}%".format(*score.kept_interval)
            lines.append(f"With {counted(len(score.probes), 'turn')} to go by, what {score.name} keeps is {likely}.")
    if coverage.swapped:
        chance = (
            f"With other conversations in place of the folded text, {coverage.by_chance:,} of "
            f"{counted(coverage.swapped, 'turn')} ({coverage.by_chance / coverage.swapped:.0%}) still seemed to have "
            f"evidence, against {coverage.with_evidence / coverage.folded:.0%} with their own."
        )
    return section("How far to trust this", [*lines, chance])


def _agreement(scores: Sequence[Score]) -> dict[str, int]:
    """Counts labelled prompts by what their labels say, and by whether the reply alone shows a loss."""
    judged = [(one.kept, one.flagged) for score in scores for one in score.probes if one.flagged is not None]
    lost, whole = [flag for kept, flag in judged if kept < 100], [flag for kept, flag in judged if kept == 100]
    return {"lost": len(lost), "lost_and_flagged": sum(lost), "whole": len(whole), "whole_but_flagged": sum(whole)}


def _agreement_line(lost: int, lost_and_flagged: int, whole: int, whole_but_flagged: int) -> str:
    if not (lost or whole):
        return "\nAgreement: no probe has an `answer`, or a reply after its `upto`."
    return (
        f"\nAgreement: going by the reply alone, a loss shows in {lost_and_flagged:,} of the {lost:,} "
        f"prompts that lost labelled evidence, and in {whole_but_flagged:,} of the {whole:,} that did not."
    )
