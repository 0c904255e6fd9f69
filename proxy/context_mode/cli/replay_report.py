"""What `context-mode replay` prints: a row for each request, or one request's whole prompt."""

import asyncio
from dataclasses import asdict, astuple, dataclass
from pathlib import Path

from rich.table import Column

from context_mode.cli.reports import (
    echo,
    echo_json,
    echo_table,
    figures,
    harmless,
    one_line,
    plain_console,
    plain_table,
    progress,
)
from context_mode.context.errors import ConfigError
from context_mode.context.message import Json, read_message
from context_mode.context.policy import Mode
from context_mode.engine.config import Config
from context_mode.engine.options import Options
from context_mode.engine.policies import Policies
from context_mode.engine.standalone import DEFAULT_MODEL, standalone
from context_mode.evaluation.cases import Conversation
from context_mode.evaluation.replay import Step, replay, requests_in

DEFAULT_WINDOW = 4096
# In a narrower terminal the messages are left out, and the figures stay whole.
WIDE = 130


@dataclass(frozen=True)
class Replay:
    conversation: Conversation
    model: str
    config: Config
    options: Options

    @classmethod
    def of(
        cls,
        conversation: Conversation,
        model: str | None,
        window: int | None,
        policies: Path | None,
        policy: str | None,
        mode: Mode | None,
    ) -> "Replay":
        if not conversation.request_lengths():
            raise ConfigError("The conversation has no user message, so no request would be sent.")
        model = model or conversation.model
        window = window or conversation.window or (None if model else DEFAULT_WINDOW)
        name, chosen = Policies.load(policies).choose(policy, model or DEFAULT_MODEL)
        config = Config(window=window, policies=policies, calls_models=False)
        return cls(conversation, model or DEFAULT_MODEL, config, Options(policy=name, mode=mode or chosen.mode))

    def show_table(self, as_json: bool) -> None:
        steps, _ = asyncio.run(self._run(len(self.conversation.request_lengths())))
        if not any(step.tokens_after for step in steps):
            raise ConfigError(f"{steps[0].reason} The window is set with --window.")
        window = next(filter(None, (step.window for step in steps)), None)
        settings = {"model": self.model, "policy": self.options.policy, "mode": self.options.mode, "window": window}
        if as_json:
            return echo_json(settings | {"turns": list(map(asdict, steps))})
        echo(harmless(", ".join(f"{name} {value}" for name, value in settings.items() if value)) + "\n")
        _print_table(steps)
        echo(f"\n{_totals(steps)}\nAdd --turn N to read a turn's whole prompt.")
        return None

    def show_turn(self, turn: str, as_json: bool) -> None:
        names = [name for name, _ in requests_in(self.conversation)]
        if turn not in names:
            raise ConfigError(f"No request was sent at turn {turn!r}. The table lists them, {names[0]} to {names[-1]}.")
        steps, messages = asyncio.run(self._run(names.index(turn) + 1))
        step = steps[-1]
        if as_json:
            return echo_json(asdict(step) | {"messages": messages})
        echo(f"turn {turn}: {step.tokens_before:,} tokens become {step.tokens_after:,}; {step.route}, {_why(step)}")
        for message in map(read_message, messages):
            # The indent keeps a message from passing for a heading.
            lines = (f"  {line}".rstrip() for line in harmless(message.full_text).split("\n"))
            echo("\n".join(["", f"[{message.role}]", *lines]))
        return None

    async def _run(self, count: int) -> tuple[list[Step], list[Json]]:
        """The first `count` steps, and what the last of them sends."""
        steps: list[Step] = []
        with progress("Replaying", count) as advance:
            async with standalone(self.config) as engine:
                replayed = replay(engine, self.conversation, self.model, self.options)
                for _ in range(count):
                    step, messages = await anext(replayed)
                    steps.append(step)
                    advance()
        return steps, messages


def _print_table(steps: list[Step]) -> None:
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
            *([one_line(step.newest, 40)] if wide else []),
            *(f"{count:,}" if count else "-" for count in counts),
            step.route,
            _why(step),
            style="bold" if step.compacted else None,
        )
    echo_table(table)


def _why(step: Step) -> str:
    notes = [f"COMPACTION: {step.reason}" if step.compacted else step.reason, *step.fallbacks]
    if turns := step.recalled_turns:
        notes.append(f"recalls {', '.join(map(str, turns))}" if len(turns) <= 5 else f"recalls {len(turns)} turns")
    return "; ".join(notes)


def _totals(steps: list[Step]) -> str:
    before, after = sum(step.tokens_before for step in steps), sum(step.tokens_after for step in steps)
    compactions, recalls = sum(step.compacted for step in steps), sum(bool(step.recalled_turns) for step in steps)
    return (
        f"Requests: {len(steps)}. Compactions: {compactions}. With recall: {recalls}. "
        f"Tokens sent: {after:,} of {before:,} ({after / before:.0%}). "
        f"Largest prompt: {max(step.tokens_after for step in steps):,}."
    )
