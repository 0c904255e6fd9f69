"""Finds the statements that later ones correct.

A statement is corrected by a later one about the same subject with another value. The less the later one says that it
is a correction, the more exactly the subjects must agree, so that unrelated facts stand. Only the user corrects, and
what is found among some messages never changes when more are added.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from context_mode.context.recall.entities import key_of
from context_mode.context.recall.statements import Cue, Statement, statements_of
from context_mode.context.recall.values import NAME, PHRASE, Value
from context_mode.context.text import Span, plain, sentences
from context_mode.context.transcript import Transcript

# Only the newest statements under each key are compared, which keeps the work linear.
RIVALS = 24
ECHO_MESSAGES = 100
ECHO_CHARACTERS = 4000
BYTES_PER_KEY = 700

_FIGURES = re.compile(r"\d[\d,.]*")


class Passage(NamedTuple):
    position: int
    start: int
    stop: int

    def of(self, transcript: Transcript) -> str:
        return transcript.messages[self.position].full_text[self.start : self.stop]


class Correction(NamedTuple):
    """Two sentences."""

    old: Passage
    new: Passage


class _Entry(NamedTuple):
    position: int
    statement: Statement

    @property
    def passage(self) -> Passage:
        return Passage(self.position, *self.statement.sentence)


@dataclass(frozen=True, eq=False)
class Ledger:
    """The statements of `messages[:stop]`, filed by subject, value and kind, and the corrections among them."""

    stop: int = 0
    corrections: Sequence[Correction] = ()
    _filed: Mapping[str, tuple[_Entry, ...]] = field(default_factory=dict)

    def extended(self, transcript: Transcript, stop: int) -> "Ledger":
        if stop <= self.stop:
            return self
        filed, found = dict(self._filed), list(self.corrections)
        for position in range(self.stop, stop):
            if transcript.messages[position].role != "user":
                continue
            entries = []
            for statement in transcript.messages[position].derive(statements_of):
                entry = _Entry(position, statement)
                if old := _corrected_by(entry, filed, transcript):
                    stale = (old.passage, *_echoes(transcript, old, entry))
                    found += [Correction(passage, entry.passage) for passage in stale]
                    # "Make it 12" takes over the subject, so that it can be corrected in its turn.
                    entry = _Entry(position, statement._replace(subject=old.statement.subject, assigns=True))
                entries.append(entry)
            for entry in entries:
                for key in _keys(entry.statement):
                    filed[key] = (entry, *filed.get(key, ())[: RIVALS - 1])
        return Ledger(stop, found, filed)

    def latest(self, stop: int) -> dict[Passage, Passage]:
        """For each corrected sentence, the last word on it in `messages[:stop]`."""
        last: dict[Passage, Passage] = {}
        for old, new in reversed(self.corrections):
            if new.position < stop:
                last.setdefault(old, last.get(new, new))
        return last

    @property
    def nbytes(self) -> int:
        return BYTES_PER_KEY * (len(self._filed) + len(self.corrections))


def corrections_in(transcript: Transcript, stop: int) -> list[Correction]:
    """Each corrected sentence of `messages[:stop]`, in order, with the latest sentence that replaces it."""
    return sorted(Correction(*pair) for pair in Ledger().extended(transcript, stop).latest(stop).items())


def _keys(statement: Statement) -> set[str]:
    values = statement.values
    return {*statement.subject, *(f"={key_of(value.key)}" for value in values), *(f":{value.kind}" for value in values)}


def _corrected_by(new: _Entry, filed: Mapping[str, tuple[_Entry, ...]], transcript: Transcript) -> _Entry | None:
    statement = new.statement
    if not (statement.cue or statement.assigns):
        return None
    turn = transcript.turns[new.position]
    fits = [
        (fit, old)
        for old in _rivals(new, filed, transcript)
        if (fit := _fit(old.statement, statement, turn - transcript.turns[old.position]))
    ]
    best = max(fits, key=lambda pair: (pair[0], pair[1].passage), default=None)
    return best[1] if best and _changed(best[1].statement, statement) else None


def _rivals(new: _Entry, filed: Mapping[str, tuple[_Entry, ...]], transcript: Transcript) -> Iterator[_Entry]:
    statement = new.statement
    keys = {*statement.subject, *(f"={key}" for key in statement.rejected)}
    if not statement.subject and statement.cue is Cue.CORRECTS:
        keys |= {f":{value.kind}" for value in statement.values} | {":number", ":amount", f":{PHRASE}"}
    yield from {id(old): old for key in sorted(keys) for old in filed.get(key, ())}.values()
    reply = transcript.messages[new.position - 1]
    if statement.cue is Cue.CORRECTS and new.position and reply.role == "assistant":
        # A value that the reply merely repeats is the user's own, and is corrected at its source.
        for claim in reply.derive(statements_of):
            if claim.assigns and not any(f"={key_of(value.key)}" in filed for value in claim.values):
                yield _Entry(new.position - 1, claim)


def _fit(old: Statement, new: Statement, turns_apart: int) -> tuple[float, ...] | None:
    """How surely `new` speaks of the same thing as `old`; None if it does not."""
    shared = len(old.subject & new.subject)
    named = bool(new.rejected) and any(key_of(value.key) in new.rejected for value in old.values)
    if not (named or _agree(old, new, shared)):
        return None
    pairs = [(was, now) for was in old.values for now in new.values if now.could_replace(was)]
    if not pairs:
        return None
    # Any clause can end in a word, so that alone ties it to nothing but the turn before.
    if pairs[0][0].kind in (NAME, PHRASE) and not named:
        alike = 2 * shared >= max(len(old.subject), len(new.subject), 1)
        if not (alike or (turns_apart <= 1 and not new.subject)):
            return None
    return named, shared / max(len(new.subject), 1), max(_likeness(*pair) for pair in pairs)


def _agree(old: Statement, new: Statement, shared: int) -> bool:
    fewer, more = sorted((len(old.subject), len(new.subject)))
    if new.cue is Cue.CORRECTS:
        within = shared == len(new.subject) or (shared == fewer and 3 * shared >= more)
        return within or (shared > 1 and 3 * shared >= 2 * more)
    if not shared or new.values[0].kind == PHRASE or len(old.values) != len(new.values):
        return False
    if new.cue is Cue.UPDATES:
        nested = shared == fewer or (shared > 1 and shared == more - 1 and len(old.subject) < len(new.subject))
        return nested and 2 * shared >= more and (old.assigns or shared == more > 1)
    # A subject is often shortened when it comes up again, but a longer one is another subject.
    return old.assigns and shared == len(new.subject) and 2 * shared >= more and len(_changed(old, new)) <= 1


def _likeness(was: Value, now: Value) -> int:
    return ((was.kind, was.unit) == (now.kind, now.unit)) + (abs(len(was.key) - len(now.key)) <= 1)


def _changed(old: Statement, new: Statement) -> list[Value]:
    """The values of `old` that `new` replaces."""
    fresh = [now for now in new.values if all(now.key != was.key for was in old.values)]
    dropped = [was for was in old.values if all(now.key != was.key for now in new.values)]
    return [was for was in dropped if any(now.could_replace(was) for now in fresh)]


def _echoes(transcript: Transcript, old: _Entry, new: _Entry) -> Iterator[Passage]:
    """Sentences between the two that repeat the old figure: in the reply to it, or beside its subject."""
    figures = [was.key for was in _changed(old.statement, new.statement) if _FIGURES.search(was.key)]
    for position in range(old.position + 1, min(new.position, old.position + ECHO_MESSAGES)) if figures else ():
        text = transcript.messages[position].text[:ECHO_CHARACTERS]
        for span in _sentences_with(figures[0], text):
            sentence = span.of(text).casefold()
            if (position == old.position + 1 and len(figures[0]) > 1) or any(
                word in sentence for word in old.statement.subject
            ):
                yield Passage(position, *span)


def _sentences_with(figure: str, text: str) -> Iterator[Span]:
    if figure not in _squeezed(text):
        return
    alone = re.compile(rf"(?<![\d.]){re.escape(figure)}(?!\.?\d)")
    yield from (span for span in sentences(text) if alone.search(_squeezed(span.of(text))))


def _squeezed(text: str) -> str:
    return plain(text).replace(" ", "").replace(",", "").casefold()
