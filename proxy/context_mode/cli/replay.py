"""Defines `context-mode replay`, which prints a row for each conversation or each request, or one whole prompt."""

import asyncio
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple
from heapq import nlargest
from typing import Any

import click

from context_mode.cli.conversations import MODE, conversation_flags, conversations_from
from context_mode.cli.flags import TOKENS, json_flag, policies_flag
from context_mode.cli.printing import as_json, echo, indented, opening, progress, table
from context_mode.cli.reports import material
from context_mode.engine.config import Config
from context_mode.errors import ConfigError
from context_mode.evaluation.recordings import FILLER, STAND_IN
from context_mode.evaluation.replay import Replay, Replayer, ReplayStep
from context_mode.formats.entries import read_message
from context_mode.formats.message import Json

# In a narrower terminal the messages and titles are left out, so that the figures stay in line.
WIDE = 130
SCREEN_ROWS = 30


@click.command("replay")
@conversation_flags
@click.option("--window", type=TOKENS, help="Such as 8192 or 128k. Default: the file's, else the model's, else 4096.")
@click.option("--mode", type=MODE, help="Default: the policy's.")
@click.option("--policy", metavar="NAME", help="Default: coding-agent for a transcript, else the one for the model.")
@policies_flag
@click.option("--model", metavar="NAME", help="Chooses the tokenizer, window and policy. It is not called.")
@click.option("--turn", metavar="N", help="Print this turn's whole prompt, of --case or the first conversation.")
@click.option("--all", "all_rows", is_flag=True, help="Print every row, and not only a screen of them.")
@json_flag
def command(turn: str | None, all_rows: bool, is_json: bool, **flags: Any) -> None:
    """Show what each turn of a conversation would send. Needs no key and no network, and stores nothing.

    FILES are files, folders or zips: chat exports, request logs, fine-tuning files, ShareGPT, transcripts of Claude
    Code or Codex, or plain messages. Several conversations get a row each.
    """
    config = Config(window=flags.pop("window"), policies=flags.pop("policies"), calls_models=False)
    replayer = Replayer(config, flags.pop("model"), flags.pop("policy"), flags.pop("mode"), turn)
    flags["limit"] = 1 if turn else flags["limit"]
    conversations = conversations_from(**flags)
    if not (names := [name for one in conversations for name in one.requests()]):
        raise ConfigError("There is no user message, so no request would be sent.")
    if turn and turn not in names:
        raise ConfigError(f"No request was sent at turn {turn!r}. The table lists them, {names[0]} to {names[-1]}.")
    with progress("Replaying", names.index(turn) + 1 if turn else len(names)) as advance:
        replays = asyncio.run(replayer.run(conversations, advance))
    first, steps = replays[0], [step for replay in replays for step in replay.steps]
    if turn and is_json:
        echo(as_json(asdict(steps[-1]) | {"messages": first.last_prompt}))
    elif turn:
        echo(*_prompt(first))
    elif not any(step.tokens_after for step in steps):
        raise ConfigError(f"{steps[0].reason} The window is set with --window.")
    elif is_json:
        several = {"conversations": [_about(one) | _counts(one.steps) for one in replays]} if replays[1:] else {}
        echo(as_json(_about(first) | {"turns": first.steps} | several))
    else:
        is_wide = not sys.stdout.isatty() or shutil.get_terminal_size().columns >= WIDE
        echo(*(_overview(replays, all_rows, is_wide) if len(replays) > 1 else _turns(first, all_rows, is_wide)))


def _prompt(replay: Replay) -> Iterator[str]:
    step = replay.steps[-1]
    yield f"turn {step.turn}: {step.tokens_before:,} tokens become {step.tokens_after:,}; {step.route}, {_why(step)}"
    yield from material(step.material)
    for message in map(read_message, replay.last_prompt):
        before, stand_in, after = message.full_text.partition(STAND_IN)
        yield from ("", f"[{message.role}]", *indented([before + stand_in + after.replace(FILLER, "")]))


