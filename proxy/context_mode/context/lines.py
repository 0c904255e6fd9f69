"""Makes whole the history of a client that sends only its end.

A *line* is a conversation as it stood after a reply. A request is matched against it by what its messages say,
so that a regeneration, an edit or a retry replaces the end of the line and adds nothing twice.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from context_mode.formats.message import RESULT_ROLES, Message, digest_of
from context_mode.text.languages import is_question, topic_terms

# Some clients always send a greeting, or the first exchange, and then skip to the end.
LONGEST_KEPT_OPENING = 2
# Fewer shared messages than this may be chance, unless they are the end of the line.
SURE_OVERLAP = 2
MARK_LENGTH = 12


@dataclass(frozen=True)
class Line:
    format: str
    marks: tuple[str, ...]
    """What each message says."""
    texts: tuple[str, ...]
    """The digest under which each message is stored."""
    system: tuple[str, ...] = ()
    asked_from: int = 0
    """Where the last request's own messages begin."""
    reply_from: int = 0
    awaits_results: bool = False


class Join(NamedTuple):
    """The whole history is the first `stored` messages of the line, then the request's from `skipped` on."""

    stored: int
    skipped: int = 0
    shared: int = 0
    """How many of the line's messages the whole history begins with."""


def mark_of(message: Message) -> str:
    """Clients trim the white space of a reply, and give its calls other ids."""
    said = (message.role, " ".join(message.text.split()), *(call.name for call in message.calls), *message.attachments)
    return digest_of(*said)[:MARK_LENGTH]


def join_trimmed(line: Line, request: Sequence[Message]) -> Join | None:
    """For a client that sends the last part of the history. None if the request is no part of this line."""
    marks = [message.derive(mark_of) for message in request]
    opening = _overlap(line.marks, marks, 0)
    if opening > LONGEST_KEPT_OPENING or opening >= min(line.reply_from, len(marks)):
        return Join(0, 0, opening)
    # The request reaches the last question, which it may edit.
    overlaps = {start: _overlap(line.marks, marks, start) for start in _places_of(marks[0], line.marks)}
    if recent := [start for start, length in overlaps.items() if start + length >= line.asked_from]:
        start = max(recent, key=lambda start: (overlaps[start], start))
        return Join(start, 0, start + overlaps[start])
    for start in _places_of(marks[opening], line.marks) if opening else ():
        length = _overlap(line.marks, marks[opening:], start)
        if length >= SURE_OVERLAP and start + length >= line.asked_from:
            return Join(start, opening, start + length)
    longest = max(overlaps.values(), default=0)
    best = [start for start, length in overlaps.items() if length == longest]
    if best == [0] or (len(best) == 1 and longest >= SURE_OVERLAP):
        return Join(best[0], 0, best[0] + longest)
    return None


def join_new(line: Line, request: Sequence[Message]) -> Join | None:
    """For a client that sends only what is new, or a message or two before that to show where it goes."""
    end = len(line.marks)
    gives_results = request[0].role in RESULT_ROLES
    if gives_results and line.awaits_results:
        return Join(end, 0, end)
    if tuple(message.derive(mark_of) for message in request) == line.marks[line.asked_from : line.reply_from]:
        if gives_results or not _is_said_again(request):
            return Join(line.asked_from, 0, line.reply_from)
    elif any(message.role == "assistant" for message in request):
        return join_trimmed(line, request)
    if gives_results:
        return None
    # Calls that the client never carried out would make the history invalid.
    stop = line.reply_from if line.awaits_results else end
    return Join(stop, 0, stop)


def _is_said_again(request: Sequence[Message]) -> bool:
    """A second "yes" or "go on" in a row is a new turn. Anything that says more is a request for another answer."""
    text = " ".join(message.text for message in request)[:200]
    return len(set(topic_terms(text))) <= (0 if is_question(text) else 1)


def _places_of(mark: str, marks: Sequence[str]) -> list[int]:
    return [at for at, other in enumerate(marks) if other == mark]


def _overlap(line: Sequence[str], request: Sequence[str], start: int) -> int:
    return sum(takewhile(bool, map(eq, line[start : start + len(request)], request)))
