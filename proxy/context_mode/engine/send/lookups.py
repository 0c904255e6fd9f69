"""Answers the model's calls to the recall tool, a bounded number of times. The client sees one answer."""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from itertools import takewhile

from context_mode.context.budget import output_that_fits
from context_mode.context.recall_tool import NAME, Lookup, read_back, without_recall_tool
from context_mode.engine.prepare.retriever import Retriever
from context_mode.engine.turn import Attempt, Turn
from context_mode.errors import UpstreamError
from context_mode.fallbacks import Fallback
from context_mode.formats.answer import Answer
from context_mode.formats.entries import read_message
from context_mode.formats.events import as_object, decode_json, encode_json, events_of
from context_mode.formats.message import FRAMING_TOKENS, Json
from context_mode.formats.replies import KEEP_ALIVE
from context_mode.upstream.reply import Reply

LEAST_RESULT_TOKENS = 80
NOTE_TOKENS = 20
NO_MORE = "No more lookups are possible now. Go on without them."


class Lookups:
    """Runs the rounds of one request, of which `attempt` was the first."""

    def __init__(
        self, turn: Turn, attempt: Attempt, retriever: Retriever, call: Callable[[Json], Awaitable[Reply]]
    ) -> None:
        self._turn, self._prepared, self._retriever, self._call = turn, attempt.prepared, retriever, call
        self._format, self._usage = turn.request.format, attempt.hidden_usage
        self._splice = self._format.splice(NAME)
        self._body = self._first_body = attempt.body
        self._has_clients_tools = self._format.has_tools(without_recall_tool(attempt.body))
        self._rounds_left = turn.policy.recall.tool_rounds
        self._is_last_round = False
        # Lookups may take half of what is reserved for the answer.
        self._room = (self._prepared.budget.prompt + self._prepared.budget.window) // 2 - self._prepared.layers.total
        self._added = 0
        """The tokens that the rounds have added to the first body."""

    async def resolve(self, reply: Reply) -> Reply:
        self._reply = reply
        if reply.stream is not None:
            return replace(reply, stream=self._stream(), close=lambda: self._reply.aclose())
        while self._reply.status == 200:
            self._splice.rounds.append(whole := as_object(decode_json(self._reply.body)))
            if not await self._go_on(self._format.replies.read(whole)):
                return replace(self._reply, body=encode_json(self._splice.whole()))
        return self._reply

    async def _stream(self) -> AsyncIterator[bytes]:
        replies, splice = self._format.replies, self._splice
        while self._reply.stream is not None and self._reply.status == 200:
            received: list[bytes] = []
            async for data in self._reply.stream:
                received.append(data)
                events = list(events_of(data))
                sound = list(takewhile(lambda event: not replies.error_in(event), events))
                failure = events[len(sound) :]
                # What is held back must not leave the connection silent.
                yield (
                    replies.encoded([shown for event in sound for shown in splice.passed(event)] + failure)
                    or KEEP_ALIVE
                )
                if failure:
                    async for rest in self._reply.stream:
                        yield rest
                    return
            splice.end_round(answer := replies.answer_of_stream(b"".join(received)))
            if not await self._go_on(answer):
                yield replies.encoded(splice.ending()) + replies.end_marker
                return
        raise UpstreamError(f"The upstream answered {self._reply.status} after a search of the history.")

    async def _go_on(self, answer: Answer) -> bool:
        """Starts another round if the model called our tool and no other."""
        if answer.usage:
            self._usage[len(self._splice.rounds) - 1] = answer.usage
        if self._is_last_round or {call.name for call in answer.calls} != {NAME}:
            return False
        # A model that has tools of the client's is first asked to stop, which keeps the cache.
        may_call_others = self._rounds_left and self._has_clients_tools
        self._body = self._format.with_results(self._body, answer, await self._results(answer))
        self._is_last_round = not (self._rounds_left or may_call_others)
        if self._added > self._room or (await self._next_round()).overflow:
            # The rounds have outgrown the window, so the model answers from the prompt alone.
            self._turn.fallbacks.add(Fallback.OVERFLOW_REFITTED)
            self._body, self._added, self._is_last_round = self._first_body, 0, True
            await self._next_round()
        return True

    async def _next_round(self) -> Reply:
        if not self._is_last_round:
            return await self._send(self._body)
        # To forbid all calls would end an agent's task, which is worse than the cache miss of a changed list.
        if self._has_clients_tools and not (await self._send(without_recall_tool(self._body))).stale_reasoning:
            return self._reply
        return await self._send(self._format.without_calls(self._body))

    async def _send(self, body: Json) -> Reply:
        await self._reply.aclose()
        if asked := self._format.output_limit(body):
            allowed = output_that_fits(self._prepared.target.limits, self._prepared.layers.total + self._added, asked)
            body = self._format.with_output_limit(body, allowed) if allowed < asked else body
        self._reply = await self._call(body)
        return self._reply

    async def _results(self, answer: Answer) -> list[tuple[str, str]]:
        tokenizer = self._turn.transcript.tokenizer
        visible = sum(read_message(entry).size(tokenizer) for entry in self._format.entries_of_reply(answer.items))
        # Only the usage tells the size of reasoning that is encrypted.
        self._added += max(visible, answer.usage.completion_tokens if answer.usage else 0)
        # Half is left for the rounds that may follow, and some for a model that calls again when asked to stop.
        free = self._room - self._added - NOTE_TOKENS - LEAST_RESULT_TOKENS
        share = free // (2 if self._rounds_left > 1 else 1) // len(answer.calls)
        room = min(share, self._turn.policy.recall.max_tokens) if self._rounds_left else 0
        results = [await self._result(Lookup.of(call.arguments), room) for call in answer.calls]
        self._added += sum(FRAMING_TOKENS + tokenizer.count(result) for result in results)
        has_room = self._room - self._added >= 2 * LEAST_RESULT_TOKENS
        self._rounds_left = max(self._rounds_left - 1, 0) if has_room else 0
        if not self._rounds_left and results[-1] != NO_MORE:
            results[-1] += f"\n{NO_MORE}"
            self._added += NOTE_TOKENS
        self._turn.looked_up.extend(results)
        return [(call.id, result) for call, result in zip(answer.calls, results, strict=True)]

    async def _result(self, lookup: Lookup, room: int) -> str:
        if room < LEAST_RESULT_TOKENS:
            return NO_MORE
        if lookup.message or not lookup.query:
            return read_back(self._turn.transcript, lookup, room)
        found = await self._retriever.search(
            self._turn, self._prepared.compaction.cut.verbatim_from, lookup.query, room - 8
        )
        return found.block or "Nothing in the earlier messages matches."
