"""Prints the result of `replay`: a row for each conversation or each request, or one request's whole prompt."""

import asyncio
from collections.abc import Sequence
from dataclasses import asdict, astuple
from heapq import nlargest

from rich.table import Column

from context_mode.cli.printing import (
    echo,
    echo_json,
    echo_table,
    figures,
    inert,
    opening,
    plain_console,
    plain_table,
    progress,
)
from context_mode.cli.request_reports import material
from context_mode.errors import ConfigError
from context_mode.evaluation.cases import Conversation
from context_mode.evaluation.recordings import FILLER, STAND_IN
from context_mode.evaluation.replay import Replayed, Replayer, ReplayStep, requests_in
from context_mode.formats.entries import read_message
from context_mode.formats.message import Json

# In a narrower terminal the messages are left out, and the figures stay whole.
WIDE = 130
SCREEN_ROWS = 30


def show_table(replayer: Replayer, conversation: Conversation, all_rows: bool, as_json: bool) -> None:
    (replayed,) = _run(replayer, [conversation])
    if as_json:
        return echo_json(_about(replayed) | {"turns": list(map(asdict, replayed.steps))})
    if conversation.title or conversation.created:
        echo(opening(", ".join(filter(None, (conversation.id, _dates(conversation), conversation.title))), 200))
    echo(f"{_settings([replayed])}\n")
    steps = replayed.steps
    if not all_rows and len(steps) > SCREEN_ROWS:
        # The request before a compaction shows how large the prompt had grown.
        events = [at for at, step in enumerate(steps) if step.compacted or not step.tokens_after]
        chosen = {0, len(steps) - 1, *(at - back for at in events[-SCREEN_ROWS // 2 + 1 :] for back in (0, 1) if at)}
        steps = [steps[at] for at in sorted(chosen)]
    _print_table(steps)
    if len(steps) < len(replayed.steps):
        echo("Shown: the first and last requests, and those at the latest compactions and refusals. --all shows all.")
    return echo(f"\n{_totals(replayed.steps)}\nAdd --turn N to read a turn's whole prompt.")


def show_overview(replayer: Replayer, conversations: Sequence[Conversation], all_rows: bool, as_json: bool) -> None:
    replays = _run(replayer, conversations)
    rows = [_about(replayed) | _counts(replayed.steps) for replayed in replays]
    if as_json:
        return echo_json(_about(replays[0]) | {"turns": list(map(asdict, replays[0].steps)), "conversations": rows})
    echo(f"{_settings(replays)}\n")
    if all_rows or len(replays) <= SCREEN_ROWS // 2:
        _print_overview(replays)
    else:
        _print_overview(nlargest(SCREEN_ROWS // 2, replays, key=lambda one: _counts(one.steps)["tokens_before"]))
        echo(f"Shown: the {SCREEN_ROWS // 2} with the most tokens. --all shows all.")
    totals = _totals([step for replayed in replays for step in replayed.steps])
    return echo(f"\nConversations: {len(replays):,}. {totals}\nAdd --case ID to see one conversation's turns.")


def show_turn(replayer: Replayer, conversation: Conversation, turn: str, as_json: bool) -> None:
    names = [name for name, _ in requests_in(conversation)]
    if turn not in names:
        listed = f" The table lists them, {names[0]} to {names[-1]}." if names else ""
        raise ConfigError(f"No request was sent at turn {turn!r}.{listed}")
    with progress("Replaying", names.index(turn) + 1) as advance:
        (replayed,) = asyncio.run(replayer.run([conversation], advance, turn))
    step = replayed.steps[-1]
    if as_json:
        return echo_json(asdict(step) | {"messages": replayed.prompt})
    echo(f"turn {turn}: {step.tokens_before:,} tokens become {step.tokens_after:,}; {step.route}, {_why(step)}")
    for line in material(step.material):
        echo(line)
    for message in map(read_message, replayed.prompt):
        # The indent keeps a message from passing for a heading.
        before, stand_in, after = message.full_text.partition(STAND_IN)
        lines = (f"  {line}".rstrip() for line in inert(before + stand_in + after.replace(FILLER, "")).split("\n"))
        echo("\n".join(["", f"[{message.role}]", *lines]))
    return None


def _run(replayer: Replayer, conversations: Sequence[Conversation]) -> list[Replayed]:
    with progress("Replaying", sum(len(one.request_lengths()) for one in conversations)) as advance:
        replays = asyncio.run(replayer.run(conversations, advance))
    if not (steps := [step for replayed in replays for step in replayed.steps]):
        raise ConfigError("There is no user message, so no request would be sent.")
    if not any(step.tokens_after for step in steps):
        raise ConfigError(f"{steps[0].reason} The window is set with --window.")
    return replays


def _about(replayed: Replayed) -> Json:
    conversation = replayed.conversation
    return {
        "id": conversation.id,
        "title": conversation.heading,
        "created": conversation.created and conversation.created.isoformat(),
        "updated": conversation.updated and conversation.updated.isoformat(),
        "model": replayed.model,
        "policy": replayed.options.policy,
        "mode": replayed.options.mode,
        "window": replayed.window,
    }


def _settings(replays: Sequence[Replayed]) -> str:
    described = list(map(_about, replays))
    names = ("model", "policy", "mode", "window")
    values = {name: dict.fromkeys(str(about[name]) for about in described if about[name]) for name in names}
    return opening(", ".join(f"{name} {' or '.join(found)}" for name, found in values.items() if found), 600)


def _dates(conversation: Conversation) -> str:
    days = (f"{moment:%Y-%m-%d}" for moment in (conversation.created, conversation.updated) if moment)
    return " to ".join(dict.fromkeys(days))


def _counts(steps: Sequence[ReplayStep]) -> dict[str, int]:
    return {
        "requests": len(steps),
        "compactions": sum(step.compacted for step in steps),
        "recalls": sum(bool(step.recalled_turns) for step in steps),
        "refused": sum(not step.tokens_after for step in steps),
        "tokens_before": sum(step.tokens_before for step in steps),
        "tokens_after": sum(step.tokens_after for step in steps),
    }


def _print_overview(replays: Sequence[Replayed]) -> None:
    """Prints a row for each conversation. In a narrow terminal, the title goes under the id."""
    wide = plain_console().width >= WIDE
    about = [Column("last used", no_wrap=True), Column("title", max_width=40, no_wrap=True)] if wide else []
    names = ("requests", "compactions", "recalls", "refused") if wide else ("req.", "comp.", "rec.", "ref.")
    table = plain_table(Column("id", overflow="fold"), *about, *figures(*names, "before", "after"))
    for replayed in replays:
        conversation = replayed.conversation
        name = opening(conversation.id, 100)
        title = opening(conversation.heading, 40 if wide else 34)
        day = f"{conversation.updated:%Y-%m-%d}" if conversation.updated else "-"
        counts = (f"{count:,}" if count else "-" for count in _counts(replayed.steps).values())
        table.add_row(*((name, day, title) if wide else [f"{name}\n  {title}"]), *counts)
    echo_table(table)


def _print_table(steps: list[ReplayStep]) -> None:
    wide = plain_console().width >= WIDE
    newest = [Column("newest message", max_width=32, no_wrap=True)] if wide else []
    sizes = figures("before", "after", "constraints" if wide else "con.", "memory", "tail", "recall")
    table = plain_table(
        *figures("turn"), *newest, *sizes, Column("route", no_wrap=True), Column("reason", overflow="fold")
    )
    for step in steps:
        counts = (step.tokens_before, step.tokens_after, *astuple(step.layers))
        table.add_row(
            step.turn,
            *([opening(step.newest, 40)] if wide else []),
            *(f"{count:,}" if count else "-" for count in counts),
            step.route,
            _why(step),
            style="bold" if step.compacted else None,
        )
    echo_table(table)


def _why(step: ReplayStep) -> str:
    notes = [f"COMPACTION: {step.reason}" if step.compacted else step.reason, *step.fallbacks]
    if turns := step.recalled_turns:
        notes.append(f"recalls {', '.join(map(str, turns))}" if len(turns) <= 5 else f"recalls {len(turns)} turns")
    return "; ".join(notes)


def _totals(steps: list[ReplayStep]) -> str:
    counts = _counts(steps)
    return (
        "Requests: {requests:,}. Compactions: {compactions:,}. With recall: {recalls:,}. "
        "Tokens sent: {tokens_after:,} of {tokens_before:,} ({share:.0%}). Largest prompt: {largest:,}."
    ).format(
        **counts,
        share=counts["tokens_after"] / counts["tokens_before"],
        largest=max(step.tokens_after for step in steps),
    )
