"""Keeps the history of a named session for a client that does not resend it.

Turns are only ever added to its log, each under the next number if that is free. So all replicas see one order, and no
turn overwrites another. Playing the log gives the *branches*: the histories that a request can continue.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from operator import itemgetter
from typing import NamedTuple

from cachetools import LRUCache

from context_mode.context.overlap import Overlap, longest_overlap, mark_of, place_in_history
from context_mode.context.transcript import leading_system_count
from context_mode.errors import RequestError
from context_mode.formats.entries import read_message, without_markers
from context_mode.formats.format import Format
from context_mode.formats.message import RESULT_ROLES, Json
from context_mode.formats.request import Request
from context_mode.sessions.credentials import Credential, Stamp
from context_mode.sessions.keys import Part, session_key
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.sessions.texts import Texts, load_texts
from context_mode.storage.store import PutFields, Store, Touch, decode, encode

# A stray request, or a visit to another branch, must not displace the branch that the client will come back to.
MOST_BRANCHES_TRIED = 6
CACHED_BYTES = 256_000_000
FIRST_READ, LATER_READS = 4, 500
# Chat templates refuse two questions in a row, and providers an empty reply or a call that has no result.
NO_REPLY = "[no reply]"


class HistoryPart(StrEnum):
    """How much of its history a request holds. The last two are the values of `X-Context-History`."""

    ANY_PART = auto()
    STORED = auto()
    """Only what is new."""
    REGENERATE = auto()
    """Only what is to replace the last question and its answer."""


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


class Branch(NamedTuple):
    last: LoggedTurn
    marks: list[str]
    texts: list[str]


@dataclass(eq=False)
class HistoryLog:
    """A session's log as far as this process has read it. It reads each turn and each message once."""

    store: Store
    session: str
    branches: dict[int, Branch] = field(default_factory=dict)
    """By the number of their last turn, oldest first."""
    ids: list[str] = field(default_factory=list)
    """The id of each turn that has been read."""
    size: int = 1
    """About how many bytes it holds."""
    _entries: dict[str, Json] = field(default_factory=dict)
    _undelivered: str = ""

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
        """Returns these messages, without cache markers."""
        if missing := [digest for digest in digests if digest not in self._entries]:
            loaded = await load_texts(self.store, self.session, missing)
            self._entries |= {digest: without_markers(entry) for digest, entry in loaded.items()}
            self.size += sum(len(str(entry)) for entry in loaded.values())
        return [self._entries[digest] for digest in digests]

    async def mark_undelivered(self, id: str, store: ScopedStore) -> None:
        """Notes that a turn's client got an error in place of the reply."""
        self._undelivered = id
        await store.write([PutFields(self.key, {id: b""})])

    async def was_delivered(self, turn: LoggedTurn) -> bool:
        return not (turn.was_stopped or turn.id == self._undelivered or await self.store.fields(self.key, [turn.id]))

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


