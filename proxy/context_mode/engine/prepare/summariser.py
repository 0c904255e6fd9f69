"""Has a model summarise a stretch of messages and review the user's sentences, in pieces that fit its window."""

from collections.abc import AsyncIterator
from dataclasses import replace
from typing import NamedTuple

from context_mode.context.budget import Budget
from context_mode.context.changes.review import read_review
from context_mode.context.compaction import memory_budget
from context_mode.context.limits import Limits
from context_mode.context.pins.choosing import Candidates
from context_mode.context.policy import Mode
from context_mode.context.summary.draft import Draft, read_reply
from context_mode.context.summary.pieces import LEAST_QUOTE_TOKENS, Piece, earlier, pieces
from context_mode.context.summary.prompts import PROMPT_TOKENS, REVIEW_TOKENS, summary_request
from context_mode.context.transcript import Transcript
from context_mode.engine.models.side_calls import SideCalls
from context_mode.engine.turn import Target, Turn
from context_mode.errors import ContextLengthError, ContextModeError
from context_mode.jobs.computing import compute

ASSUMED_WINDOW = 8192
LARGEST_PIECE = 100_000
SHORTEST_DRAFT = 200
# A model may think before it writes, and that counts against its limit.
THINKING_TOKENS = 2000
EARLIER_TOKENS = 1500


class Sizes(NamedTuple):
    """How one call shares out the summariser's window."""

    length: int
    output: int
    for_earlier: int
    room: int

    @classmethod
    def of(cls, transcript: Transcript, budget: Budget, limits: Limits, notes: int = 0) -> "Sizes":
        window = int((limits.window or ASSUMED_WINDOW) / limits.ratio * 0.95)
        length = min(max(SHORTEST_DRAFT, memory_budget(transcript, budget, Mode.HYBRID)), window // 6)
        output = min(length + REVIEW_TOKENS + THINKING_TOKENS, window // 4)
        for_earlier = min(EARLIER_TOKENS, window // 10)
        room = min(LARGEST_PIECE, window - PROMPT_TOKENS - max(length, notes) - for_earlier - output)
        return cls(length, output, for_earlier, room)


class Summariser:
    def __init__(self, side_calls: SideCalls) -> None:
        self.side_calls = side_calls

    async def drafts(
        self, turn: Turn, own: Target, budget: Budget, previous: Draft | None, start: int, stop: int
    ) -> AsyncIterator[tuple[int, Draft]]:
        """Each draft on the way, with the position that it reaches. `previous` covers the messages before `start`."""
        for tries_left in (1, 0):
            try:
                async for reached, draft in self._roll(turn, own, budget, previous, start, stop):
                    start, previous = reached, draft
                    yield reached, draft
                return
            except ContextLengthError:
                # The refusal has taught the real limits.
                if not tries_left:
                    raise

    async def _roll(
        self, turn: Turn, own: Target, budget: Budget, draft: Draft | None, start: int, stop: int
    ) -> AsyncIterator[tuple[int, Draft]]:
        transcript, target = turn.transcript, await self.side_calls.target(turn, own)
        notes = transcript.tokenizer.count(repr(draft and draft.sections))
        length, output, for_earlier, room = Sizes.of(transcript, budget, target.limits, notes)
        if room < LEAST_QUOTE_TOKENS:
            raise ContextModeError("The summariser's window has no room for messages beside its instructions.")

        def candidates() -> Candidates:
            return Candidates(transcript, stop, turn.policy.pins, (draft or Draft()).review)

        def in_pieces() -> list[Piece]:
            return pieces(candidates(), start, stop, room=room, max_pieces=turn.policy.summary.max_calls)

        def before(piece: Piece) -> Piece:
            return earlier(candidates(), piece, for_earlier)

        planned = await compute(in_pieces)
        for piece, reached in zip(planned, [*(each.lines[0].position for each in planned[1:]), stop], strict=False):
            standing = await compute(before, piece)
            request = summary_request(draft, standing, piece, max_tokens=length)
            answer = await self.side_calls.ask(turn, target, request, int(output * target.limits.ratio))
            reply = read_reply(answer.text, answer.finish_reason, bool(answer.calls), request)
            review = read_review(reply.verdicts, standing.numbered | piece.numbered, transcript)
            draft = replace(reply.notes, review=draft.review.updated(review) if draft else review)
            # A message that is split between two pieces belongs to neither side.
            if piece.lines[-1].position < reached:
                yield reached, draft
