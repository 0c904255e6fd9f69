"""The log of a session's stored history. Turns are only ever added to it, under the numbers 0, 1, 2 and so on.

A turn takes the next number only if that is free, so all replicas see one order and no turn overwrites another. A
process reads each turn once. Playing the log gives the *branches*: the histories that a request can continue.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from context_mode.formats.entries import without_markers
from context_mode.formats.message import Json
from context_mode.sessions.credentials import Stamp
from context_mode.sessions.keys import Part, session_key
from context_mode.sessions.texts import load_texts
from context_mode.storage.codec import decode
from context_mode.storage.store import Store

FIRST_READ, LATER_READS = 4, 500


@dataclass(frozen=True)
class LoggedTurn:
    """The history after this turn is the first `keeps` messages of the one after turn `follows`, then its own."""

    id: str
    credential: Stamp
    format: str
    follows: int | None
    keeps: int
    marks: tuple[str, ...]
    """What each of its own messages says."""
    texts: tuple[str, ...]
    """The digest under which each is stored."""
    system: tuple[str, ...]
    asked_from: int
    """Where in the history its question, or its tool results, begin."""
    reply_from: int
    was_stopped: bool = False
    """The client left before the reply had ended."""


@dataclass
class Branch:
    last: LoggedTurn
    marks: list[str]
    texts: list[str]


@dataclass(eq=False)
class HistoryLog:
    store: Store
    session: str
    branches: dict[int, Branch] = field(default_factory=dict)
    """By the number of their last turn, oldest first."""
    ids: list[str] = field(default_factory=list)
    """The id of each turn that has been read."""
    size: int = 1
    """About how many bytes it holds."""
    _entries: dict[str, Json] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return session_key(self.session, Part.HISTORY)

    async def catch_up(self) -> bool:
        """Reads the new turns. Returns False if the log that was read has been deleted or has expired."""
        count = FIRST_READ
        while True:
            numbers = range(max(0, len(self.ids) - 1), len(self.ids) + count)
            known = self.ids[numbers.start :]
            stored = await self.store.fields(self.key, list(map(str, numbers)))
            turns = [decode(LoggedTurn, stored[str(number)]) for number in numbers if str(number) in stored]
            if [turn.id for turn in turns[: len(known)]] != known:
                return False
            # Another request may have played some of them meanwhile.
            for turn in turns[len(self.ids) - numbers.start :]:
                self._play(turn)
            if len(turns) < len(numbers):
                return True
            count = LATER_READS

    async def entries(self, digests: Sequence[str]) -> list[Json]:
        """Returns these messages, without cache markers. Each is read from the store only once."""
        if missing := [digest for digest in digests if digest not in self._entries]:
            loaded = await load_texts(self.store, self.session, missing)
            self._entries |= {digest: without_markers(entry) for digest, entry in loaded.items()}
            self.size += sum(len(str(entry)) for entry in loaded.values())
        return [self._entries[digest] for digest in digests]

    def _play(self, turn: LoggedTurn) -> None:
        """Moves a branch on if the turn reaches its last question. An edit of an earlier one forks the branch."""
        parent = self.branches.get(-1 if turn.follows is None else turn.follows)
        if parent and turn.follows is not None and turn.keeps >= parent.last.asked_from:
            marks, texts = parent.marks, self.branches.pop(turn.follows).texts
        else:
            marks, texts = (parent.marks[: turn.keeps], parent.texts[: turn.keeps]) if parent else ([], [])
        marks[turn.keeps :], texts[turn.keeps :] = turn.marks, turn.texts
        self.branches[len(self.ids)] = Branch(turn, marks, texts)
        self.ids.append(turn.id)
        self.size += 500 * len(turn.texts)
