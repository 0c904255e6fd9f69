"""Keeps the history of a named session for a client that does not resend it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from operator import itemgetter

from cachetools import LRUCache

from context_mode.context.overlap import Overlap, longest_overlap, mark_of, place_in_history
from context_mode.context.transcript import leading_system_count
from context_mode.errors import RequestError
from context_mode.formats.entries import read_message
from context_mode.formats.format import Format
from context_mode.formats.message import RESULT_ROLES, Json
from context_mode.formats.request import Request
from context_mode.sessions.credentials import Credential
from context_mode.sessions.history_log import Branch, HistoryLog, LoggedTurn
from context_mode.sessions.keys import Part, session_key
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.sessions.texts import Texts, load_texts
from context_mode.storage.codec import encode
from context_mode.storage.store import PutFields, Store, Touch

# A stray request, or a visit to another branch, must not displace the branch that the client will come back to.
MOST_BRANCHES_TRIED = 6
CACHED_BYTES = 256_000_000
# Chat templates refuse two questions in a row, and providers an empty reply or a call that has no result.
NO_REPLY = "[no reply]"


class Sending(StrEnum):
    """How much of its history a request holds. The last two are the values of `X-Context-History`."""

    ANY_PART = auto()
    STORED = auto()
    """Only what is new."""
    REGENERATE = auto()
    """Only what is to replace the last question and its answer."""


@dataclass(frozen=True)
class Continuation:
    """A request's place in its stored history: it is `kept`, then `added`."""

    log: HistoryLog
    format: Format
    credential: Credential
    sending: Sending
    sent: Sequence[Json]
    system: Sequence[Json]
    added: Sequence[Json]
    follows: str = ""
    """The id of the last turn of the branch that `kept` is from."""
    kept: Sequence[Json] = ()
    kept_marks: Sequence[str] = ()
    kept_texts: Sequence[str] = ()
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
        alone = replace(self, added=self.sent, follows="", kept=(), kept_marks=(), kept_texts=(), turns_seen=seen)
        if self.sending is not Sending.ANY_PART:
            return await alone._after(own[0], marks) if own else alone._checked(replace(alone, is_at_end=True))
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
        this = replace(
            self, system=self.system or list((await load_texts(self.log.store, self.log.session, last.system)).values())
        )
        if "assistant" in roles[:-1]:
            overlap = place_in_history(branch.marks, marks, last.asked_from) or longest_overlap(branch.marks, marks)
            if overlap and (overlap.length > 1 or roles[0] == "assistant"):
                return await this._joined(branch, overlap)
            if roles[0] == "assistant":
                raise _unmatched("The reply that opens this request is not in the stored history. Leave it out")
        is_retry = last.was_stopped and marks == branch.marks[last.asked_from : last.reply_from]
        if self.sending is Sending.REGENERATE or is_retry:
            start = _last_turn_like(await self.log.entries(branch.texts[: last.reply_from]), self.sent)
            return self._checked(await this._joined(branch, Overlap(0, start)))
        placed = replace(await this._joined(branch, Overlap(0, end)), is_at_end=not _gives_results(self.sent))
        if placed.is_at_end and (reply := read_message(placed.kept[-1])).calls:
            added = [*_plain_reply(self.format, reply.text), *self.sent]
            return replace(await this._joined(branch, Overlap(0, last.reply_from)), added=added, is_at_end=True)
        return self._checked(placed)

    async def _joined(self, branch: Branch, overlap: Overlap) -> "Continuation":
        # The client's copy of the last reply stands, since it may have given the calls other ids.
        keeps = min(overlap.stop, max(overlap.start, branch.last.reply_from))
        marks, texts = branch.marks[:keeps], branch.texts[:keeps]
        shared = self.sent[overlap.skipped :][: keeps - overlap.start]
        kept = [*await self.log.entries(texts[: overlap.start]), *shared]
        added = self.sent[overlap.skipped + len(shared) :]
        return replace(self, follows=branch.last.id, kept=kept, kept_marks=marks, kept_texts=texts, added=added)

    def _checked(self, placed: "Continuation") -> "Continuation":
        if _gives_results(self.sent) and not (placed.kept and read_message(placed.kept[-1]).calls):
            raise _unmatched("The stored history does not end in calls that await these results. Send a user message")
        return placed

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
            if not await store.apply(changes, store.retention):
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
        follows = next((at for at, branch in self.log.branches.items() if branch.last.id == self.follows), None)
        # If another turn has moved the branch on, this one starts a branch of its own.
        if follows is None:
            keeps, marks, digests = 0, [*self.kept_marks, *marks], [*self.kept_texts, *digests]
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

    async def place(self, request: Request, session: str, credential: Credential, sending: Sending) -> Continuation:
        """Finds where a request goes in its session's history."""
        log, _ = self._logs.get(session) or (None, 0)
        if not (log and await log.catch_up()):
            await (log := HistoryLog(self._store, session)).catch_up()
        start = leading_system_count(request.messages)
        system, sent = request.messages[:start], request.messages[start:]
        placed = await Continuation(log, request.format, credential, sending, sent, system, sent).placed()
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
