"""Prints the result of `eval`: a row for each contender, what each policy missed, and how far to trust it."""

import asyncio
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain

import click
from rich.table import Column

from context_mode.cli.printing import counted, echo, echo_json, echo_table, figures, opening, plain_table, progress
from context_mode.errors import ConfigError
from context_mode.evaluation.run import Evaluation
from context_mode.evaluation.scores import Agreement, Coverage, Score

MISSES_SHOWN = 5


def report(evaluation: Evaluation, least: float | None, as_json: bool) -> None:
    """Runs the evaluation and prints it. It fails if a policy, baselines apart, keeps less than `least`."""
    _check(evaluation)
    with progress("Scoring", evaluation.steps) as advance:
        scores = asyncio.run(evaluation.run(advance))
    cases = evaluation.cases
    counts = {
        "cases": len(cases),
        "probes": sum(len(case.probes) for case in cases),
        "skipped": sum(case.skipped for case in cases),
        "conversations": len(evaluation.conversations) - len(cases),
    }
    coverage = evaluation.coverage if counts["conversations"] else None
    agreement = Agreement.of(scores) if evaluation.checks_agreement else None
    if as_json:
        trust = {"coverage": coverage and asdict(coverage), "agreement": agreement and asdict(agreement)}
        echo_json(counts | trust | {"scores": [score.as_json() for score in scores]})
    else:
        echo(_heading(counts, evaluation.coverage) + "\n")
        _print_table(scores, evaluation.config.calls_models)
        for line in chain(*map(_notes, scores), _trust(coverage, scores) if coverage else ()):
            echo(line)
        if agreement:
            echo(_agreement(agreement))
    if least:
        _hold_to(least, [score for score in scores if not score.is_baseline])


def _check(evaluation: Evaluation) -> None:
    is_all_labelled = len(evaluation.cases) == len(evaluation.conversations)
    if not any(case.probes for case in evaluation.cases):
        if is_all_labelled:
            raise ConfigError("The cases hold no probe with evidence, so there is nothing to score.")
        if evaluation.checks_agreement:
            raise click.UsageError("--agreement needs labelled cases, and these conversations have no probes.")
    if not (is_all_labelled or evaluation.turns):
        raise click.UsageError("A conversation with no probes is scored on its replayed turns. Leave --turns 0 out.")


def _hold_to(least: float, policies: list[Score]) -> None:
    short = [
        f"{score.name} had no turn to score" if score.kept is None else f"{score.name} kept {score.kept:.2f}%"
        for score in policies
        if round(score.kept or 0, 2) < least
    ]
    if short:
        raise click.ClickException(f"Under --min {least:g}%: {', '.join(short)}.")


def _heading(counts: dict[str, int], coverage: Coverage) -> str:
    sentences = {
        "cases": "Cases: {cases:,}. Probes: {probes:,}.",
        "skipped": "Skipped, with no evidence to keep: {skipped:,}.",
        "conversations": "Conversations: {conversations:,}. Turns: {turns:,}. With folded text: {folded:,}. "
        "With evidence in it: {with_evidence:,}.",
    }
    return " ".join(text for key, text in sentences.items() if counts[key]).format_map(counts | asdict(coverage))


def _trust(coverage: Coverage, scores: list[Score]) -> Iterator[str]:
    if not coverage.turns:
        yield "\nNo request has a reply after it, so no turn could be scored."
        return
    if not coverage.folded:
        yield "\nNothing was folded, so no turn could be scored. A smaller --window shows what would be kept."
        return
    yield "\nHow far to trust this"
    yield "  The evidence is what each real reply took, in the same words, from folded text alone. It misses"
    yield "  paraphrases and rules that were obeyed in silence, and search by words finds it more easily than those."
    yield "  So a high score does not show that nothing was lost, and a miss is a turn to read."
    for score in scores:
        if not score.is_baseline and (bounds := score.likely_kept):
            likely = f"between {bounds[0]:.0f}% and {bounds[1]:.0f}%"
            yield f"  With {counted(len(score.results), 'turn')} to go by, what {score.name} keeps is likely {likely}."
    if coverage.swapped:
        yield (
            f"  With other conversations in place of the folded text, {coverage.by_chance:,} of "
            f"{counted(coverage.swapped, 'turn')} ({coverage.by_chance / coverage.swapped:.0%}) still seemed to have "
            f"evidence, against {coverage.with_evidence / coverage.folded:.0%} with their own."
        )
    else:
        yield "  Give several conversations to see how often evidence turns up by chance."


def _agreement(found: Agreement) -> str:
    if not (found.lost or found.whole):
        return "\nAgreement: no probe has an `answer`, or a reply after its `upto`."
    return (
        f"\nAgreement: going by the reply alone, a loss shows in {found.lost_and_flagged:,} of the {found.lost:,} "
        f"prompts that lost labelled evidence, and in {found.whole_but_flagged:,} of the {found.whole:,} that did not."
    )


def _print_table(scores: list[Score], asked: bool) -> None:
    headers = ["kept", *(["answered"] if asked else []), "tokens", "cache hit", "missed", "stale only", "failed"]
    table = plain_table(Column("policy/mode"), *figures(*headers))
    for score in scores:
        table.add_row(
            score.name,
            _share(score.kept),
            *([_share(score.answered)] if asked else []),
            "-" if score.tokens is None else f"{score.tokens:,.0f}",
            _share(score.cache_hit),
            *(f"{count:,}" for count in (len(score.missed), score.stale_only, score.failed)),
            style="dim" if score.is_baseline else None,
        )
    echo_table(table)


def _share(per_cent: float | None) -> str:
    return "-" if per_cent is None else f"{per_cent:.1f}%"


def _notes(score: Score) -> Iterator[str]:
    if score.fallbacks:
        yield f"\n{score.name} fell back: " + ", ".join(f"{name} ({n})" for name, n in sorted(score.fallbacks.items()))
    missed = [result for result in score.missed if result.error or not score.is_baseline]
    if missed:
        yield f"\n{score.name} missed:"
    for result in sorted(missed, key=lambda result: result.kept)[:MISSES_SHOWN]:
        where = f"{opening(result.case, 100)}, " + (f"turn {result.turn}" if result.turn else f"probe {result.probe}")
        yield f"  {where}, kept {int(result.kept)}%: {opening(result.question, 70)}"
        yield (
            f"    failed: {opening(result.error, 300)}" if result.error else f"    lost: {opening(result.lost[0], 140)}"
        )
    if len(missed) > MISSES_SHOWN:
        yield f"  and {len(missed) - MISSES_SHOWN:,} more, which --json lists"
