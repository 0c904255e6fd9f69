"""Reads a person's request for how much of the conversation it needs. In doubt it needs more."""

import re
from dataclasses import dataclass
from itertools import islice

import regex
from propcache.api import cached_property

from context_mode.context.speakers import own_words, stamp_of
from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message
from context_mode.text.languages import Cue, cues_in, cues_of, has_cue, has_table, is_question, topic_terms
from context_mode.text.sentences import sentences
from context_mode.text.words import normalised, width, words

# A long message states its business at one end.
EDGE = 600
# A request with no more words of its own than this leaves its subject to the conversation.
FEW_WORDS = 6
# A word that a text holds more often than this picks out no part of it.
MOST_MATCHES = 20
RISKY_TURNS, RECENT_MESSAGES = 3, 40

# `$1` is a parameter, and `Outer$12` a class.
_PRICE = regex.compile(r"(?<![\w$])\$(?: ?\d[.,]?\d)|[^\P{Sc}$] ?\d|\d ?[^\P{Sc}$]|(?<![\w$])\d+ ?\$(?![\w{(])")


@dataclass(frozen=True)
class Question:
    """Holds what a person typed in one message, without what they pasted."""

    text: str
    terms: frozenset[str]
    brings_text: bool
    """They pasted a text beside it, which "sum this up" would be about."""

    @cached_property
    def requests(self) -> list[str]:
        return _requests_in(self.text)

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
    signs = transcript.messages[transcript.question].derive(_breadth)
    # An agent's head has all the dialogue, and to a programmer a session or a thread is seldom this one.
    return all(signs) if transcript.is_agentic else any(signs) or is_obscure(transcript)


def looks_back(transcript: Transcript) -> bool:
    question = question_in(transcript.messages[transcript.question or 0])
    return question.has(Cue.REFERS_BACK, Cue.FIRST_PERSON) or is_about_everything(transcript)


def is_obscure(transcript: Transcript) -> bool:
    """Says whether the newest request is short, in a language with no table, and picks out nothing that was said."""
    at, messages = transcript.question or 0, transcript.messages
    question = question_in(messages[at])
    if not 0 < len(question.terms) <= 2 * FEW_WORDS or len(messages[at].text) > EDGE:
        return False
    if has_table(" ".join(message.text[:EDGE] for message in messages[max(0, at - 2) : at + 1][::-1])):
        return False
    longest = sorted(question.terms, key=lambda term: (len(term), term))[-2:]
    return not any(all(term in message.derive(normalised_text) for term in longest) for message in messages[:at])


def picks_out_part(transcript: Transcript, position: int) -> bool:
    """Says whether the newest request asks for something that a few lines of the message at `position` hold."""
    asker = transcript.messages[position if transcript.question is None else max(position, transcript.question)]
    opening, _, body = transcript.messages[position].text.strip().partition("\n")
    body, _, closing = body.rpartition("\n")
    ends = [opening, closing] if body else [span.of(opening) for span in sentences(opening)]
    said = [question_in(asker).text] if asker is not transcript.messages[position] else ends[:1] + ends[-1:]
    requests = [each for text in said for each in (_requests_in(text) if len(text) <= EDGE else ())]
    requests = [each for each in requests if is_question(each)] or requests
    if any(has_cue(each, cue) for each in requests for cue in (Cue.OVERVIEW, Cue.WHOLE, Cue.TREATS_TEXT)):
        return False
    # A word in a table's first row names a column, which is all of the table.
    searched = normalised(body.lstrip().partition("\n")[2] if body else " ".join(ends[1:-1]))
    most = MOST_MATCHES if any(map(is_question, requests)) else 1
    counts = {term: searched.count(term) for term in topic_terms(" ".join(requests)) if width(term) >= 3}
    return any(0 < count <= most and (most > 1 or not term.isalpha()) for term, count in counts.items())


def is_high_risk(transcript: Transcript, extra_words: tuple[str, ...]) -> bool:
    """Says whether money, contracts or the policy's own words came up in the last few turns."""
    extra = [normalised(word) for word in extra_words if word.strip()]
    latest = [transcript.messages[at] for at in recent_questions(transcript, RISKY_TURNS)]
    if any(word in normalised(question_in(message).text) for word in extra for message in latest):
        return True
    # To a coding agent, a payment or a contract is the name of a module.
    return not transcript.is_agentic and any(message.derive(_is_about_money) for message in latest)


def normalised_text(message: Message) -> str:
    return normalised(message.text)


def _question_in(message: Message) -> Question:
    _, opening = stamp_of(message.text)
    text = "\n".join(message.text[max(start, opening) : stop] for start, stop in own_words(message))
    text = text if len(text) <= 2 * EDGE else f"{text[:EDGE]}\n{text[-EDGE:]}"
    return Question(text, frozenset(topic_terms(text)), len(message.text) > len(text) + EDGE)


def _is_about_money(message: Message) -> bool:
    text = re.sub(r"`[^`\n]*`", "", question_in(message).text)
    return bool(_PRICE.search(text)) or has_cue(text, Cue.MONEY)


def _requests_in(text: str) -> list[str]:
    """Returns the sentences that ask for something: questions, and a first or last one not about its speaker."""
    said = [span.of(text) for span in sentences(text)]
    ends = {each for each in said[:1] + said[-1:] if words(each)[:1] != (cues_in(each, Cue.FIRST_PERSON)[:1] or [""])}
    return [each for each in said if len(said) == 1 or each in ends or is_question(each)]


def _breadth(message: Message) -> tuple[bool, bool]:
    """Returns whether a request names the conversation as its subject, and whether it surveys what was said."""
    question, names_conversation, surveys = question_in(message), False, False
    for sentence in question.requests if question.has(Cue.CONVERSATION, Cue.OVERVIEW, Cue.WHOLE) else ():
        cues = cues_of(sentence, [Cue.CONVERSATION, Cue.OVERVIEW, Cue.WHOLE, Cue.REFERS_BACK, Cue.FIRST_PERSON])
        is_wide = Cue.OVERVIEW in cues or Cue.WHOLE in cues
        names_conversation |= Cue.CONVERSATION in cues and (is_wide or (is_question(sentence) and question.is_short))
        if Cue.OVERVIEW in cues:
            is_bare = (Cue.FIRST_PERSON in cues and sentence == question.text) or len(question.terms) <= FEW_WORDS // 2
        else:
            is_bare = question.is_short and len(topic_terms(sentence)) <= FEW_WORDS // 2
        surveys |= is_wide and (is_bare or Cue.REFERS_BACK in cues)
    return names_conversation, surveys and not (question.brings_text or message.attachments)
