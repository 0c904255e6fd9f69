"""Connects requests to memory across conversations, including those whose history the provider holds."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from context_mode.context.pins.changes import still_standing
from context_mode.context.pins.pin import Pin
from context_mode.context.prompt.injected import InjectedBlocks, Remembered
from context_mode.context.prompt.render import render
from context_mode.context.prompt.tail import Cut, Tail
from context_mode.context.recall.asking import query_of, recent_stems
from context_mode.engine.turn import Exchange, Frame, Turn
from context_mode.fallbacks import Fallback
from context_mode.formats.answer import Answer
from context_mode.formats.message import digest_of
from context_mode.formats.request import Request
from context_mode.jobs.computing import compute_if_slow
from context_mode.memory.memory import Memory
from context_mode.memory.placing import Destination, MemoryRequest
from context_mode.memory.quoting import refilled
from context_mode.memory.reading import message_of
from context_mode.memory.selection import MemoryBlock, MemoryQuestion
from context_mode.sessions.histories import Sending
from context_mode.upstream.reply import Reply

LONGEST_WAIT_SECONDS = 2.0
# No prompt has this frame, so a past that has it is begun again.
OUTDATED = "outdated"


class Remembering:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._unfiled: dict[str, tuple[Turn, asyncio.Future[None]]] = {}

    async def bring(self, turn: Turn, frame: Frame, shown: str, free: int) -> MemoryBlock:
        """Returns the memories for the newest question. `shown` is what is still there from other questions."""
        room = free // 2 if frame.compaction.cut.horizon else free
        if frame.budget.has_tools:
            # The block stays through the tool loop, which needs the room more.
            room = min(room, frame.budget.share(turn.policy.budget.memory) // 2)
        return await self._bring(turn, shown, room)

    async def rules(self, turn: Turn) -> list[Pin]:
        """Returns the long-term rules that bear on the newest question, unless this conversation took them back."""
        if not (turn.options.person and turn.options.remembers):
            return []
        texts = await self._memory.rules_for(request_of(turn), lambda: query_of(turn.transcript).text, turn.fallbacks)
        pins = [Pin(text, source="knowledge") for text in texts]
        return await compute_if_slow(still_standing, pins, turn.transcript) if pins else []

    async def observe_rules(self, turn: Turn, stated: Sequence[Pin]) -> None:
        if stated and turn.options.person and turn.options.remembers:
            await self._memory.rules.observe(request_of(turn), turn.options.project, [pin.text for pin in stated])

    async def restored(self, turn: Turn, past: InjectedBlocks) -> InjectedBlocks:
        """Puts its memories' words back into a stored past. If one has gone since, the past begins again."""
        if not any(blocks.remembered for blocks in past.added):
            return past
        # Another conversation may have opened with the same words, when memory held other things.
        added = [blocks for blocks in past.added if blocks.position < turn.transcript.answered]
        for at, blocks in enumerate(added):
            quotes = await self._memory.quotes(request_of(turn), blocks.remembered) if has_memory(turn) else []
            if len(quotes) < len(blocks.remembered):
                return InjectedBlocks(OUTDATED)
            added[at] = replace(blocks, text=refilled(blocks.text, quotes))
        return replace(past, added=tuple(added))

    async def follow_up(self, exchange: Exchange) -> None:
        shown = [source for blocks in exchange.prepared.past.added for source in blocks.remembered]
        await self.file(exchange.turn, exchange.status, exchange.answer, shown)

    async def file(self, turn: Turn, status: int, answer: Answer, shown: Sequence[Remembered]) -> None:
        if has_memory(turn) and (status == 200 or not turn.options.remembers):
            is_said = not answer.calls and answer.text != turn.policy.fallback_reply
            reply = message_of("assistant", answer.text * is_said)
            if held_as := turn.request.format.id_after(turn.request.body, answer.id):
                reply = replace(reply, response=digest_of(held_as), shown=tuple({each.digest: 0 for each in shown}))
            await self._memory.file(request_of(turn), reply if reply.text or reply.response else None, shown)
        self._release(turn)

    async def send_held(self, turn: Turn, send: Callable[[Request], Awaitable[Reply]]) -> tuple[Reply, MemoryBlock]:
        """Sends a request whose history the provider holds, with memories if the provider finds room for them."""
        memories, request = await self._bring(turn, "", turn.policy.memory.max_tokens), turn.request
        if memories.block and (question := turn.transcript.question) is not None:
            prompt = render(turn.transcript, Tail.of(turn.transcript, Cut()), brought={question: memories.block})
            reply = await send(
                Request(request.format.with_entries(request.body, prompt.messages), None, request.format)
            )
            if not reply.overflow:
                return reply, memories
            await reply.aclose()
        return await send(request), MemoryBlock()

    @contextmanager
    def expecting(self, turn: Turn) -> Iterator[None]:
        """Makes the person's next question wait until this answered turn is filed, or the block ends."""
        if has_memory(turn):
            self._unfiled[turn.id] = turn, asyncio.get_running_loop().create_future()
        try:
            yield
        finally:
            self._release(turn)

    def _release(self, turn: Turn) -> None:
        if turn.id in self._unfiled:
            self._unfiled.pop(turn.id)[1].set_result(None)

    async def _bring(self, turn: Turn, shown: str, room: int) -> MemoryBlock:
        if room <= 0 or not (turn.options.remembers and has_memory(turn)):
            return MemoryBlock()
        request = request_of(turn)
        others = (each for each in self._unfiled.values() if each[0].session.id != request.session or request.previous)
        if unfiled := [filed for other, filed in others if other.store.owner == turn.store.owner]:
            await asyncio.wait(unfiled, timeout=LONGEST_WAIT_SECONDS)
        with turn.fallbacks.on_bug(Fallback.RECALL_FAILED), turn.fallbacks.on_failure():
            query = await compute_if_slow(query_of, turn.transcript)
            question = MemoryQuestion(query, turn.time, recent_stems(turn.transcript, 0), shown)
            may_pay = not (turn.dry or turn.options.shadow)
            return await self._memory.bring(request, question, room, turn.fallbacks, may_pay=may_pay)
        return MemoryBlock()


def has_memory(turn: Turn) -> bool:
    return bool(turn.options.person and turn.policy.memory.across_conversations)


def request_of(turn: Turn) -> MemoryRequest:
    options, given = turn.options, turn.given or turn.request
    previous = turn.request.format.continued_id(turn.request.body)
    return MemoryRequest(
        Destination(options.tenant, options.person, turn.store.owner, turn.store.apply),
        turn.credential,
        options.caller,
        turn.session.id,
        turn.time,
        turn.policy_name,
        turn.policy,
        turn.transcript,
        is_named=bool(options.session),
        is_private=not options.remembers,
        continues=turn.session.continues,
        may_edit=options.sending is not Sending.STORED or any(entry["role"] == "assistant" for entry in given.messages),
        previous=previous and digest_of(previous),
    )
