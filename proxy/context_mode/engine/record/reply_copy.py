"""Keeps a copy of a reply on its way to the client, for its record and for its session's stored history."""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from functools import partial

from context_mode.engine.turn import Turn
from context_mode.errors import StoreError, UpstreamError
from context_mode.fallbacks import Fallback
from context_mode.formats.answer import Answer
from context_mode.formats.events import as_object, decode_json, encode_json, events_of
from context_mode.formats.format import Format
from context_mode.formats.message import valid_text
from context_mode.jobs import Background, compute
from context_mode.sessions.histories import HistoryPart
from context_mode.storage.breaker import patiently
from context_mode.upstream.refusals import error_of
from context_mode.upstream.reply import Reply

CLIENT_LEFT = 499
INLINE_BYTES = 200_000
LONGEST_MESSAGE = 1000
# An error ends a stream, but an end marker may follow it.
LAST_READS = 3
NOT_STORED = "The model answered, but the turn could not be added to the stored history. Send the message again."
OUTAGE_SECONDS = 600


class ReplyCopy:
    def __init__(self, format: Format, reply: Reply) -> None:
        self._replies = format.replies
        self._reply = reply
        self._received = [reply.body]
        self._broke_off = ""
        self.status = reply.status if reply.stream is None else CLIENT_LEFT

    def reply(self, close: Callable[[], Awaitable[None]]) -> Reply:
        return replace(self._reply, stream=self._reply.stream and self.copied(self._reply.stream), close=close)

    def calling(self, on_close: Callable[[], None]) -> Reply:
        """Returns the reply for the client. Closing it calls `on_close`."""

        async def close() -> None:
            on_close()
            await self._reply.aclose()

        return self.reply(close)

    @property
    def failure(self) -> str:
        """The upstream's own words for why there was no answer, or not all of one. It is empty for an answer."""
        reply = self._reply
        if self._broke_off:
            return self._broke_off
        if reply.status != 200:
            return _message(reply.body) or f"The upstream answered {reply.status}, with no message."
        if reply.stream is None:
            events = [as_object(decode_json(reply.body))] if b'"error"' in reply.body else []
        else:
            events = [event for data in self._received[-LAST_READS:] if b"error" in data for event in events_of(data)]
        return next((_message(encode_json(error)) for error in map(self._replies.error_in, events) if error), "")

    async def answer(self) -> Answer:
        """Returns as much of the answer as has come."""
        read = self._replies.answer_of if self._reply.stream is None else self._replies.answer_of_stream
        data = b"".join(self._received)
        return await compute(read, data) if len(data) > INLINE_BYTES else read(data)

    async def copied(self, stream: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        try:
            async for events in stream:
                self._received.append(events)
                # Many clients hang up as soon as they have read the end marker.
                if self._replies.has_end_marker(events):
                    self.status = self._reply.status
                yield events
        except UpstreamError as error:
            self.status = error.status
            self._broke_off = str(error)
            raise
        self.status = self._reply.status


async def with_history_saved(turn: Turn, reply: Reply, jobs: Background) -> Reply:
    """Returns `reply`, whose end waits until it is in the stored history, so that any replica has it next."""
    if turn.history is None or reply.status != 200 or Fallback.FIXED_REPLY in turn.fallbacks:
        return reply
    reply_copy, is_over = ReplyCopy(turn.request.format, reply), False
    if reply.stream is None:
        # Some servers report an error with the status 200.
        if (answer := await reply_copy.answer()).finish_reason or answer.says_something:
            await save_answer(turn, answer, jobs)
        return reply

    async def saving(stream: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        nonlocal is_over
        async for events in stream:
            if not is_over and turn.request.format.replies.concludes(events):
                is_over = True
                if (answer := await reply_copy.answer()).finish_reason:
                    await save_answer(turn, answer, jobs)
            yield events

    async def close() -> None:
        """Stores the start of a reply that its reader has stopped. One that the upstream broke off is not stored."""
        await reply.aclose()
        if (
            not is_over
            and reply_copy.status == CLIENT_LEFT
            and (answer := await reply_copy.answer()).text
            and not answer.calls
        ):
            await save_answer(turn, answer, jobs, was_stopped=True)

    return replace(reply, stream=saving(reply_copy.copied(reply.stream)), close=close)


async def save_answer(turn: Turn, answer: Answer, jobs: Background, *, was_stopped: bool = False) -> None:
    """Adds a turn to its stored history. If the proxy has the only copy and the store fails, the client is told."""
    if not (history := turn.history):
        return
    reply = turn.request.format.entries_of_reply(answer.items) if answer.says_something else []
    save = partial(history.save, turn.id, reply, turn.store, was_stopped=was_stopped)
    if history.history_part is HistoryPart.ANY_PART or was_stopped:
        with turn.fallbacks.on_failure():
            await save()
        return
    try:
        await patiently(save)
    except StoreError as error:
        # The write may have arrived all the same. The client's retry must then replace this turn.
        jobs.start(patiently(partial(history.log.mark_undelivered, turn.id, turn.store), OUTAGE_SECONDS))
        raise UpstreamError(f"{NOT_STORED} {error}", code=error.code, status=error.status) from error


def _message(body: bytes) -> str:
    return valid_text(error_of(body)["message"][:LONGEST_MESSAGE]).strip()
