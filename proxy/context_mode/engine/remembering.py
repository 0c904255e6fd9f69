"""Connects requests to memory across conversations, including those whose history the provider holds."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from context_mode.context.prompt.injected import InjectedBlocks, Remembered
from context_mode.context.prompt.render import render
from context_mode.context.prompt.tail import Cut, Tail
from context_mode.context.recall.index import query_of, recent_stems
from context_mode.engine.resources import Resources
from context_mode.engine.turn import Turn
from context_mode.fallbacks import Fallback
from context_mode.formats.answer import Answer
from context_mode.formats.message import digest_of
from context_mode.formats.request import Request
from context_mode.jobs import compute_if_slow
from context_mode.memory.memory import Memory
from context_mode.memory.placing import Destination, MemoryRequest
from context_mode.memory.quoting import refilled
from context_mode.memory.reading import message_of
from context_mode.memory.selection import MemoryBlock, MemoryQuestion
from context_mode.sessions.histories import HistoryPart
from context_mode.upstream.reply import Reply

LONGEST_WAIT_SECONDS = 2.0


async def bring(resources: Resources, turn: Turn, shown: str, room: int) -> MemoryBlock:
    """Returns the memories for the newest question. `shown` is what is still there from other questions."""
    if room > 0 and turn.options.remembers and turn.has_memory:
        await resources.in_flight.wait_for([turn.store.owner], LONGEST_WAIT_SECONDS)
        with turn.fallbacks.on_bug(Fallback.RECALL_FAILED), turn.fallbacks.on_failure():
            query = await compute_if_slow(query_of, turn.transcript)
            question = MemoryQuestion(query, turn.time, recent_stems(turn.transcript, 0), shown)
            may_pay = not (turn.dry or turn.options.shadow)
            return await resources.memory.bring(request_of(turn), question, room, turn.fallbacks, may_pay=may_pay)
    return MemoryBlock()


async def refill(memory: Memory, turn: Turn, past: InjectedBlocks) -> InjectedBlocks | None:
    """Puts the words of their memories back into stored blocks. Returns None if one has gone since."""
    if not any(blocks.remembered for blocks in past.added):
        return past
    # Another conversation may have opened with the same words, when memory held other things.
    added = [blocks for blocks in past.added if blocks.position < turn.transcript.answered_length]
    for at, blocks in enumerate(added):
        quotes = await memory.quotes(request_of(turn), blocks.remembered) if turn.has_memory else []
        if len(quotes) < len(blocks.remembered):
            return None
        added[at] = replace(blocks, text=refilled(blocks.text, quotes))
    return replace(past, added=tuple(added))


async def store_turn(memory: Memory, turn: Turn, status: int, answer: Answer, shown: Sequence[Remembered]) -> None:
    """Adds a turn that has ended to its person's memory. `shown` are the memories that its prompt held."""
    if turn.has_memory and (status == 200 or not turn.options.remembers):
        is_said = not answer.calls and answer.text != turn.policy.fallback_reply
        reply = message_of("assistant", answer.text * is_said)
        if held_as := turn.request.format.id_after(turn.request.body, answer.id):
            reply = replace(reply, response=digest_of(held_as), shown=tuple({each.digest: 0 for each in shown}))
        await memory.file(request_of(turn), reply if reply.text or reply.response else None, shown)


async def send_held(
    resources: Resources, turn: Turn, send: Callable[[Request], Awaitable[Reply]]
) -> tuple[Reply, Sequence[Remembered]]:
    """Sends a request whose history the provider holds, with memories if the provider finds room for them."""
    memories, request = await bring(resources, turn, "", turn.policy.memory.max_tokens), turn.request
    if memories.block and (question := turn.transcript.question) is not None:
        prompt = render(turn.transcript, Tail.of(turn.transcript, Cut()), brought={question: memories.block})
        reply = await send(Request(request.format.with_entries(request.body, prompt.messages), None, request.format))
        if not reply.overflow:
            return reply, memories.sources
        await reply.aclose()
    return await send(request), ()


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
        may_edit=options.history_part is not HistoryPart.STORED
        or any(entry["role"] == "assistant" for entry in given.messages),
        previous=previous and digest_of(previous),
    )
