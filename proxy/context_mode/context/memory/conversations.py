"""A remembered conversation, and where a request fits into one.

Only its newest branch is kept: an edit or a regenerated reply takes the place of all that followed.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice, takewhile
from operator import eq
from typing import NamedTuple

from propcache.api import cached_property
from rapidfuzz.fuzz import ratio

from context_mode.context.memory.items import Item
from context_mode.context.memory.said import Said, newest_exchange
from context_mode.formats.message import digest_of

# Many conversations open with the same short exchange, so one tells them apart only for a while.
DISTINCT_CHARACTERS = 200
RECENT_SECONDS = 900
PAUSE_SECONDS = 6 * 3600
MARKS_AT_EACH_END = 3
MOST_PLACES_TRIED = 32
# Out of 100, for an opening message to be an edit of another.
ALIKE = 60
COMPARED_CHARACTERS = 2000
OBJECT_BYTES = 1000


@dataclass(frozen=True)
class Entry:
    """A conversation as its person's list has it. It is stored, and holds none of the conversation's words."""

    time: float
    """Of its newest message."""
    expires: float
    policy: str
    session: str
    """The last that added to it."""
    named: bool = False
    count: int = 0
    tokens: int = 0
    tip: str = ""
    """A hash of all its items."""
    marks: tuple[str, ...] = ()
    """Digests of its first and last exchanges, by which a request without a session name is known to carry it on."""
    private: bool = False
    """It is kept out of memory, and so has no items."""
    product: str = ""
    """Where it was imported from."""


@dataclass(frozen=True, eq=False)
class Conversation:
    id: str
    entry: Entry
    items: tuple[Item, ...] = ()
    vectors: tuple[bytes, ...] = ()
    """For each item, those of its chunks, packed. Empty where the policy's embedder has not made them yet."""
    removed: frozenset[str] = frozenset()
    """The digests of the items that an operator has removed."""

    def opening(self, count: int) -> "Conversation":
        return replace(self, items=self.items[:count], vectors=self.vectors[:count])

    @cached_property
    def handle(self) -> str:
        """What other sessions' records call it. They outlive its deletion, and its id may hold a name."""
        return digest_of(self.id)

    @cached_property
    def unembedded(self) -> list[int]:
        return [at for at, item in enumerate(self.items) if item.chunks and not self.vectors[at]]

    @cached_property
    def nbytes(self) -> int:
        sizes = (len(item.text) + len(item.postings) + len(item.statement_vectors) for item in self.items)
        return sum(sizes) + sum(map(len, self.vectors)) + OBJECT_BYTES * (len(self.items) + 1)


class Place(NamedTuple):
    start: int
    """How many items come before the first that the request holds."""
    kept: int
    """How many items stay. Those after them are abandoned."""
    known: int
    """How many of the request's messages are stored already."""


def tip_of(items: Sequence[Item]) -> str:
    return reduce(digest_of, (item.digest for item in items), "")


def own_conversation(
    entries: Mapping[str, Entry], session: str, said: Sequence[Said], now: float, *, named: bool, remembers: bool
) -> str:
    """The id of the conversation that a request belongs to, which is the session's for a new one.

    A request without a name gets a new session when it changes one of its first messages, when its session has expired,
    and sometimes when it is trimmed. It is still the same conversation.
    """
    if named or session in entries:
        return session
    exchange = newest_exchange(said)
    mark = _mark(exchange or said)
    is_distinct = sum(len(each.text) for each in exchange) >= DISTINCT_CHARACTERS

    def carries_on(entry: Entry) -> bool:
        if entry.named or mark not in entry.marks or not (is_distinct or now - entry.time < RECENT_SECONDS):
            return False
        # The same first message may as well open another conversation, which must not decide this one's privacy.
        return bool(exchange) or (remembers and not entry.private)

    found = [(entry.time, id) for id, entry in entries.items() if entry.session == session or carries_on(entry)]
    return max(found, default=(0, session))[1]


def marks_after(marks: Sequence[str], said: Sequence[Said]) -> tuple[str, ...]:
    """With the exchange that has just ended. Examples that an app gives everybody never come this way."""
    if not said or said[-1].role != "assistant":
        return tuple(marks)
    if len(said) == 2:
        return _mark(said[:1]), _mark(said)
    exchanges = [mark for mark in (*marks, _mark(said[-2:])) if mark != _mark(said[:1])]
    return tuple(dict.fromkeys([*exchanges[:MARKS_AT_EACH_END], *exchanges[-MARKS_AT_EACH_END:]]))


def place_of(said: Sequence[Said], items: Sequence[Item], now: float) -> Place:
    """After a long pause, a request that would abandon all but the opening is a new start under the same name."""
    place = _overlap(said, items)
    starts_again = place.kept <= 2 < len(items) and now - max(item.time for item in items) > PAUSE_SECONDS
    return Place(len(items), len(items), 0) if starts_again else place


def _overlap(said: Sequence[Said], items: Sequence[Item]) -> Place:
    """The request may start with the conversation, in the middle of it, or with a client's own summary of it."""
    if not (said and items):
        return Place(len(items), len(items), 0)
    ours = [each.digest for each in said]
    stored = [item.digest for item in items]
    starts = [at for at, digest in enumerate(stored) if digest == ours[0]]
    runs = {at: run_of(islice(stored, at, None), ours) for at in (*starts[:1], *starts[-MOST_PLACES_TRIED:])}
    # In the middle, one message that matches may be just another "yes".
    if found := [(run, at) for at, run in runs.items() if at == 0 or run > 1]:
        run, start = max(found)
        return Place(start, start + run, run)
    if ends := [at + 2 for at in range(len(ours) - 1) if ours[at : at + 2] == stored[-2:]]:
        return Place(len(items), len(items), ends[-1])
    likeness = ratio(said[0].text[:COMPARED_CHARACTERS], items[0].text[:COMPARED_CHARACTERS])
    if max(len(items), len(said)) <= 2 or likeness >= ALIKE:
        return Place(0, 0, 0)
    return Place(len(items), len(items), 0)


def run_of(stored: Iterable[str], ours: Sequence[str]) -> int:
    """How many digests both open with."""
    return sum(takewhile(bool, map(eq, stored, ours)))


def _mark(said: Sequence[Said]) -> str:
    return digest_of(*(each.digest for each in said))[:12]
