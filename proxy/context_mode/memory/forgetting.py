"""Decides what is hidden: what a person asks to have forgotten, and whatever would bring a removed message back.

All of this is judged by wording, so it only marks messages, and an operator can undo any mark.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import regex

from context_mode.memory.index import MemoryIndex
from context_mode.memory.reading import GAP, typed_sentences
from context_mode.memory.records import HidingMark, Marks, MemoryMessage, PastConversation, Sort
from context_mode.memory.rules import same_rule
from context_mode.memory.wordings import details_in, wording
from context_mode.text.languages import Cue, has_cue, topic_terms, topic_words
from context_mode.text.search.dialogue import Floats
from context_mode.text.search.postings import Scores
from context_mode.text.sentences import sentences
from context_mode.text.words import terms, words

LONGEST_REQUEST = 300
# The share of a request's words that a message must hold to be meant.
HOLDS_ALL = 0.8
# Failing that, the nearest statements are meant, if that share and the cosine add up to this much.
NEAR = 0.3
NEARLY_AS_NEAR = 0.85
# A sentence repeats a text if this share of the words of either is in the other.
REPEATED = 0.6
MOST_FOLLOWED_UP = 20

_CLAUSE_END = regex.compile(r"[,;:，、；：—–](?!\d)| - | (?:and|but) (?=please)")
_AND = regex.compile(r" (?:and|und|y|et|и) ")
_FIGURE = regex.compile(r"(?<![A-Za-z\d])[A-Za-z]{0,12}\d[A-Za-z\d]*(?:[,.-]\d+)*")
_NAME = regex.compile(r"(?<=[\p{Ll},] )\p{Lu}\p{Ll}{2,}")
_PLAIN_FIGURE = regex.compile(r"\w{1,2}|(?:19|20)\d\d|\d0+|\d+[a-z]+")


class ForgetRequest(NamedTuple):
    clauses: list[str]
    """Those that ask."""
    subjects: list[str]
    """Each thing to be forgotten. With none, it points at what was just said, or at everything."""
    rest: str
    """The message without those clauses, or empty if it says nothing else."""


def forget_request_in(message: MemoryMessage) -> ForgetRequest | None:
    """Returns what the person asks, in their own words, to have forgotten."""
    clauses: list[str] = []
    subjects: list[str] = []
    is_whole = False
    typed = [each.text for _, each in typed_sentences(message.text)] if message.role == "user" else []
    said = [[part.strip(" \t.!?¿¡。！？؟।") for part in _CLAUSE_END.split(each[:LONGEST_REQUEST])] for each in typed]
    for number, parts in enumerate(said):
        at = next((at for at, part in enumerate(parts) if _asks_to_forget(part, said)), None)
        if at is None:
            continue
        pieces = [piece for part in parts[at:] for piece in _AND.split(part)]
        asking = pieces[:1]
        for part in pieces[1:]:
            is_another = len(words(part)) <= 3 and (_is_personal(part) or details_in(part))
            if _subject(" ".join(asking)) and _subject(part) and not is_another:
                break
            asking.append(part)
        named = [part for part in asking if _subject(part)]
        if not named and not wording("everything").search(asking[0]) and not wording("this_chat").search(asking[0]):
            # "My number is 555-0142, but please forget that."
            named = [part for part in [*(said[number - 1] if number else ()), *parts[:at]] if _subject(part)][-1:]
            is_whole |= bool(named)
        clauses += asking
        subjects += named
    rest = message.text
    for clause in filter(None, clauses):
        rest = rest.replace(clause, GAP.strip())
    return ForgetRequest(clauses, subjects, rest if _subject(rest) and not is_whole else "") if clauses else None


def forgotten(
    request: ForgetRequest, vectors: Floats | None, index: MemoryIndex, own: PastConversation, asking: MemoryMessage
) -> Marks:
    """Returns marks for the messages that a request means, for their replies and copies, and for what repeats them."""
    at = next((at for at, message in enumerate(own.messages) if message.name == asking.name), 0)
    earlier, later, asked = own.messages[:at], set(own.messages[at:]), " ".join(request.clauses)
    everything = [each for conversation in index.conversations for each in conversation.messages if each not in later]
    if request.subjects:
        each = ((subject, None if vectors is None else vectors[at]) for at, subject in enumerate(request.subjects))
        meant = [index.message(row) for subject, vector in each for row in _about(subject, vector, index)]
    elif wording("this_chat").search(asked):
        meant = earlier
    elif wording("everything").search(asked):
        meant = everything if wording("about_me").search(asked) or not earlier else earlier
    else:
        meant = [message for message in earlier or everything if message.role == "user" and message.text][-1:]
    said = {(each.digest, each.time): each for each in meant if each not in later and each.time <= asking.time}
    marks = marks_for_repeats(list(said.values())[-MOST_FOLLOWED_UP:], index.conversations)
    for conversation in index.conversations:
        is_meant = False
        for message in conversation.messages:
            is_meant = (message.digest, message.time) in said or (is_meant and message.role == "assistant")
            marks |= {message: HidingMark.FORGOTTEN} if is_meant and message.text else {}
    return marks


def marks_for_repeats(sources: Collection[MemoryMessage], conversations: Iterable[PastConversation]) -> Marks:
    return {message: HidingMark.REPEATS for each in conversations for message in repeating(sources, each.messages)}


def repeating(sources: Collection[MemoryMessage], messages: Sequence[MemoryMessage]) -> Iterator[MemoryMessage]:
    """Yields those of a conversation's messages that would give one of `sources` away."""
    traces = [(source, _figures(source.text), _names(source.text), set(topic_terms(source.text))) for source in sources]
    question, asked = "", set[str]()
    for message in messages if sources else ():
        said = {*terms(message.text), *_figures(message.text)}
        if message.role == "user":
            question, asked = message.digest, said
        for source, figures, names, subject in traces if message.is_recalled and not message.mark else ():
            if message.role == "user":
                gives_away = source.role == "user" and any(len(figure) > 3 for figure in figures & said)
            elif question == source.digest:
                gives_away = bool(subject & said)
            else:
                has_most = len((subject - asked) & said) > REPEATED * len(subject - asked)
                gives_away = message.time >= source.time and (has_most or bool((figures | names) & (said - asked)))
            if gives_away and message.digest != source.digest:
                yield message
                break


