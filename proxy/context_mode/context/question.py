"""Reads a person's request for how much of the conversation it needs. In doubt it needs more."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import regex

from context_mode.context.speakers import own_words, stamp_of
from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message
from context_mode.text.languages import Cue, cues_in, has_cue, has_table, is_question, topic_terms
from context_mode.text.sentences import sentences
from context_mode.text.words import folded, width, words

# A long message states its business at one end.
EDGE = 600
# A request with no more words of its own than this leaves its subject to the conversation.
FEW_WORDS = 6
# A word that a text holds more often than this picks out no part of it.
MOST_MATCHES = 20
RISKY_TURNS = 3
RECENT_MESSAGES = 40

_INLINE_CODE = re.compile(r"`[^`\n]*`")
# `$1` is a parameter, and `Outer$12` a class.
_PRICE = regex.compile(r"(?<![\w$])\$(?: ?\d[.,]?\d)|[^\P{Sc}$] ?\d|\d ?[^\P{Sc}$]|(?<![\w$])\d+ ?\$(?![\w{(])")


@dataclass(frozen=True)
class Question:
    """What a person typed in one message, without what they pasted."""

    text: str
    terms: frozenset[str]

    def has(self, *cues: Cue) -> bool:
        return any(has_cue(self.text, cue) for cue in cues)

    @property
    def is_short(self) -> bool:
        return len(self.terms) <= FEW_WORDS


def question_in(message: Message) -> Question:
    return message.derive(_question_in)


def recent_questions(transcript: Transcript, most: int) -> list[int]:
    """Returns the positions of the latest messages that a person spoke, newest first."""
    recent = range((transcript.question or 0) + 1)[-RECENT_MESSAGES:] if len(transcript) else ()
    return list(islice(filter(transcript.is_speech, reversed(recent)), most))


def is_about_everything(transcript: Transcript) -> bool:
    """Says whether the newest request is about the whole conversation, as one that sums up, orders or counts is."""
    if transcript.question is None:
        return False
    message = transcript.messages[transcript.question]
    names_conversation, surveys = message.derive(_breadth)
    if transcript.is_agentic:
        # Its head has all the dialogue, and to a programmer a session or a thread is seldom this one.
        return names_conversation and surveys
    return names_conversation or surveys or is_obscure(transcript)


def is_obscure(transcript: Transcript) -> bool:
    """Says whether the newest request is short, in a language with no table, and picks out nothing that was said."""
    at, messages = transcript.question or 0, transcript.messages
    question = question_in(messages[at])
    if not 0 < len(question.terms) <= 2 * FEW_WORDS or len(messages[at].text) > EDGE:
        return False
    if has_table(" ".join(message.text[:EDGE] for message in messages[max(0, at - 2) : at + 1][::-1])):
        return False
    longest = sorted(question.terms, key=lambda term: (len(term), term))[-2:]
    return not any(all(term in message.derive(folded_text) for term in longest) for message in messages[:at])


def picks_out_part(transcript: Transcript, position: int) -> bool:
    """Says whether the newest request asks for something that a few lines of the message at `position` hold."""
    asker = transcript.messages[position if transcript.question is None else max(position, transcript.question)]
    opening, _, body = transcript.messages[position].text.strip().partition("\n")
    body, _, closing = body.rpartition("\n")
    ends = [opening, closing] if body else [span.of(opening) for span in sentences(opening)]
    said = [question_in(asker).text] if asker is not transcript.messages[position] else ends[:1] + ends[-1:]
    requests = [each for text in said for each in requests_in(text[:EDGE] if len(text) <= EDGE else "")]
    requests = [each for each in requests if is_question(each)] or requests
    if any(has_cue(each, cue) for each in requests for cue in (Cue.OVERVIEW, Cue.WHOLE, Cue.TREATS_TEXT)):
        return False
    # A word in a table's first row names a column, which is all of the table.
    searched = folded(body.lstrip().partition("\n")[2] if body else " ".join(ends[1:-1]))
    most = MOST_MATCHES if any(map(is_question, requests)) else 1
    return any(
        0 < searched.count(term) <= most and (most > 1 or not term.isalpha())
        for term in topic_terms(" ".join(requests))
        if width(term) >= 3
    )


def is_high_risk(transcript: Transcript, extra_words: tuple[str, ...]) -> bool:
    """Says whether money, contracts or the policy's own words came up in the last few turns."""
    extra = [folded(word) for word in extra_words if word.strip()]
    latest = [transcript.messages[at] for at in recent_questions(transcript, RISKY_TURNS)]
    if any(word in folded(question_in(message).text) for word in extra for message in latest):
        return True
    # To a coding agent, a payment or a contract is the name of a module.
    return not transcript.is_agentic and any(message.derive(_is_about_money) for message in latest)


def folded_text(message: Message) -> str:
    return folded(message.text)


def _question_in(message: Message) -> Question:
    _, opening = stamp_of(message.text)
    text = "\n".join(message.text[max(start, opening) : stop] for start, stop in own_words(message))
    text = text if len(text) <= 2 * EDGE else f"{text[:EDGE]}\n{text[-EDGE:]}"
    return Question(text, frozenset(topic_terms(text)))


def _breadth(message: Message) -> tuple[bool, bool]:
    """Returns whether a request names the conversation as its subject, and whether it surveys what was said."""
    question = question_in(message)
    if not question.has(Cue.CONVERSATION, Cue.OVERVIEW, Cue.WHOLE):
        return False, False
    # With a text of its own, "sum this up" is about that text.
    brings_text = len(message.text) > len(question.text) + EDGE or bool(message.attachments)
    requests = list(requests_in(question.text))
    names_conversation = any(
        has_cue(each, Cue.CONVERSATION)
        and (has_cue(each, Cue.OVERVIEW) or has_cue(each, Cue.WHOLE) or (is_question(each) and question.is_short))
        for each in requests
    )
    return names_conversation, not brings_text and any(_surveys(each, question) for each in requests)


def requests_in(text: str) -> Iterator[str]:
    """Yields the sentences that ask for something: questions, and a first or last one that is not about its speaker."""
    said = [span.of(text) for span in sentences(text)]
    for at, sentence in enumerate(said):
        own = cues_in(sentence, Cue.FIRST_PERSON)
        is_news = bool(own) and words(sentence)[0] == own[0] and len(said) > 1
        if is_question(sentence) or (at in (0, len(said) - 1) and not is_news):
            yield sentence


def _surveys(sentence: str, question: Question) -> bool:
    looks_back = has_cue(sentence, Cue.REFERS_BACK)
    if has_cue(sentence, Cue.OVERVIEW):
        is_own = has_cue(sentence, Cue.FIRST_PERSON) and sentence == question.text
        return looks_back or is_own or len(question.terms) <= FEW_WORDS // 2
    is_bare = question.is_short and len(topic_terms(sentence)) <= FEW_WORDS // 2
    return has_cue(sentence, Cue.WHOLE) and (looks_back or is_bare)


def _is_about_money(message: Message) -> bool:
    text = _INLINE_CODE.sub("", question_in(message).text)
    return bool(_PRICE.search(text)) or has_cue(text, Cue.MONEY)
