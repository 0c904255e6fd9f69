"""Has a model summarise a conversation: on top of its cached prompt, or from its messages in pieces."""

from collections.abc import AsyncIterator
from dataclasses import replace
from typing import NamedTuple

from context_mode.context.budget import Budget
from context_mode.context.compaction import summary_room
from context_mode.context.limits import Limits
from context_mode.context.policy import Mode
from context_mode.context.summary.draft import Draft, read_reply
from context_mode.context.summary.prompts import (
    LEAST_QUOTE_TOKENS,
    PROMPT_TOKENS,
    pieces,
    summary_instruction,
    summary_request,
)
from context_mode.context.transcript import Transcript
from context_mode.engine.models.summary_calls import SummaryCalls
from context_mode.engine.turn import Target, Turn
from context_mode.errors import ContextLengthError, ContextModeError
from context_mode.formats.message import Json
from context_mode.jobs.computing import compute

ASSUMED_WINDOW = 8192
LARGEST_PIECE = 100_000
SHORTEST_DRAFT = 200
# A model may think before it writes, and that counts against its limit.
THINKING_TOKENS = 2000
# What a cached token is taken to cost where prices are not known. A local server reads it for next to nothing.
ASSUMED_READ_PRICE = 0.25


class CachedPrompt(NamedTuple):
    """The start of a request, as the provider's cache holds it."""

    body: Json
    tokens: int
    shown: range
    """The positions of the messages that it has whole. Its head stands for the earlier ones."""


class Sizes(NamedTuple):
    """How one call shares out the summariser's window."""

    length: int
    output: int
    room: int

    @classmethod
    def of(cls, transcript: Transcript, budget: Budget, limits: Limits) -> "Sizes":
        window = int((limits.window or ASSUMED_WINDOW) / limits.ratio * 0.95)
        length = min(max(SHORTEST_DRAFT, summary_room(transcript, budget, Mode.HYBRID)), window // 6)
        output = min(length + THINKING_TOKENS, window // 4)
        return cls(length, output, min(LARGEST_PIECE, window - PROMPT_TOKENS - length - output))


class Summariser:
    def __init__(self, summary_calls: SummaryCalls) -> None:
        self._summary_calls = summary_calls

    def may_call(self, turn: Turn, own: Target) -> bool:
        return self._summary_calls.are_allowed(turn, own)

    async def on_top(self, turn: Turn, own: Target, budget: Budget, cached: CachedPrompt) -> Draft:
        length, output, _ = Sizes.of(turn.transcript, budget, own.limits)
        output = min(output, budget.window - cached.tokens - PROMPT_TOKENS)
        instruction = summary_instruction(length, turn.steering.corrections)
        answer = await self._summary_calls.ask_on_top(
            turn, own, cached.body, instruction, int(output * own.limits.ratio)
        )
        return read_reply(answer.text, answer.finish_reason, bool(answer.calls), [{"content": instruction}])

    async def in_pieces(
        self, turn: Turn, own: Target, budget: Budget, draft: Draft | None, stop: int
    ) -> AsyncIterator[Draft]:
        """Yields each draft on the way from `draft` to position `stop`."""
        for tries_left in (1, 0):
            try:
                async for newer in self._roll(turn, own, budget, draft, stop):
                    yield (draft := newer)
                return
            except ContextLengthError:
                # The refusal has taught the real limits.
                if not tries_left:
                    raise

    async def _roll(
        self, turn: Turn, own: Target, budget: Budget, draft: Draft | None, stop: int
    ) -> AsyncIterator[Draft]:
        transcript, target = turn.transcript, await self._summary_calls.target(turn, own)
        corrections = turn.steering.corrections
        length, output, room = Sizes.of(transcript, budget, target.limits)
        room -= transcript.tokenizer.count("\n- ".join(corrections))
        if room < LEAST_QUOTE_TOKENS:
            raise ContextModeError("The summariser's window has no room for messages beside its instructions.")
        reached = draft.length if draft else 0
        planned = pieces(transcript, range(reached, stop), room, turn.policy.summary.max_calls)
        while piece := await compute(next, planned, None):
            request = summary_request(
                draft and draft.within(length, transcript.tokenizer), piece.text, length, corrections
            )
            answer = await self._summary_calls.ask(turn, target, request, int(output * target.limits.ratio))
            draft = replace(
                read_reply(answer.text, answer.finish_reason, bool(answer.calls), request), length=piece.stop
            )
            # A piece may end inside the message that it began with.
            if piece.stop > reached:
                reached = piece.stop
                yield draft


def is_cheaper_on_top(turn: Turn, own: Target, budget: Budget, cached: CachedPrompt, unread: range) -> bool:
    """Says whether a summary on top of the cached prompt would read the `unread` messages, and cost less."""
    transcript = turn.transcript
    # An agent's head has all its dialogue, and a line for each step.
    reads_all = unread.start >= cached.shown.start or transcript.is_agentic
    fits = cached.tokens + PROMPT_TOKENS + Sizes.of(transcript, budget, own.limits).length <= 0.95 * budget.window
    prices = turn.prices(own.traits, cached.tokens)
    cost = cached.tokens * (prices.read / prices.fresh if prices else ASSUMED_READ_PRICE)
    is_cheaper = cost < transcript.tokens(unread.start, unread.stop)
    return not turn.policy.summary.model and reads_all and fits and is_cheaper
