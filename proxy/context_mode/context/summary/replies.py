"""Quotations from the assistant: the conclusions that it labelled, and the figures that it gave in brief replies."""

import re
from typing import NamedTuple

from context_mode.context.changes import Changes
from context_mode.context.changes.statements import sentences_of, stamp_of
from context_mode.context.pins.company import one_line, spoken
from context_mode.context.speakers import Kind, kind_at
from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message
from context_mode.text.languages import Cue, has_cue, is_question
from context_mode.text.literals import identifiers
from context_mode.text.numerals import numbers
from context_mode.text.sentences import sentences
from context_mode.text.words import width

QUOTE_LENGTH = 320
CONCLUSION_LENGTH = 480
# The figures of a longer reply are an essay's, and recall finds them when they are asked for.
BRIEF_WIDTH = 800
# A sentence shorter than this is quoted with its question: "It is 40 euros" alone says nothing.
BARE_WIDTH = 60
# A user's answer this short may turn an offer down, so it is quoted with the offer.
REACTION_WIDTH = 60
MOST_QUOTES = 400

_FIGURE = re.compile(r"\d\d|[$€£¥]\d|\d ?%")
_LABEL = re.compile(r"(?:^|(?<=[.!。！]))[ #*>【\[-]{0,6}(\w[\w ;]{1,30})[*】\]]{0,2}(?: ?[:：]|\r?$)", re.MULTILINE)
_LIST_MARK = re.compile(r"^(?:[-*•>#]+ |\d{1,2}[.)] )+")


class Quote(NamedTuple):
    position: int
    line: str
    literals: frozenset[str]
    """If these are shown elsewhere, it adds nothing. A conclusion has none, and always adds."""


def reply_quotes(transcript: Transcript, stop: int, changes: Changes, shown: str) -> list[Quote]:
    """Conclusions first, then the newest. None is given without what the user later said that may change it."""
    messages = transcript.messages
    users_own = frozenset[str]().union(*(literals_of(statement.wording.text) for statement in changes.said))
    quotes: list[Quote] = []
    for position in reversed(range(stop)):
        if kind_at(messages, position) is not Kind.REPLY or len(quotes) > MOST_QUOTES:
            continue
        conclusion = messages[position].derive(_conclusion)
        # Working state has what an agent said between its calls.
        if not conclusion and position + 1 < len(messages) and kind_at(messages, position + 1) is Kind.RESULT:
            continue
        for text in [conclusion] if conclusion else reversed(messages[position].derive(_figures)):
            literals = frozenset() if conclusion else literals_of(text) - users_own
            later = (sentence.of(transcript) for sentence in changes.later(text, position))
            if (conclusion or literals) and text not in shown and all(said in shown for said in later):
                quotes.append(Quote(position, _line(transcript, position, text, stop), literals))
    return sorted(quotes, key=lambda quote: bool(quote.literals))


def literals_of(text: str) -> frozenset[str]:
    """Its numbers, codes and paths. A number is spelled one way, however it was written."""
    figures = (max(meanings, key=lambda value: (len(value), value)) for meanings in numbers(text))
    return frozenset((*figures, *identifiers(text)))


def _line(transcript: Transcript, position: int, text: str, stop: int) -> str:
    parts = [f"Assistant: {text}"]
    if width(text) < BARE_WIDTH and (asked := _users_words(transcript, position - 1)):
        parts.insert(0, _as_user(transcript, position - 1, asked[-1]))
    reaction = _users_words(transcript, position + 1) if position + 1 < stop else []
    if 0 < width("".join(reaction)) <= REACTION_WIDTH and has_cue(reaction[0], Cue.NEGATION):
        parts.append(_as_user(transcript, position + 1, " ".join(reaction)))
    return f"[turn {transcript.turns[position]}] {' / '.join(parts)}"


def _users_words(transcript: Transcript, position: int) -> list[str]:
    is_speech = position >= 0 and kind_at(transcript.messages, position) is Kind.SPEECH
    return [wording.text for _, wording in sentences_of(transcript.messages[position])] if is_speech else []


def _as_user(transcript: Transcript, position: int, text: str) -> str:
    return f"{one_line(transcript.messages[position].name) or 'User'}: {one_line(text)}"


def _figures(reply: Message) -> tuple[str, ...]:
    text = spoken(reply)
    prose = "\n".join(text.split("```")[::2]) if width(text) <= BRIEF_WIDTH else ""
    found = (_LIST_MARK.sub("", span.of(prose)) for span in sentences(prose))
    stated = (sentence[stamp_of(sentence)[1] :] for sentence in found if not is_question(sentence))
    return tuple(one_line(each, QUOTE_LENGTH) for each in stated if _FIGURE.search(each) or identifiers(each))


def _conclusion(reply: Message) -> str:
    """The paragraph after the last label that announces one."""
    closing = spoken(reply)[-4 * CONCLUSION_LENGTH :]
    for label in reversed(list(_LABEL.finditer(closing))):
        if has_cue(label[1], Cue.CONCLUSION_LABEL):
            body = closing[label.end() :].replace("**", "").lstrip("】]:： \r\n")
            return one_line(re.split(r"\n\s{0,8}\n", body, maxsplit=1)[0], CONCLUSION_LENGTH)
    return ""
