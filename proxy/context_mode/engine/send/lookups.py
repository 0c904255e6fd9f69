"""Answers the model's calls to the recall tool, a bounded number of times. The client sees one answer."""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from itertools import takewhile

from context_mode.context.policy import RecallSettings
from context_mode.context.recall_tool import NAME, Lookup, read_back, without_recall_tool
from context_mode.context.transcript import Transcript
from context_mode.errors import UpstreamError
from context_mode.formats.answer import Answer, Usage
from context_mode.formats.entries import read_message
from context_mode.formats.events import as_object, decode_json, encode_json, events_of
from context_mode.formats.format import Format
from context_mode.formats.message import FRAMING_TOKENS, Json
from context_mode.formats.replies import KEEP_ALIVE
from context_mode.upstream.reply import Reply

LEAST_RESULT_TOKENS = 80
NOTE_TOKENS = 20
NO_MORE = "No more lookups are possible now. Go on without them."


class Lookups:
    """Runs the rounds of one request.

    `body` is the first round's, and `room` what the window has left beside it. `send` takes a body and the tokens that
    the rounds have added to it. `search` takes a query and the room for its result.
    """

    def __init__(
        self,
        format: Format,
        body: Json,
        *,
        transcript: Transcript,
        settings: RecallSettings,
        room: int,
        send: Callable[[Json, int], Awaitable[Reply]],
        search: Callable[[str, int], Awaitable[str]],
        on_results: Callable[[list[str]], None],
        on_overflow: Callable[[], None],
    ) -> None:
        self._format = format
        self._replies = format.replies
        self._splice = format.splice(NAME)
        self._first_body = body
        self._body = body
        self._transcript = transcript
        self._result_tokens = settings.max_tokens
        self._rounds_left = settings.tool_rounds
        self._room = room
        self._send = send
        self._search = search
        self._on_results = on_results
        self._on_overflow = on_overflow
        self._added = 0
        self._is_last_round = False
        self.billed: Usage | None = None
        """The usage of all rounds so far."""

    async def resolve(self, reply: Reply) -> Reply:
        self._reply = reply
        if reply.stream is not None:
            return replace(reply, stream=self._stream(), close=self._close)
        while self._reply.status == 200:
            self._splice.add(as_object(decode_json(self._reply.body)))
            if not await self._go_on(self._replies.answer_of(self._reply.body)):
                return replace(self._reply, body=encode_json(self._splice.whole()))
        return self._reply

    async def _close(self) -> None:
        await self._reply.aclose()

    async def _stream(self) -> AsyncIterator[bytes]:
        while self._reply.stream is not None and self._reply.status == 200:
            received: list[bytes] = []
            async for data in self._reply.stream:
                received.append(data)
                events = list(events_of(data))
                sound = list(takewhile(lambda event: not self._replies.error_in(event), events))
                # What is held back must not leave the connection silent.
                yield b"".join(map(self._splice.passed, sound)) or KEEP_ALIVE
                if failure := events[len(sound) :]:
                    yield b"".join(map(self._splice.encoded, failure))
                    async for rest in self._reply.stream:
                        yield rest
                    return
            answer = self._replies.answer_of_stream(b"".join(received))
            self._splice.end_round(answer)
            if not await self._go_on(answer):
                yield self._splice.ending()
                return
        raise UpstreamError(f"The upstream answered {self._reply.status} after a search of the history.")

    async def _go_on(self, answer: Answer) -> bool:
        """Starts another round if the model called our tool and no other."""
        if answer.usage:
            self.billed = self.billed + answer.usage if self.billed else answer.usage
        if self._is_last_round or {call.name for call in answer.calls} != {NAME}:
            return False
        # A model that has tools of the client's is first asked to stop, which keeps the cache.
        was_asked_to_stop = not self._rounds_left
        self._body = self._splice.continued(self._body, answer, await self._results(answer))
        may_call_others = self._has_clients_tools() and not was_asked_to_stop
        self._is_last_round = not (self._rounds_left or may_call_others)
        await self._reply.aclose()
        if self._added <= self._room:
            self._reply = await self._next_round()
        if self._added > self._room or self._reply.overflow:
            # The rounds have outgrown the window, so the model answers from the prompt alone.
            self._on_overflow()
            self._body = self._first_body
            self._added = 0
            self._is_last_round = True
            await self._reply.aclose()
            self._reply = await self._next_round()
        return True

    async def _next_round(self) -> Reply:
        if not self._is_last_round:
            return await self._send(self._body, self._added)
        # To forbid all calls would end an agent's task, which is worse than the cache miss of a changed list.
        if self._has_clients_tools():
            reply = await self._send(without_recall_tool(self._body), self._added)
            if not reply.stale_reasoning:
                return reply
        return await self._send(self._splice.without_calls(self._body), self._added)

    def _has_clients_tools(self) -> bool:
        return self._format.has_tools(without_recall_tool(self._first_body))

    async def _results(self, answer: Answer) -> list[str]:
        tokenizer = self._transcript.tokenizer
        entries = self._format.entries({self._format.history_key: answer.items})
        visible = sum(read_message(entry).size(tokenizer) for entry in entries)
        # Only the usage tells the size of reasoning that is encrypted.
        self._added += max(visible, answer.usage.completion_tokens if answer.usage else 0)
        # Half is left for the rounds that may follow, and some for a model that calls again when asked to stop.
        free = self._room - self._added - NOTE_TOKENS - LEAST_RESULT_TOKENS
        share = free // (2 if self._rounds_left > 1 else 1) // len(answer.calls)
        room = min(share, self._result_tokens) if self._rounds_left else 0
        results = [await self._result(Lookup.of(call.arguments), room) for call in answer.calls]
        self._added += sum(FRAMING_TOKENS + tokenizer.count(result) for result in results)
        has_room = self._room - self._added >= 2 * LEAST_RESULT_TOKENS
        self._rounds_left = max(self._rounds_left - 1, 0) if has_room else 0
        if not self._rounds_left and results[-1] != NO_MORE:
            results[-1] += f"\n{NO_MORE}"
            self._added += NOTE_TOKENS
        self._on_results(results)
        return results

    async def _result(self, lookup: Lookup, room: int) -> str:
        if room < LEAST_RESULT_TOKENS:
            return NO_MORE
        if lookup.message or not lookup.query:
            return read_back(self._transcript, lookup, room)
        return await self._search(lookup.query, room - 8) or "Nothing in the earlier messages matches."
