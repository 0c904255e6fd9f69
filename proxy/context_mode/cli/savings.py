"""Defines `context-mode savings`."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import fill
from typing import Any

import click

from context_mode.cli.conversations import tell_passed_over
from context_mode.cli.flags import FILE_OR_FOLDER, TOKENS, json_flag, policies_flag
from context_mode.cli.printing import as_json, counted, echo, opening, progress, table
from context_mode.costs.totals import Counters, summed
from context_mode.costs.verdict import LEAST_DIFFERENCE, Verdict, difference, dollars
from context_mode.engine.config import Config
from context_mode.errors import ConfigError
from context_mode.evaluation.reading.shapes import Reading
from context_mode.evaluation.savings import PURPOSES, SessionSavings, play_sessions
from context_mode.exports.files import sources_in

SESSIONS_SHOWN = 5
WIDTH = 80


@click.command("savings")
@click.argument("paths", nargs=-1, type=FILE_OR_FOLDER)
@click.option("--policy", metavar="NAME", help="Default: coding-agent.")
@policies_flag
@click.option("--window", type=TOKENS, help="Such as 200k. Default: each session's own.")
@json_flag
def command(paths: Sequence[Path], policy: str | None, is_json: bool, **settings: Any) -> None:
    """Say what the proxy would have saved on your coding sessions. Needs no key and no network, and stores nothing.

    PATHS are transcripts of Claude Code or Codex, or folders of them. Default: those in your home folder.
    """
    reading = Reading(paths := paths or _usual_folders())
    with progress("Replaying transcripts", sum(1 for _ in sources_in(paths))) as advance:
        played = asyncio.run(play_sessions(reading.found(advance), Config(calls_models=False, **settings), policy))
    tell_passed_over(reading.passed_over)
    priced = sorted((one for one in played if any(one.paid.values())), key=lambda one: -sum(one.paid.values()))
    # Shares of unknown prices cannot be added to dollars.
    if not (sessions := [one for one in priced if one.in_dollars] or priced):
        lack = "has both recorded usage and a model with a known price" if played else "was found"
        raise ConfigError(f"No session of Claude Code or Codex in {reading.name} {lack}. For chats, use `replay`.")
    paid, ours = summed(one.paid for one in sessions), summed(one.with_proxy for one in sessions)
    before, after, left_out = sum(paid.values()), sum(ours.values()), len(played) - len(sessions)
    verdict = _verdict(sessions, before, after)
    if is_json:
        totals = {"paid": before, "with_proxy": after} if sessions[0].in_dollars else {"paid": None, "with_proxy": None}
        by_purpose = {key: (paid[key] / before, ours[key] / before) for key in PURPOSES}
        shares = {"cost_share": after / before, "by_purpose": by_purpose}
        echo(as_json({"verdict": verdict, **totals, **shares, "sessions": sessions, "left_out": left_out}))
    else:
        echo(fill(str(verdict), WIDTH, break_on_hyphens=False), *_tables(sessions, paid, ours))
        echo("", *(fill(note, WIDTH) for note in _notes(sessions, left_out)))


def _tables(sessions: Sequence[SessionSavings], paid: Counters, ours: Counters) -> Iterator[str]:
    """Lays out the costs by purpose, and then the costliest sessions."""
    before, after = sum(paid.values()), sum(ours.values())

    def amount(cost: float) -> str:
        return f"${cost:,.2f}" if sessions[0].in_dollars else f"{cost / before:.0%}"

    rows = [(label, amount(paid[key]), amount(ours[key])) for key, label in PURPOSES.items() if paid[key] or ours[key]]
    rows.append(("In all", amount(before), amount(after)))
    yield from ["", *table(("what for", "paid", "with the proxy"), rows)]
    if len(sessions) > 1:
        costliest = (
            (opening(one.title or one.id, 44), one.calls, amount(sum(one.paid.values())), difference(one.cost_share))
            for one in sessions[:SESSIONS_SHOWN]
        )
        yield from ["", *table(("costliest sessions", "calls", "paid", "with the proxy"), costliest)]


def _usual_folders() -> list[Path]:
    claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude", "projects")
    codex = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex", "sessions")
    if not (found := list(filter(Path.is_dir, [claude, codex, codex.with_name("archived_sessions")]))):
        raise ConfigError(f"There are no transcripts in {claude} or {codex}. Name the folder that holds yours.")
    return found


def _verdict(sessions: Sequence[SessionSavings], paid: float, cost: float) -> Verdict:
    these = "this session" if len(sessions) == 1 else f"these {len(sessions):,} sessions"
    amounts = f"{dollars(cost)} in place of {dollars(paid)}: " if sessions[0].in_dollars else ""
    figures = f"With it, {these} would have cost about {amounts}{difference(cost / paid)}."
    if cost / paid <= 1 - LEAST_DIFFERENCE:
        step = f"To use it, run `context-mode run -- {sessions[0].client}`."
        return Verdict("worth_it", "The proxy is worth it.", figures, step)
    is_short, costs_more = not any(one.proxy_compactions for one in sessions), cost / paid >= 1 + LEAST_DIFFERENCE
    step = "None was long enough to compact. " * is_short + "Keep using your client as it is."
    return Verdict("costs_more" if costs_more else "not_worth_it", "The proxy is not worth it for you.", figures, step)


def _notes(sessions: Sequence[SessionSavings], left_out: int) -> Iterator[str]:
    ours, theirs = sum(one.proxy_compactions for one in sessions), sum(one.client_compactions for one in sessions)
    yield f"The proxy would have compacted {counted(ours, 'time')}, where the clients did {counted(theirs, 'time')}."
    if edits := sum(one.edits for one in sessions):
        lost = sum(one.edits_without_text for one in sessions)
        yield f"Of {counted(edits, 'edit')}, {lost:,} would have lacked their file's text and needed another read."
    if len(sessions) > 1 and (dearer := [one.cost_share for one in sessions if one.cost_share >= 1.01]):
        yield f"{counted(len(dearer), 'session')} would have cost more, at worst {difference(max(dearer))}."
    if refused := sum(one.refused for one in sessions):
        yield f"The policy would have refused {counted(refused, 'call')}, counted here at what was paid."
    if left_out:
        yield f"Left out: {counted(left_out, 'session')} with no recorded usage or no known price."
    for model, earlier in dict(pair for one in sessions for pair in one.priced_as.items()).items():
        yield f"{model} has no listed price, so it is priced as {earlier}."
    basis = "list prices" if sessions[0].in_dollars else "shares, since the model has no listed price"
    plan = " On a subscription, you save usage and not money." * any(one.has_subscription for one in sessions)
    yield f"These are {basis}.{plan} This assumes the same replies."
