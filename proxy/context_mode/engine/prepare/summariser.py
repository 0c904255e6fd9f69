"""Has a model summarise a conversation: on top of its cached prompt, or from its messages in pieces.

One replica writes each summary, and it is stored under the prefix that it read.
"""

import asyncio
import secrets
from bisect import bisect
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from context_mode.context.budget import Budget
from context_mode.context.compaction import summary_room
from context_mode.context.compaction.modes import person_speaks
from context_mode.context.limits import Limits
from context_mode.context.policy import Mode
from context_mode.context.prompt.injected import InjectedBlocks
from context_mode.context.recall_tool import with_recall_tool
from context_mode.context.summary import prompts
from context_mode.context.summary.draft import Draft, RejectedDraft, read_reply
from context_mode.engine.resources import Resources
from context_mode.engine.turn import PromptBase, Target, Turn
from context_mode.errors import ContextLengthError, ContextModeError, StoreError
from context_mode.fallbacks import Fallback, Fallbacks
from context_mode.formats.answer import Usage
from context_mode.formats.entries import read_message
from context_mode.formats.message import Json, digest_of
from context_mode.jobs import compute
from context_mode.sessions.keys import PrefixKeys
from context_mode.storage.store import Drop, Put, Touch, decode, encode

POLL_SECONDS, FAILURE_SECONDS, REWRITING_SECONDS = 0.05, 60, 3600
# Work that nobody waits for may take this many deadlines.
MOST_DEADLINES = 8
ASSUMED_WINDOW, LARGEST_PIECE, SHORTEST_DRAFT, UNREAD_TOKENS = 8192, 100_000, 200, 200
# A model may think before it writes, and that counts against its limit.
THINKING_TOKENS = 2000
# What a cached token is taken to cost where prices are not known. A local server reads it for next to nothing.
ASSUMED_READ_PRICE = 0.25
# A model is asked for at most about 40% of a summary's limit, and seldom writes all of that.
SHARE_WRITTEN = 0.3


class CachedPrompt(NamedTuple):
    """The start of a request, as the provider's cache holds it."""

    body: Json
    tokens: int
    shown: range
    """The positions of the messages that it has whole. Its head stands for the earlier ones."""


@dataclass(frozen=True)
class SummaryResult:
    """A draft, or why there is none. A failure is stored too, briefly, so that it is not tried again on every turn."""

    draft: Draft | None = None
    failure: Fallback | None = None
    borrowed: bool = False
    """Set in some stored results whose draft belongs to an earlier prefix. They are passed over."""