def without_echo(reply: str, recalled: Sequence[str], question: str) -> str:
    """Returns a reply without the sentences that restate a recalled excerpt, which would outlive its deletion."""
    figures, asked = _figures(" ".join(recalled)) - _figures(question), set(terms(question))
    known = [set(topic_terms(span.of(excerpt))) for excerpt in recalled for span in sentences(excerpt)]
    for sentence in [span.of(reply) for span in sentences(reply)] if recalled else ():
        said = set(topic_terms(sentence))
        shared = (said & each for each in known if 2 * len(said) >= len(each))
        if figures & _figures(sentence) or any(each - asked and len(each) > REPEATED * len(said) for each in shared):
            reply = reply.replace(sentence, GAP.strip())
    return reply if words(reply) else ""


def without_removed(conversation: PastConversation, digests: Collection[str], rules: Sequence[str]) -> PastConversation:
    """Empties the messages that an operator removed, and hides those that state a removed rule, with their replies."""
    messages = [each.emptied() if each.digest in digests else each for each in conversation.messages]
    for at, message in enumerate(messages if rules else ()):
        if message.role == "user" and not message.mark and any(_states(message.text, rule) for rule in rules):
            exchange = [message, *(each for each in messages[at + 1 : at + 2] if each.role == "assistant")]
            messages[at : at + len(exchange)] = [replace(each, mark=each.mark or HidingMark.RULE) for each in exchange]
    return replace(conversation, messages=messages)


def _asks_to_forget(clause: str, said: list[list[str]]) -> bool:
    """Says whether a clause is such a request. "Forget the price, which is best?" only sets a subject aside."""
    if not wording("forget").search(clause) or wording("not_forget").search(clause):
        return False
    is_all = sum(bool(_subject(part)) for parts in said for part in parts) <= 1
    return is_all or not _subject(clause) or _is_personal(clause) or bool(regex.search(r"(?i)memor", clause))


def _is_personal(clause: str) -> bool:
    return has_cue(clause, Cue.FIRST_PERSON) or bool(wording("mine").search(clause))


def _subject(clause: str) -> list[str]:
    rest = clause
    for name in ("this_chat", "about_me", "forget_filler", "everything"):
        rest = wording(name).sub(" ", rest)
    grammar = set(words(clause)).difference(topic_words(clause))
    return [word for word in topic_words(rest) if word not in grammar and (len(word) > 1 or not word.isascii())]


def _about(clause: str, vector: Floats | None, index: MemoryIndex) -> list[int]:
    """Returns the chunks of the person's that hold the subject, or tell the detail that it names, or come nearest."""
    details, by_user = details_in(clause), index.chunks["by_user"]
    besides = clause
    for detail in details:
        besides = wording("details", detail, "named").sub(" ", besides)

    def coverage(text: str) -> Scores:
        named = [word for word in _subject(text) if not (word.isascii() and wording("mine").fullmatch(word))]
        return index.words.match(dict.fromkeys(named, 1.0)).coverage

    holds = coverage(clause) * by_user
    telling = {row for detail in details for row in index.telling(detail, among_newest=None)}
    if telling and _subject(wording("mine").sub(" ", besides)):
        # "My sister's address" is not their own.
        telling &= set(np.flatnonzero(coverage(besides)).tolist())
    if telling and len(_subject(clause)) == 1:
        return sorted(telling)
    is_statement = index.of_sort(*Sort)
    is_meant = (holds >= HOLDS_ALL) & (is_statement | (len(_subject(clause)) > 1) | (not _is_personal(clause)))
    if not (telling or details or (is_meant & is_statement).any()) and _is_personal(clause):
        nearness = (holds + index.dialogue.cosines(vector)) * is_statement
        is_meant |= nearness >= max(NEAR, NEARLY_AS_NEAR * nearness.max(initial=0))
    return sorted({*telling, *np.flatnonzero(is_meant).tolist()})


def _figures(text: str) -> set[str]:
    """Returns the numbers and codes that are particular enough to give something away, without their separators."""
    found = (regex.sub(r"\W", "", figure).lower() for figure in _FIGURE.findall(text))
    return {figure for figure in found if not _PLAIN_FIGURE.fullmatch(figure)}


def _names(text: str) -> set[str]:
    """Returns the names in a text. A long one names too much for any of them to point to it."""
    return set(terms(" ".join(_NAME.findall(text)))) if len(text) <= LONGEST_REQUEST else set()


def _states(text: str, rule: str) -> bool:
    if set(topic_terms(rule)).isdisjoint(terms(text)):
        return False
    return rule in text or any(same_rule(each.text, rule) for _, each in typed_sentences(text))
