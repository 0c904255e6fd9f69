"""Reads a message as statements: clauses that give a subject a value, and how plainly each says that it changed."""

import re
from collections.abc import Iterator
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

from context_mode.context.message import Message
from context_mode.context.recall.entities import key_of
from context_mode.context.recall.values import NAME, PHRASE, Value, values_in
from context_mode.context.recall.words import topic_terms
from context_mode.context.text import Span, plain, sentences

# People state and correct things at either end of a message; its middle is more often pasted.
EDGE_SENTENCES = 12
EDGE_CHARACTERS = 1500
LONGEST_SENTENCE = 400

_CORRECTS = re.compile(
    r"^\W{0,3}(?:(?:no|sorry|wait)(?=[,.!:]|$| -)|(?:nope|oops|actually)\b)"
    r"|\b(?:correction|scratch that|I meant|misspoke|my (?:mistake|bad)"
    r"|typo|(?:was|that's|that is|got (?:it|that)) (?:wrong|incorrect)|no longer|on second thoughts?"
    r"|make (?:it|that)(?= (?:[$€£¥\d]|(?-i:[A-Z])))|(?:change|switch)(?:e?d)?(?=[^,]{0,40} (?:to|from) )"
    r"|reschedul\w+|postponed|renamed|revised|(?:been|got|was|has) (?:moved|pushed))\b"
    r"|不对|[说记写搞弄打]?错了|更正|纠正|不再|不是(?=.{1,15}[,而]是)"
    r"|[改换变][成为到用]|改一下|改了|调整[为到成]|推迟到|提前到|搬到",
    re.IGNORECASE,
)
_UPDATES = re.compile(
    r"\b(?:actually|instead|now(?:adays)?|currently|these days|updated?|(?<=my )new|(?<=the )new|moved?|pushed|raised?"
    r"|lowered|increased?|reduced?|dropped|bumped|went (?:up|down)|should be|turns out)\b"
    r"|其实|实际上|现在|目前|已经|最新|应该是|[涨降升增减加][到至]|提高到",
    re.IGNORECASE,
)
_REJECTED = re.compile(
    r"(?:\b(?:not|instead of|rather than|no longer|from)\b|不是|不用|不要|从|由) ?(?:the |on |at |in |use |using )?"
    r"([$€£¥]?[A-Za-z0-9](?:[\w:%-]|[,.]\d){0,30}(?: ?[万亿千点]| [ap]m\b)?"
    r"|[\u4e00-\u9fff]{2,8}?(?=[了,。改换]|而是|$))",
    re.ASCII | re.IGNORECASE,
)
_REPLACES = re.compile(r"\b(?:instead of|rather than)\b|, not (?:on |at |in )?[$€£¥\dA-Z]")
_ASSIGNS = re.compile(
    r"(?:\b(?:is|are|am|'s|'m|be|costs?|ha(?:ve|s)|lives?|works?|starts?|runs?|weighs?)\b|[是为有叫:])[^,;]{0,12}$"
    r"|[\u4e00-\u9fff] ?$(?<![第了])"
)
_FILLER = re.compile(
    r"\b(?:let's|btw|by the way|one more thing|remember|note|set|said|earlier|well|oh|rather|around|roughly|go)\b"
    r"|\b(?:make|change|switch)(?:e?d)?\b"
    r"|对了|抱歉|不好意思|等等|刚才|之前|前面|记住|大概|大约|还是|今年|不是|而是|定[在为]|[在为有叫把从由请说款]",
    re.IGNORECASE,
)
_THIRD_PERSON = re.compile(r"\b(?:he|she|his|her|their)\b|[他她]", re.IGNORECASE)
_CLAUSE_END = re.compile(r",(?!\d{3})|;| (?:and|but|so|because) | - |—")
_STAMP = re.compile(r"^\[[^\]]{1,40}\] ?")
_NOT_A_STATEMENT = re.compile(r"[?吗呢]\W{0,2}$|[{}=]|\w\(|;$|\b(?:if|suppose)\b|如果|假如", re.IGNORECASE)
_WISH = re.compile(r"\b(?:looking for|find|recommend|suggest)\b|找|推荐|想去|想吃", re.IGNORECASE)
_FENCED = re.compile(r"```.*?(?:```|$)", re.DOTALL)


