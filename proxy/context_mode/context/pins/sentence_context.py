"""What a sentence needs beside it to be understood: its heading, its subject, the question it answers, its date."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from context_mode.context.pins.statements import Statement, Wording, sentences_of
from context_mode.context.speakers import Kind, kind_at, spoken, stamp_of
from context_mode.formats.message import Message
from context_mode.text.languages import Cue, has_cue, is_question, opens_with, topic_words
from context_mode.text.lines import one_line
from context_mode.text.numerals import ordinals
from context_mode.text.sentences import sentences
from context_mode.text.words import width

# A sentence with no more words of its own than this leans on another, if it has a word such as "it".
LEANING_WORDS = 3
ANSWER_WORDS = 12
CHOICE_WORDS = 20
LONGEST_CONTEXT = 160
CLOSING_LENGTH = 6000
# How many messages back the date of an undated one is looked for.
DATE_REACH = 60

_ITEM = re.compile(r"\s{0,3}(?:#{1,4} )?\**(?:[-*•·–+] |\(?(?P<mark>\d{1,2}|[A-Za-z])(?:[.)] |[、）]))\s?")
_LABEL = re.compile(r"[-*#\s]{0,6}\w[\w ]{0,24}\**(?:: |：)")
_MARK = re.compile(r"(?<![\w.,:$€£¥'’-])(?:\d{1,2}|[B-H]|(?<=\w )A|^A(?=\W*$))(?![\w%'’-]|[.,:/]\d)", re.ASCII)
_NEXT_WORD = re.compile(r"(?: \w+)?")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


class Link(NamedTuple):
    to: int
    """The index of the earlier sentence, in the same message, that it cannot be quoted without."""
    is_part: bool = False
    """It carries that sentence on, as an item, a detail or an exception, and so ranks with it."""


def links_in(message: Message) -> Sequence[Link | None]:
    """One for each of `sentences_of(message)`."""
    return message.derive(_links_in)


def context_of(statement: Statement, messages: Sequence[Message]) -> str:
    """What a short answer chose from the reply before it, or the question that it answers."""
    position, span, wording = statement
    reply = messages[position - 1]
    if (
        not position
        or wording.asks
        or wording.length > CHOICE_WORDS
        or kind_at(messages, position - 1) is not Kind.REPLY
    ):
        return ""
    # Reading a reply is slow, and only a sentence with few words of its own can lean on it.
    if len(wording.subject) > 2 * LEANING_WORDS:
        return ""
    items, question = reply.derive(_offered)
    if items and (chosen := [place for place in dict.fromkeys(places_named(wording)) if place in items]):
        return "; ".join(f'item {place} of the assistant\'s list was "{items[place]}"' for place in chosen[:3])
    opens = span == sentences_of(messages[position])[0][0]
    if not opens or wording.length > ANSWER_WORDS or _stands_alone(wording):
        return ""
    if question and len(wording.subject) <= LEANING_WORDS:
        return f'the assistant had asked "{question}"'
    is_brief = len(reply.text) <= LONGEST_CONTEXT and (items or (_points_back(wording) and len(reply.text.split()) > 3))
    return f'the assistant had said "{one_line(spoken(reply))}"' if is_brief else ""


def is_fragment(wording: Wording) -> bool:
    """As "No, 3." is: it says nothing without what came before."""
    own_words = sum(not term.isdigit() for term in wording.subject)
    return not _stands_alone(wording) and own_words <= _points_back(wording)


def is_reaction(wording: Wording) -> bool:
    """Says whether a sentence only reacts to something that it does not name, as "I like that." does."""
    is_empty = width("".join(wording.subject)) <= 2 and not any(map(str.isdigit, wording.text))
    return is_empty and wording.cues <= {Cue.FIRST_PERSON, Cue.PREFERENCE, Cue.POINTER}


def date_of(statement: Statement, messages: Sequence[Message]) -> str:
    """The stamp on its message. A word such as "tomorrow" makes the last date before it worth giving."""
    position = statement.position
    if stamp := stamp_of(messages[position].text)[0]:
        return stamp
    if has_cue(statement.wording.text, Cue.RELATIVE_TIME):
        for at in range(position, -1, -1)[:DATE_REACH]:
            if date := stamp_of(messages[at].text)[0] or _day_noted(messages, at):
                return f"on or after {date}"
    return ""


def _links_in(message: Message) -> Sequence[Link | None]:
    text = message.text
    said = sentences_of(message)
    links: list[Link | None] = []
    heading = None
    for index, (span, wording) in enumerate(said):
        gap = text[said[index - 1][0].stop : span.start] if index else text
        before = said[index - 1][1]
        opens_line = "\n" in gap
        if not index or gap.strip():
            heading = None
            links.append(None)
            continue
        if before.text.rstrip("*_").endswith((":", "：")):
            heading = index - 1
        elif opens_line and not _ITEM.match(wording.text) and (gap.count("\n") > 1 or wording.asks):
            heading = None
        is_detail = _LABEL.match(wording.text) and _LABEL.match(before.text) and gap.count("\n") <= 1
        if heading is not None and (opens_line or heading == index - 1):
            links.append(Link(heading, is_part=True))
        elif not wording.asks and (is_detail or (not opens_line and opens_with(wording.text, Cue.EXCEPTION))):
            links.append(Link(index - 1, is_part=True))
        else:
            leans = is_fragment(wording) or (_points_back(wording) and len(wording.subject) <= LEANING_WORDS)
            has_subject = bool(before.subject) and not opens_line
            links.append(Link(index - 1) if has_subject and (leans or opens_with(wording.text, Cue.POINTER)) else None)
    return links


def places_named(wording: Wording) -> list[str]:
    """As in "the third one" or "option 2". A number that counts something, as in "2 kids", is no place."""
    text = wording.text
    marks = [
        mark[0] for mark in _MARK.finditer(text) if not topic_words(_NEXT_WORD.findall(text[mark.end() :][:40])[0])
    ]
    places = [*map(str, ordinals(text)), *marks]
    return places if len(wording.subject) - len(places) <= LEANING_WORDS else []


def _points_back(wording: Wording) -> bool:
    return Cue.POINTER in wording.cues


def _stands_alone(wording: Wording) -> bool:
    is_cued = not wording.cues.isdisjoint({Cue.FIRST_PERSON, Cue.STANDING})
    return is_cued and bool(wording.subject) and not _points_back(wording)


def _offered(reply: Message) -> tuple[dict[str, str], str]:
    """The items of a reply's last list, by their marks and places, and its closing question."""
    text = spoken(reply)[-CLOSING_LENGTH:].replace("**", "")
    rows = [(item["mark"], line[item.end() :]) for line in text.splitlines() if (item := _ITEM.match(line))]
    # Bullets under a numbered item are its details.
    rows = [row for row in rows if row[0]] or rows
    first = max((at for at, (mark, _) in enumerate(rows) if mark in {"1", "a", "A"}), default=0)
    items = {}
    for place, (mark, line) in enumerate(rows[first:], 1):
        items[(mark or "").upper() or str(place)] = items[str(place)] = one_line(line, LONGEST_CONTEXT // 2)
    closing = text[-2 * LONGEST_CONTEXT :]
    last = "".join(span.of(closing) for span in list(sentences(closing))[-1:])
    return items if len(rows) > 1 else {}, one_line(last) if is_question(last) else ""


def _day_noted(messages: Sequence[Message], position: int) -> str:
    """Some clients give the date in a short note of their own."""
    text = messages[position].text
    day = len(text) <= LONGEST_CONTEXT and kind_at(messages, position) is Kind.INJECTED and _DAY.search(text)
    return day[0] if day else ""