@dataclass(frozen=True)
class SummaryJob:
    """Finds or writes the summary that one compaction needs."""

    resources: Resources
    turn: Turn
    own: Target
    budget: Budget
    place: int
    """It must have read the messages before this position."""
    stop: int
    """If it has to be written from pieces, it reads up to here."""
    cached: CachedPrompt | None

    async def by_deadline(self) -> Draft | None:
        """Returns the draft, or None if there is none by the policy's deadline.

        The work outlives the deadline and a client that leaves: the next compaction starts from what was paid for.
        """
        result, work = SummaryResult(), self.resources.model_jobs.shielded(self.find_or_write())
        with self.turn.fallbacks.on_failure():
            try:
                result = await asyncio.wait_for(work, self.turn.policy.summary.deadline)
            except TimeoutError:
                result = SummaryResult(failure=Fallback.SUMMARY_LATE)
        if result.failure:
            self.turn.fallbacks.add(result.failure)
        return result.draft

    async def find_or_write(self) -> SummaryResult:
        store, seconds = self.resources.store, MOST_DEADLINES * self.turn.policy.summary.deadline
        # Histories that share a long opening take turns, so no message is paid for twice.
        opening = min(self.place, bisect(self.turn.transcript.offsets, self.budget.window // 4))
        lease, ticket, is_held = f"{self._keys.at(opening)}:lease", secrets.token_bytes(8), False
        try:
            async with asyncio.timeout(seconds):
                # It looks once more with the lease, since the last holder may just have finished.
                while not self._is_enough(found := await self._newest()):
                    if self.turn.dry:
                        return SummaryResult()
                    if is_held:
                        return await self._write(found.draft)
                    if not (is_held := await store.put_if_absent(lease, ticket, seconds) == ticket):
                        await asyncio.sleep(POLL_SECONDS)
                return found
        except StoreError:
            raise
        except (TimeoutError, RejectedDraft, ContextModeError) as error:
            failure = Fallback.SUMMARY_REJECTED if isinstance(error, RejectedDraft) else Fallback.SUMMARY_FAILED
            return await self._keep(failure=Fallback.SUMMARY_LATE if isinstance(error, TimeoutError) else failure)
        finally:
            if is_held:
                await store.apply([Drop(lease)], FAILURE_SECONDS)

    def estimate(self, summariser: Target, start: int) -> list[Usage]:
        """Returns the usage that each call would have, to read the messages from position `start` on."""
        transcript, ratio, unread = self.turn.transcript, summariser.limits.ratio, range(start, self.stop)
        length, _, room = self._sizes(summariser.limits)
        written, usages = round(SHARE_WRITTEN * length * ratio), list[Usage]()
        if cached := self._cheaper_on_top(start):
            asked = transcript.tokenizer.count(prompts.summary_instruction(length))
            return [Usage(round((cached.tokens + asked) * ratio), written, round(cached.tokens * ratio))]
        for piece in prompts.pieces(transcript, unread, room, self.turn.policy.summary.max_calls) if room > 0 else ():
            request = prompts.summary_request(None, piece.text, length, ())
            asked = sum(read_message(entry).size(transcript.tokenizer) for entry in request)
            usages.append(Usage(round(asked * ratio) + (written if start or usages else 0), written))
        return usages

    @property
    def _keys(self) -> PrefixKeys:
        # After a restore or a correction, the operator is owed a summary that was written afterwards.
        operator_edits, restore = self.turn.operator_edits, self.turn.operator_edits.restore
        corrections = operator_edits.corrections if operator_edits.amendments or operator_edits.removed else ()
        variant = digest_of(self.turn.policy.summary.model or "", restore.id if restore else "", *corrections)[:8]
        return PrefixKeys("draft", self.turn.transcript, variant)

    async def _write(self, previous: Draft | None) -> SummaryResult:
        turn, limits, calls = self.turn, self.own.limits, self.resources.summary_calls
        if turn.session.rewritten and await self._has_just_rewritten():
            return await self._keep(failure=Fallback.HISTORY_REWRITTEN)
        if await turn.store.is_deleted():
            return SummaryResult()
        if cached := self._cheaper_on_top(previous.length if previous else 0):
            length, output, _ = self._sizes(limits)
            output = min(output, self.budget.window - cached.tokens - prompts.PROMPT_TOKENS)
            instruction = prompts.summary_instruction(length, turn.operator_edits.corrections)
            answer = await calls.ask_on_top(turn, self.own, cached.body, instruction, int(output * limits.ratio))
            draft = read_reply(answer.text, answer.finish_reason, bool(answer.calls), [{"content": instruction}])
            return await self._keep(replace(draft, length=cached.shown.stop))
        with suppress(ContextLengthError):
            return await self._write_in_pieces(previous)
        # The refusal has taught the real limits.
        return await self._write_in_pieces((await self._newest()).draft)

    async def _write_in_pieces(self, draft: Draft | None) -> SummaryResult:
        turn, transcript, corrections = self.turn, self.turn.transcript, self.turn.operator_edits.corrections
        target = await self.resources.summary_calls.target(turn, self.own)
        length, output, room = self._sizes(target.limits)
        if (room := room - transcript.tokenizer.count("\n- ".join(corrections))) < prompts.LEAST_QUOTE_TOKENS:
            raise ContextModeError("The summariser's window has no room for messages beside its instructions.")
        result, reached = SummaryResult(), draft.length if draft else 0
        planned = prompts.pieces(transcript, range(reached, self.stop), room, turn.policy.summary.max_calls)
        while piece := await compute(next, planned, None):
            notes = draft and draft.within(length, transcript.tokenizer)
            request = prompts.summary_request(notes, piece.text, length, corrections)
            answer = await self.resources.summary_calls.ask(turn, target, request, int(output * target.limits.ratio))
            draft = read_reply(answer.text, answer.finish_reason, bool(answer.calls), request)
            # A piece may end inside the message that it began with.
            if piece.stop > reached:
                result, reached = await self._keep(replace(draft, length=piece.stop)), piece.stop
            if await turn.store.is_deleted():
                return SummaryResult()
        return result

    def _sizes(self, limits: Limits) -> tuple[int, int, int]:
        """Shares out the summariser's window: the summary's length, the output limit, and the room for messages."""
        window = int((limits.window or ASSUMED_WINDOW) / limits.ratio * 0.95)
        length = min(max(SHORTEST_DRAFT, summary_room(self.turn.transcript, self.budget, Mode.HYBRID)), window // 6)
        output = min(length + THINKING_TOKENS, window // 4)
        return length, output, min(LARGEST_PIECE, window - prompts.PROMPT_TOKENS - length - output)

    def _cheaper_on_top(self, start: int) -> CachedPrompt | None:
        """Returns the cached prompt, if a summary on top of it reads the messages from `start` on, and costs less."""
        transcript, cached = self.turn.transcript, self.cached
        if not cached or cached.shown.stop < self.place or self.turn.policy.summary.model:
            return None
        # An agent's head has all its dialogue, and a line for each step.
        reads_all = start >= cached.shown.start or transcript.is_agentic
        fits = cached.tokens + prompts.PROMPT_TOKENS + self._sizes(self.own.limits)[0] <= 0.95 * self.budget.window
        prices = self.turn.prices(self.own.traits, cached.tokens)
        cost = cached.tokens * (prices.read / prices.fresh if prices else ASSUMED_READ_PRICE)
        return cached if reads_all and fits and cost < transcript.tokens(start, self.stop) else None

    def _is_enough(self, found: SummaryResult) -> bool:
        """Says whether it is a failure, or a draft that has read so nearly all that the rest is not worth a call."""
        if not found.draft:
            return bool(found.failure)
        return self.turn.transcript.tokens(found.draft.length, self.place) < min(self.budget.tail // 2, UNREAD_TOKENS)

    async def _has_just_rewritten(self) -> bool:
        """Notes that a rewritten history needs a summary. Returns whether another request's did so within the hour.

        Such a client would never use a summary twice, so only the first is paid for.
        """
        store, key, own = self.turn.store, f"rewritten:{self.turn.session.id}", self.turn.id.encode()
        await store.apply([Put(key, own, if_absent=True), Touch(key)], min(REWRITING_SECONDS, store.retention))
        return await store.get([key]) not in ([own], [None])

    async def _newest(self) -> SummaryResult:
        """Returns the draft that has read the most of this history, or a recent failure to write the wanted one."""

        def read(data: bytes, length: int) -> SummaryResult | None:
            if (stored := decode(SummaryResult, data)).failure and length >= self.place:
                return SummaryResult(failure=stored.failure)
            return SummaryResult(replace(stored.draft, length=length)) if stored.draft and not stored.borrowed else None

        return await self._keys.newest(self.turn.store.get, read, Fallbacks()) or SummaryResult()

    async def _keep(self, draft: Draft | None = None, failure: Fallback | None = None) -> SummaryResult:
        result, key = SummaryResult(draft, failure), self._keys.at(draft.length if draft else self.stop)
        seconds = FAILURE_SECONDS if failure else self.turn.policy.retention
        await self.turn.store.apply([Put(key, encode(result))], seconds)
        return result


def cached_prompt_of(turn: Turn, base: PromptBase, past: InjectedBlocks) -> CachedPrompt | None:
    """Returns the prompt up to the newest question, which its client may still change.

    It is None if the prompt holds memories, which must not enter a summary that outlives their removal.
    """
    transcript, format = turn.transcript, turn.request.format
    stop = transcript.answered_length if person_speaks(transcript) else transcript.said_length
    added = tuple(blocks for blocks in past.added if blocks.position < stop and blocks.position in base.tail.sizes)
    if any(blocks.remembered for blocks in added):
        return None
    prompt = base.render(transcript, replace(past, added=added))
    entries = [*prompt.system, *(entry for at, entry in prompt.history if at is None or at < stop)]
    body = format.with_entries(turn.request.body, entries)
    tokens = base.layers.total - base.layers.recall + sum(blocks.tokens for blocks in added) - transcript.tokens(stop)
    shown = range(base.compaction.cut.at, stop)
    return CachedPrompt(with_recall_tool(format, body) if base.offers_tool else body, tokens, shown)