class Cue(IntEnum):
    NONE = 0
    UPDATES = 1
    """As in "now" or "其实": something may have changed."""
    CORRECTS = 2
    """As in "scratch that" or "改成": something has."""


class Statement(NamedTuple):
    sentence: Span
    subject: frozenset[str]
    values: tuple[Value, ...]
    cue: Cue
    assigns: bool
    """It says what something is, and not what happened once or is being looked for."""
    rejected: frozenset[str]
    """The keys of what its sentence turns down: "not 10", "instead of Redis"."""


def statements_of(message: Message) -> tuple[Statement, ...]:
    found: list[Statement] = []
    lead: Span | None = None
    for span in _edge_sentences(message.text):
        text = _STAMP.sub("", plain(span.of(message.text)))
        if len(text) > LONGEST_SENTENCE or _NOT_A_STATEMENT.search(text):
            lead = None
            continue
        stated = list(_statements(text, Span((lead or span).start, span.stop), announced=lead is not None))
        found += stated
        # "That's wrong." announces the sentence after it.
        lead = span if not stated and len(text) < 60 and _CORRECTS.search(text) and not _subject(text) else None
    return tuple(found)


def _edge_sentences(text: str) -> list[Span]:
    prose = _FENCED.sub(lambda code: " " * (len(code[0]) - 1) + "\n", text) if "```" in text else text
    if len(prose) <= 2 * EDGE_CHARACTERS:
        spans = list(sentences(prose))
    else:
        shift = len(prose) - EDGE_CHARACTERS
        closing = (Span(start + shift, stop + shift) for start, stop in islice(sentences(prose[shift:]), 1, None))
        spans = [*list(sentences(prose[:EDGE_CHARACTERS]))[:-1], *closing]
    return spans[:EDGE_SENTENCES] + spans[EDGE_SENTENCES:][-EDGE_SENTENCES:]


def _statements(text: str, sentence: Span, announced: bool) -> Iterator[Statement]:
    corrects = announced or bool(_CORRECTS.search(text))
    rejected = frozenset(map(key_of, _REJECTED.findall(text)) if corrects or _REPLACES.search(text) else ())
    # In "use Valkey instead of Redis" the value is not at the end until the rejected one is taken off.
    clauses = [_REJECTED.sub(" ", clause) if rejected else clause for clause in _CLAUSE_END.split(text)]
    values = [values_in(clause) for clause in clauses]
    if not any(values):
        return
    subjects = [_subject(_without(*pair)) for pair in zip(clauses, values, strict=True)]
    # A clause without a value says more of the subject: "in Lyon, the rent is 900".
    setting = frozenset[str]().union(*(subject for subject, own in zip(subjects, values, strict=True) if not own))
    for at, (clause, own) in enumerate(zip(clauses, values, strict=True)):
        if own:
            opening = not any(subjects[:at])
            cue = _cue(clause, corrects and (opening or len(clauses) <= 3), bool(rejected))
            subject = subjects[at] if cue is Cue.CORRECTS and subjects[at] else subjects[at] | setting
            subject = subject or frozenset[str]().union(*subjects)
            yield Statement(sentence, subject, own, cue, _assigns(clause, own[0]) and not _WISH.search(text), rejected)


def _cue(clause: str, near_correction: bool, rejects: bool) -> Cue:
    if near_correction or rejects or _CORRECTS.search(clause):
        return Cue.CORRECTS
    return Cue.UPDATES if _UPDATES.search(clause) else Cue.NONE


def _assigns(clause: str, value: Value) -> bool:
    if value.kind == PHRASE or (value.kind == NAME and not clause.isascii() and "是" not in clause):
        return False
    return bool(_ASSIGNS.search(clause[: value.span.start][-24:])) and not clause.startswith("http", value.span.start)


def _without(clause: str, values: tuple[Value, ...]) -> str:
    for value in reversed(values):
        clause = f"{clause[: value.span.start]} {clause[value.span.stop :]}"
    return clause


def _subject(text: str) -> frozenset[str]:
    bare = _FILLER.sub(" ", _UPDATES.sub(" ", _CORRECTS.sub(" ", text.strip())))
    return frozenset([*topic_terms(bare), *(word.lower() for word in _THIRD_PERSON.findall(text))])
