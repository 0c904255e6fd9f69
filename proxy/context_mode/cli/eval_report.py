"""What `context-mode eval` prints: a row for each contender, then the probes that each policy missed."""

import asyncio
from collections.abc import Iterator

import click
from rich.table import Column

from context_mode.cli.reports import echo, echo_json, echo_table, figures, one_line, plain_table, progress
from context_mode.evaluation.run import Evaluation
from context_mode.evaluation.scores import Score

MISSES_SHOWN = 5


def report(evaluation: Evaluation, least: float | None, as_json: bool) -> None:
    """Fails if a policy keeps less than `least`. The baselines are not held to it."""
    with progress("Scoring", evaluation.steps) as advance:
        scores = asyncio.run(evaluation.run(advance))
    cases, policies = evaluation.cases, [score for score in scores if not score.is_baseline]
    counts = {"cases": len(cases), "probes": len(scores[0].results), "skipped": sum(case.skipped for case in cases)}
    if as_json:
        echo_json(counts | {"scores": [score.as_json() for score in scores]})
    else:
        skipped = " Skipped, with no evidence to keep: {skipped:,}." if counts["skipped"] else ""
        echo(f"Cases: {{cases:,}}. Probes: {{probes:,}}.{skipped}\n".format_map(counts))
        _print_table(scores, evaluation.config.calls_models)
        for line in (line for score in scores for line in _notes(score)):
            echo(line)
    if short := [f"{score.name} kept {score.kept:.2f}%" for score in policies if round(score.kept, 2) < (least or 0)]:
        raise click.ClickException(f"Under --min {least:g}%: {', '.join(short)}.")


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
        where = f"{one_line(result.case, 40)}, probe {result.probe}"
        yield f"  {where}, kept {int(result.kept)}%: {one_line(result.question, 70)}"
        yield (
            f"    failed: {one_line(result.error, 300)}"
            if result.error
            else f"    lost: {one_line(result.lost[0], 100)}"
        )
    if len(missed) > MISSES_SHOWN:
        yield f"  and {len(missed) - MISSES_SHOWN:,} more, which --json lists"
