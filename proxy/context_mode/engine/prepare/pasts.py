"""Finds and stores what has been done to a conversation's past. It is stored under the prefix that it was made at."""

from dataclasses import replace

from context_mode.context.pins.pin import LONG_TERM
from context_mode.context.prompt.injected import InjectedBlocks
from context_mode.engine.prepare.compactions import look_back
from context_mode.engine.remembering import OUTDATED, Remembering
from context_mode.engine.turn import Turn
from context_mode.errors import DamagedRecordError
from context_mode.memory.quoting import emptied
from context_mode.sessions.keys import prefix_key
from context_mode.storage.codec import decode, encode
from context_mode.storage.store import Put, Store

# One that was stored further back than this is stored again, so that the search stays short.
NEAR_MESSAGES = 64


class Pasts:
    def __init__(self, store: Store, memory: Remembering) -> None:
        self._store = store
        self._memory = memory

    async def find(self, turn: Turn) -> tuple[InjectedBlocks | None, bool]:
        """The newest one for a prefix of this request, and whether it was stored near the end."""
        transcript = turn.transcript
        with turn.fallbacks.on_failure():
            for lengths in look_back(len(transcript)):
                stored = await self._store.get([prefix_key("past", transcript, length) for length in lengths])
                for length, data in zip(lengths, stored, strict=True):
                    if data:
                        past = _checked(data, length)
                        may_read = await turn.credential.may_read(past.credential)
                        past = await self._memory.restored(turn, past) if may_read else InjectedBlocks(OUTDATED)
                        return past, len(transcript) - length <= NEAR_MESSAGES
        return None, False

    async def save(self, turn: Turn, past: InjectedBlocks) -> None:
        past = replace(past, added=tuple(replace(blocks, text=emptied(blocks.text)) for blocks in past.added))
        if any(LONG_TERM in blocks.text for blocks in past.added):
            past = replace(past, credential=turn.credential.id)
        key = prefix_key("past", turn.transcript, turn.transcript.said)
        with turn.fallbacks.on_failure():
            await turn.store.apply([Put(key, encode(past))], turn.policy.retention)


def _checked(data: bytes, length: int) -> InjectedBlocks:
    past = decode(InjectedBlocks, data)
    if not all(0 <= blocks.position < length for blocks in past.added):
        raise DamagedRecordError("A stored past does not match its history.")
    return past