@dataclass(frozen=True)
class Continuation:
    """A request's place in its stored history: it is `kept`, then `added`."""

    log: HistoryLog
    format: Format
    credential: Credential
    history_part: HistoryPart
    sent: Sequence[Json]
    system: Sequence[Json]
    added: Sequence[Json]
    kept: Sequence[Json] = ()
    branch: Branch | None = None
    """The branch that `kept` is from, cut to that length."""
    is_at_end: bool = False
    """It only adds to the end, so it may as well follow a turn that is stored before its own reply is."""
    is_unmatched: bool = False
    turns_seen: int = 0

    @property
    def whole(self) -> list[Json]:
        return [*self.system, *self.kept, *self.added]

    async def placed(self) -> "Continuation":
        """Returns it with its place in the log as that has been read."""
        log, seen = self.log, len(self.log.ids)
        readable = await self.credential.readable(branch.last.credential for branch in log.branches.values())
        own = [branch for branch in reversed(log.branches.values()) if branch.last.credential in readable]
        marks = [mark_of(read_message(entry)) for entry in self.sent]
        alone = replace(self, added=self.sent, kept=(), branch=None, turns_seen=seen)
        if self.history_part is not HistoryPart.ANY_PART:
            return await alone._after(own[0], marks) if own else replace(alone, is_at_end=True)._checked()
        for branch in own[:MOST_BRANCHES_TRIED]:
            is_comparable = marks and branch.last.format == self.format.name
            if is_comparable and (overlap := place_in_history(branch.marks, marks, branch.last.asked_from)):
                return await alone._joined(branch, overlap)
        return replace(alone, is_unmatched=bool(own) or _gives_results(self.sent))

    async def _after(self, branch: Branch, marks: Sequence[str]) -> "Continuation":
        """Places a request that holds only what is new, or a reply before that to show where it goes."""
        last, end = branch.last, len(branch.marks)
        if last.format != self.format.name:
            raise _unmatched(f"This session's history is in the format {last.format}. Call that API")
        branch = Branch(last, branch.marks.copy(), branch.texts.copy())
        roles = [entry["role"] for entry in self.sent]
        system = self.system or list((await load_texts(self.log.store, self.log.session, last.system)).values())
        this = replace(self, system=system)
        if "assistant" in roles[:-1]:
            overlap = place_in_history(branch.marks, marks, last.asked_from) or longest_overlap(branch.marks, marks)
            if overlap and (overlap.length > 1 or roles[0] == "assistant"):
                return await this._joined(branch, overlap)
            if roles[0] == "assistant":
                raise _unmatched("The reply that opens this request is not in the stored history. Leave it out")
        is_retry = marks == branch.marks[last.asked_from : last.reply_from] and not await self.log.was_delivered(last)
        if self.history_part is HistoryPart.REGENERATE or is_retry:
            start = _last_turn_like(await self.log.entries(branch.texts[: last.reply_from]), self.sent)
            return (await this._joined(branch, Overlap(0, start)))._checked()
        placed = replace(await this._joined(branch, Overlap(0, end)), is_at_end=not _gives_results(self.sent))
        if placed.is_at_end and (reply := read_message(placed.kept[-1])).calls:
            added = [*_plain_reply(self.format, reply.text), *self.sent]
            return replace(await this._joined(branch, Overlap(0, last.reply_from)), added=added, is_at_end=True)
        return placed._checked()

    async def _joined(self, branch: Branch, overlap: Overlap) -> "Continuation":
        # The client's copy of the last reply stands, since it may have given the calls other ids.
        keeps = min(overlap.stop, max(overlap.start, branch.last.reply_from))
        branch = Branch(branch.last, branch.marks[:keeps], branch.texts[:keeps])
        shared = self.sent[overlap.skipped :][: keeps - overlap.start]
        kept = [*await self.log.entries(branch.texts[: overlap.start]), *shared]
        return replace(self, kept=kept, branch=branch, added=self.sent[overlap.skipped + len(shared) :])

    def _checked(self) -> "Continuation":
        if _gives_results(self.sent) and not (self.kept and read_message(self.kept[-1]).calls):
            raise _unmatched("The stored history does not end in calls that await these results. Send a user message")
        return self

    async def save(self, id: str, reply: Sequence[Json], store: ScopedStore, *, was_stopped: bool = False) -> None:
        """Adds the request and its reply to the log. After a failure it can be called again, and adds nothing twice."""
        placed, log = self, self.log
        while await log.catch_up() and id not in log.ids[self.turns_seen :]:
            if placed.is_at_end and placed.turns_seen < len(log.ids):
                placed = await placed.placed()
                continue
            number, texts = len(log.ids), Texts()
            turn = placed._logged(id, reply or _plain_reply(self.format, ""), texts, was_stopped)
            changes = [*await texts.changes(log.store, log.session), Touch(session_key(log.session, Part.TEXTS))]
            changes.append(PutFields(log.key, {str(number): encode(turn)}, if_absent=True))
            if not await store.write(changes):
                return

    def _logged(self, id: str, reply: Sequence[Json], texts: Texts, was_stopped: bool) -> LoggedTurn:
        keeps, added = len(self.kept), list(self.added)
        # A prefill is no message of its own.
        if added and added[-1]["role"] == "assistant":
            added.pop()
        history = [*self.kept, *added]
        # The proxy may hold the only copy, so attachments of any size are kept.
        marks = [mark_of(read_message(entry)) for entry in (*added, *reply)]
        digests = [texts.add(entry) for entry in (*added, *reply)]
        own = self.branch
        follows = next((at for at, branch in self.log.branches.items() if own and branch.last is own.last), None)
        # If another turn has moved the branch on, this one starts a branch of its own.
        if own and follows is None:
            keeps, marks, digests = 0, [*own.marks, *marks], [*own.texts, *digests]
        return LoggedTurn(
            id=id,
            credential=self.credential.id,
            format=self.format.name,
            follows=follows,
            keeps=keeps,
            marks=tuple(marks),
            texts=tuple(digests),
            system=tuple(texts.add(entry, f"system {at}") for at, entry in enumerate(self.system)),
            asked_from=_after_last_reply(history, len(history)),
            reply_from=len(history),
            was_stopped=was_stopped,
        )


class Histories:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._logs: LRUCache[str, tuple[HistoryLog, int]] = LRUCache(CACHED_BYTES, itemgetter(1))

    async def place(
        self, request: Request, session: str, credential: Credential, history_part: HistoryPart
    ) -> Continuation:
        """Finds where a request goes in its session's history."""
        log, _ = self._logs.get(session) or (None, 0)
        if not (log and await log.catch_up()):
            await (log := HistoryLog(self._store, session)).catch_up()
        start = leading_system_count(request.messages)
        system, sent = request.messages[:start], request.messages[start:]
        placed = await Continuation(log, request.format, credential, history_part, sent, system, sent).placed()
        self._logs[session] = log, min(log.size, CACHED_BYTES)
        return placed

    def clear(self) -> None:
        self._logs.clear()


def _gives_results(sent: Sequence[Json]) -> bool:
    return bool(sent) and read_message(sent[0]).role in RESULT_ROLES


def _last_turn_like(history: Sequence[Json], sent: Sequence[Json]) -> int:
    """Returns where the last tool results begin if `sent` gives results, and else where the last question does."""
    roles = RESULT_ROLES if _gives_results(sent) else {"user"}
    alike = (at for at in reversed(range(len(history))) if read_message(history[at]).role in roles)
    return _after_last_reply(history, next(alike, 0))


def _after_last_reply(history: Sequence[Json], stop: int) -> int:
    return next((at + 1 for at in reversed(range(stop)) if history[at]["role"] == "assistant"), 0)


def _plain_reply(format: Format, text: str) -> list[Json]:
    return format.entries_of_reply([{"role": "assistant", "content": text.strip() or NO_REPLY}])


def _unmatched(problem: str) -> RequestError:
    return RequestError(f"{problem}, or name a new session.", code="history_unmatched", status=409)