def _turns(replay: Replay, all_rows: bool, is_wide: bool) -> Iterator[str]:
    conversation, steps, rows = replay.conversation, replay.steps, []
    if conversation.title or conversation.created:
        days = dict.fromkeys(f"{moment:%Y-%m-%d}" for moment in (conversation.created, conversation.updated) if moment)
        yield opening(", ".join(filter(None, (conversation.id, " to ".join(days), conversation.title))), 200)
    yield _settings([replay])
    if not all_rows and len(steps) > SCREEN_ROWS:
        # The request before a compaction shows how large the prompt had grown.
        events = [at for at, step in enumerate(steps) if step.compacted or not step.tokens_after]
        chosen = {0, len(steps) - 1, *(at - back for at in events[-SCREEN_ROWS // 2 + 1 :] for back in (0, 1) if at)}
        steps = [steps[at] for at in sorted(chosen)]
    for step in steps:
        sizes = (count or None for count in (step.tokens_before, step.tokens_after, *astuple(step.layers)))
        rows.append((step.turn, *[opening(step.newest, 32)] * is_wide, *sizes, step.route, _why(step)))
    layers = "constraints" if is_wide else "con.", "memory", "tail", "recall"
    yield from table(("turn", *["newest message"] * is_wide, "before", "after", *layers, "route", "reason"), rows)
    if len(steps) < len(replay.steps):
        yield "Shown: the first and last requests, and those at the latest compactions and refusals. --all shows all."
    yield f"\n{_totals(replay.steps)}\nAdd --turn N to read a turn's whole prompt."


def _overview(replays: Sequence[Replay], all_rows: bool, is_wide: bool) -> Iterator[str]:
    yield _settings(replays)
    shown, rows = replays, []
    if not all_rows and len(replays) > SCREEN_ROWS // 2:
        shown = nlargest(SCREEN_ROWS // 2, replays, key=lambda one: _counts(one.steps)["tokens_before"])
    for replay in shown:
        about, counts = _about(replay), (count or None for count in _counts(replay.steps).values())
        described = (about["updated"] or "")[:10], opening(about["title"], 40)
        rows.append((opening(about["id"], 100), *described * is_wide, *counts))
    wide = "last used", "title", "requests", "compactions", "recalls", "refused"
    yield from table(("id", *(wide if is_wide else ("req.", "comp.", "rec.", "ref.")), "before", "after"), rows)
    if shown is not replays:
        yield f"Shown: the {len(shown)} with the most tokens. --all shows all."
    totals = _totals([step for replay in replays for step in replay.steps])
    yield f"\nConversations: {len(replays):,}. {totals}\nAdd --case ID to see one conversation's turns."


def _about(replay: Replay) -> Json:
    conversation, window = replay.conversation, next(filter(None, (step.window for step in replay.steps)), None)
    created, updated = (moment and moment.isoformat() for moment in (conversation.created, conversation.updated))
    settings = {"model": replay.model, "policy": replay.policy, "mode": replay.mode, "window": window}
    return {"id": conversation.id, "title": conversation.heading, "created": created, "updated": updated} | settings


def _settings(replays: Sequence[Replay]) -> str:
    described, names = list(map(_about, replays)), ("model", "policy", "mode", "window")
    values = {name: dict.fromkeys(str(about[name]) for about in described if about[name]) for name in names}
    return opening(", ".join(f"{name} {' or '.join(found)}" for name, found in values.items() if found), 600) + "\n"


def _why(step: ReplayStep) -> str:
    notes = [f"COMPACTION: {step.reason}" if step.compacted else step.reason, *step.fallbacks]
    if turns := step.recalled_turns:
        notes.append(f"recalls {', '.join(map(str, turns))}" if len(turns) <= 5 else f"recalls {len(turns)} turns")
    return "; ".join(notes)


def _counts(steps: Sequence[ReplayStep]) -> dict[str, int]:
    return {
        "requests": len(steps),
        "compactions": sum(step.compacted for step in steps),
        "recalls": sum(bool(step.recalled_turns) for step in steps),
        "refused": sum(not step.tokens_after for step in steps),
        "tokens_before": sum(step.tokens_before for step in steps),
        "tokens_after": sum(step.tokens_after for step in steps),
    }


def _totals(steps: Sequence[ReplayStep]) -> str:
    requests, compactions, recalls, _refused, before, after = _counts(steps).values()
    sent = f"Tokens sent: {after:,} of {before:,} ({after / before:.0%})."
    largest = f"Largest prompt: {max(step.tokens_after for step in steps):,}."
    return f"Requests: {requests:,}. Compactions: {compactions:,}. With recall: {recalls:,}. {sent} {largest}"
