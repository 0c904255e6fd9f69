"""Adds a reply to its session's stored history before the client sees its end, so that any replica has it next."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace
from functools import partial

from context_mode.engine.turn import Turn
from context_mode.errors import StoreError, UpstreamError
from context_mode.fallbacks import Fallback
from context_mode.formats.answer import Answer
from context_mode.sessions.histories import Sending
from context_mode.storage.breaker import patiently
from context_mode.upstream.reply import Reply

NOT_STORED = "The model answered, but the turn could not be added to the stored history. Send the message again."


async def with_history_saved(turn: Turn, reply: Reply) -> Reply:
    """Returns `reply`, whose end waits until it is stored."""
    if turn.history is None or reply.status != 200 or Fallback.FIXED_REPLY in turn.fallbacks:
        return reply
    if reply.stream is not None:
        stream = _SavedStream(turn, reply)
        return replace(reply, stream=stream.events(reply.stream), close=stream.close)
    # Some servers report an error with the status 200.
    if (answer := turn.request.format.replies.answer_of(reply.body)).finish_reason or answer.says_something:
        await save_answer(turn, answer)
    return reply


async def save_answer(turn: Turn, answer: Answer, *, was_stopped: bool = False) -> None:
    """Stores a turn. If the proxy has the only copy of it and the store fails, the client is told."""
    if turn.history is None:
        return
    reply = turn.request.format.entries_of_reply(answer.items) if answer.says_something else []
    save = partial(turn.history.save, turn.id, reply, turn.store, was_stopped=was_stopped)
    if turn.history.sending is Sending.ANY_PART or was_stopped:
        with turn.fallbacks.on_failure():
            await save()
        return
    try:
        await patiently(save)
    except StoreError as error:
        raise UpstreamError(f"{NOT_STORED} {error}", code=error.code, status=error.status) from error


@dataclass
class _SavedStream:
    turn: Turn
    reply: Reply
    received: list[bytes] = field(default_factory=list)
    is_over: bool = False

    async def events(self, stream: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        try:
            async for events in stream:
                self.received.append(events)
                if not self.is_over and self.turn.request.format.replies.concludes(events):
                    self.is_over = True
                    if (answer := self._answer()).finish_reason:
                        await save_answer(self.turn, answer)
                yield events
        except UpstreamError:
            self.is_over = True
            raise
        self.is_over = True

    async def close(self) -> None:
        """Stores the start of a reply that its reader has stopped. One that the upstream broke off is not stored."""
        await self.reply.aclose()
        if not self.is_over and (answer := self._answer()).text and not answer.calls:
            await save_answer(self.turn, answer, was_stopped=True)

    def _answer(self) -> Answer:
        return self.turn.request.format.replies.answer_of_stream(b"".join(self.received))
