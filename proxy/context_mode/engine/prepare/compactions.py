"""Where compactions are kept.

One is stored under the prefix hash of the messages that it was made for, and only if none is there. So edits and
forks find their own, and replicas that race send the same bytes. Memory serves while the store fails.

A copy is stored under the hash of only those messages that its head rests on, for clients that change the others.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from cachetools import TTLCache

from context_mode.context.compaction import Compaction
from context_mode.context.compaction.stored import SpokenHistory
from context_mode.context.policy import Mode
from context_mode.engine.turn import Turn
from context_mode.errors import DamagedRecordError
from context_mode.formats.message import digest_of
from context_mode.sessions.keys import line_key, prefix_key
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.storage.codec import decode, encode
from context_mode.storage.store import Put, Store, Touch

# In ever longer strides, since what is sought is usually near.
LOOK_BACK = (0, 16, 76, 136, 500, 5000)


class Found(NamedTuple):
    compaction: Compaction | None
    store_answered: bool


def look_back(length: int) -> Iterator[range]:
    lengths = range(length, 0, -1)
    return filter(None, (lengths[start:stop] for start, stop in pairwise(LOOK_BACK)))


class Compactions:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._unsaved: TTLCache[str, tuple[Compaction, ScopedStore]] = TTLCache(512, ttl=300)
        # A standing compaction is read on every turn, and its head is rendered once.
        self._decoded = lru_cache(maxsize=512)(_checked)

    async def standing(self, turn: Turn, mode: Mode) -> Found:
        """The newest one made for a prefix of this request."""
        transcript = turn.transcript
        variant = _variant(turn, mode)
        store_answered = True
        for lengths in look_back(len(transcript)):
            keys = [prefix_key("compaction", transcript, length, variant) for length in lengths]
            stored = None
            with turn.fallbacks.on_failure():
                stored = await self._store.get(keys)
            store_answered = store_answered and stored is not None
            has_unsaved = bool(self._unsaved)
            for length, key, data in zip(lengths, keys, stored or [None] * len(keys), strict=True):
                if data:
                    with turn.fallbacks.on_failure():
                        return Found(self._decoded(data, length), store_answered)
                if has_unsaved and (kept := await self._still_unsaved(key)):
                    return Found(await self.save(turn, mode, kept, adopts=lambda _: True), store_answered)
        return Found(None, store_answered)

    async def _still_unsaved(self, key: str) -> Compaction | None:
        kept, maker = self._unsaved.get(key, (None, None))
        return kept if maker and not await maker.is_deleted() else None

    async def loosely_standing(self, turn: Turn, mode: Mode, beyond: int) -> Compaction | None:
        """The newest one whose head rests on messages that this request also has, and on more than `beyond`."""
        spoken = SpokenHistory.of(turn.transcript)
        with turn.fallbacks.on_failure():
            for counts in look_back(len(spoken.positions)):
                if not (wanted := [count for count in counts if spoken.positions[count - 1] >= beyond]):
                    break
                for data in await self._store.get([_loose_key(turn, mode, spoken, count) for count in wanted]):
                    if data and (placed := spoken.placed(self._decoded(data, None))):
                        return placed
        return None

    async def save(self, turn: Turn, mode: Mode, made: Compaction, adopts: Callable[[Compaction], bool]) -> Compaction:
        """Returns the one that stands: `made`, or a rival's that was stored first."""
        # A client that trims its history on every turn would never find it again.
        if turn.session.trims and turn.session.latest and turn.session.latest.just_trimmed:
            return made
        key = _key(turn, mode, made)
        data = encode(made)
        ttl = turn.policy.retention
        stands = made
        self._unsaved[key] = made, turn.store
        with turn.fallbacks.on_failure():
            copies = _loose_copies(turn, mode, made)
            if (winner := await turn.store.put_if_absent(key, data, ttl)) != data:
                with turn.fallbacks.on_failure():
                    stands = rival if adopts(rival := _checked(winner, made.length)) else made
                if stands is made:
                    await turn.store.apply([Put(key, data)], ttl)
            if stands is made and copies:
                await turn.store.apply(copies, ttl)
            self._unsaved.pop(key, None)
        return stands

    async def keep_alive(self, turn: Turn, mode: Mode, compaction: Compaction) -> None:
        await turn.store.apply([Touch(_key(turn, mode, compaction))], turn.policy.retention)

    def clear(self) -> None:
        self._unsaved.clear()
        self._decoded.cache_clear()


def _key(turn: Turn, mode: Mode, compaction: Compaction) -> str:
    return prefix_key("compaction", turn.transcript, compaction.length, _variant(turn, mode))


def _loose_key(turn: Turn, mode: Mode, spoken: SpokenHistory, count: int) -> str:
    return line_key("head", turn.transcript, spoken.prefixes[count], _variant(turn, mode))


def _loose_copies(turn: Turn, mode: Mode, made: Compaction) -> list[Put]:
    spoken = SpokenHistory.of(turn.transcript)
    counted = spoken.counted(made)
    return [Put(_loose_key(turn, mode, spoken, counted.basis), encode(counted))] if counted else []


def _variant(turn: Turn, mode: Mode) -> str:
    """A restore starts a line of its own, which the compactions that it undid are not part of."""
    restore = turn.steering.restore
    return digest_of(turn.policy.fingerprint, mode, restore.id if restore else "")[:12]


def _checked(data: bytes, length: int | None) -> Compaction:
    compaction = decode(Compaction, data)
    cut = compaction.cut
    positions = [cut.at, cut.task or 0, *cut.kept, *compaction.instructions, *dict(cut.excerpts)]
    if length not in (None, compaction.length) or not all(0 <= position < compaction.length for position in positions):
        raise DamagedRecordError("A stored compaction does not match its history.")
    return compaction
