"""Finds what a sentence needs from earlier messages to be understood: the option or question it answers, its date."""

import re
from dataclasses import replace

from context_mode.context.pins.pin import Pin
from context_mode.context.pins.statements import Wording
from context_mode.context.speakers import Kind, kind_at, spoken, stamp_of
from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message
from context_mode.text.languages import Cue, has_cue, is_question, opens_with, topic_words
from context_mode.text.lines import one_line
from context_mode.text.numerals import ordinals
from context_mode.text.sentences import sentences

# A sentence with no more words of its own than this leans on another, if it has a word such as "it".
LEANING_WORDS = 3
ANSWER_WORDS = 12
LONGEST_CONTEXT = 160
CLOSING_LENGTH = 6000
# How many messages back the date of an undated one is looked for.
DATE_REACH = 60

LIST_ITEM = re.compile(r"\s{0,3}(?:#{1,4} )?\**(?:[-*•·–+] |\(?(?P<mark>\d{1,2}|[A-Za-z])(?:[.)] |[、）]))\s?")
_MARK = re.compile(r"(?a)(?<![\w.,:$€£¥'’-])(\d{1,2}|[B-H]|(?<=\w )A|^A(?=\W*$))(?![\w%'’-]|[.,:/]\d)(?=( \w+)?)")


def context_of(wording: Wording, position: int, transcript: Transcript, opens_message: bool) -> str:
    """Returns what a short answer chose from the reply before it, or the question that it answers."""
    # Reading a reply is slow, and only a sentence with few words of its own can lean on it.
    if wording.asks or len(wording.subject) > 2 * LEANING_WORDS or not position:
        return ""
    places = places_named(wording)
    may_answer = opens_message and wording.length <= ANSWER_WORDS and not _stands_alone(wording)
    if not (places or may_answer) or kind_at(transcript.messages, position - 1) is not Kind.REPLY:
        return ""
    reply = transcript.messages[position - 1]
    items, question = reply.derive(_offered)
    if chosen := [place for place in dict.fromkeys(places) if place in items]:
        return "; ".join(f'item {place} of the assistant\'s list was "{items[place]}"' for place in chosen[:3])
    if may_answer and question and len(wording.subject) <= LEANING_WORDS:
        return f'the assistant had asked "{question}"'
    is_meant = may_answer and (items or (Cue.POINTER in wording.cues and len(reply.text.split()) > 3))
    is_brief = len(reply.text) <= LONGEST_CONTEXT
    return f'the assistant had said "{one_line(spoken(reply))}"' if is_meant and is_brief else ""


def dated(pin: Pin, transcript: Transcript) -> Pin:
    """Gives a pin with a word such as "tomorrow" the last date that an app stamped, or that a client noted."""
    is_relative = not pin.date and has_cue(pin.text[:CLOSING_LENGTH], Cue.RELATIVE_TIME)
    for at in range(pin.position, -1, -1)[: DATE_REACH * is_relative]:
        text = transcript.messages[at].text
        is_note = len(text) <= LONGEST_CONTEXT and kind_at(transcript.messages, at) is Kind.INJECTED
        if date := stamp_of(text)[0] or (is_note and "".join(re.findall(r"\d{4}-\d\d-\d\d", text)[:1])):
            return pin if at == pin.position else replace(pin, date=f"on or after {date}")
    return pin


def is_fragment(wording: Wording) -> bool:
    """Says whether a sentence means nothing without what came before, as "No, 3." does."""
    own_words = sum(not term.isdigit() for term in wording.subject)
    return not _stands_alone(wording) and own_words <= (Cue.POINTER in wording.cues)


def points_back(wording: Wording) -> bool:
    is_terse = len(wording.subject) <= LEANING_WORDS
    return is_fragment(wording) or (Cue.POINTER in wording.cues and (is_terse or opens_with(wording.text, Cue.POINTER)))


def places_named(wording: Wording) -> list[str]:
    """Returns the places in "the third one" or "option 2". A number that counts, as in "2 kids", is no place."""
    marks = [mark for mark, next_word in _MARK.findall(wording.text) if not topic_words(next_word)]
    places = [*map(str, ordinals(wording.text)), *marks]
    return places if len(wording.subject) - len(places) <= LEANING_WORDS else []


def _stands_alone(wording: Wording) -> bool:
    is_cued = not wording.cues.isdisjoint({Cue.FIRST_PERSON, Cue.STANDING})
    return is_cued and bool(wording.subject) and Cue.POINTER not in wording.cues


def _offered(reply: Message) -> tuple[dict[str, str], str]:
    """Returns the items of a reply's last list, by their marks and places, and its closing question."""
    text = spoken(reply)[-CLOSING_LENGTH:].replace("**", "")
    rows = [(item["mark"], line[item.end() :]) for line in text.splitlines() if (item := LIST_ITEM.match(line))]
    # Bullets under a numbered item are its details.
    rows = [row for row in rows if row[0]] or rows
    first = max((at for at, (mark, _) in enumerate(rows) if mark in {"1", "a", "A"}), default=0)
    items = {}
    for place, (mark, line) in enumerate(rows[first:], 1):
        items[(mark or "").upper() or str(place)] = items[str(place)] = one_line(line, LONGEST_CONTEXT // 2)
    closing = text[-2 * LONGEST_CONTEXT :]
    last = "".join(span.of(closing) for span in list(sentences(closing))[-1:])
    return items if len(rows) > 1 else {}, one_line(last) if is_question(last) else ""
