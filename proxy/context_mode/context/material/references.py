"""Finds the material that a request points at: by name, by number or order, or as "it".

A wrong guess only sends a piece that was not needed, so where two pieces fit a request, both are meant.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from context_mode.context.material.catalogue import Material, Version, materials
from context_mode.context.question import (
    EDGE,
    Question,
    folded_text,
    is_obscure,
    question_in,
    recent_questions,
    requests_in,
)
from context_mode.context.transcript import Transcript
from context_mode.text.languages import Cue, cues_in, has_cue
from context_mode.text.numerals import ordinals, values
from context_mode.text.words import folded, terms, width

MOST_MEANT = 3
# A piece is meant if it scores this share of what the best does.
NEARLY_BEST = 0.85
# The share of a request's words that a piece's name must hold, and that its text must hold.
IN_NAME = 0.3
IN_TEXT = 0.6
BARE_WORDS = 4
SEARCHED_PIECES = 20
SHORTEST_TITLE = 7

_TITLE_END = re.compile(r"[:：(（–—]| - ")


class Reference(NamedTuple):
    material: Material
    version: Version


def references(transcript: Transcript) -> list[Reference]:
    """Returns what the newest request points at. The version that it likeliest means comes first."""
    if not materials(transcript) or not (latest := recent_questions(transcript, 2)):
        return []
    at, *before = latest
    question = question_in(transcript.messages[at])
    meant = pieces_meant(transcript, at, is_obscure(transcript))
    if not meant and before and question.is_short and question.has(Cue.POINTER):
        meant = pieces_meant(transcript, before[0])
    return [Reference(piece, version) for piece in meant for version in _versions_meant(piece, question)]


def pieces_meant(transcript: Transcript, at: int, in_doubt: bool = False) -> list[Material]:
    """Returns the pieces that the request at `at` points at."""
    pieces = [piece for piece in materials(transcript) if piece.versions[0].position < at]
    question = question_in(transcript.messages[at])
    text = folded(question.text)
    if named := [piece for piece in pieces if _is_named(piece, text)]:
        return sorted(named, key=lambda piece: piece.is_worked_on)[-MOST_MEANT:]
    # "The code" is in an agent's files, and a request that brings a text is about that text.
    if not pieces or transcript.is_agentic or len(transcript.messages[at].text) > len(question.text) + EDGE:
        return []
    has_noun = any(has_cue(sentence, Cue.MATERIAL) for sentence in requests_in(question.text))
    treats_text = question.is_short and question.has(Cue.OVERVIEW, Cue.TREATS_TEXT)
    is_bare = len(question.terms) <= BARE_WORDS and question.has(Cue.WHOLE)
    if not (has_noun or treats_text or is_bare or in_doubt):
        return []
    work = [piece for piece in pieces if piece.is_work]
    described = _described(pieces, question)
    if not any(piece.is_work and values(piece.title) for piece in described) and has_noun:
        described = [*_by_place(work, question), *described]
    if any(piece.is_work for piece in described):
        return list(dict.fromkeys(described))[:MOST_MEANT]
    latest = [piece for piece in work if piece.is_worked_on][-1:] or work[-1:] * has_noun
    return list(dict.fromkeys([*described, *_by_content(work, question, transcript), *latest]))[:MOST_MEANT]


def holds_words(piece: Material, question: Question, transcript: Transcript) -> float:
    """Returns the share of a question's words that the piece holds, or 0 if that could be chance."""
    text = transcript.messages[piece.newest.position].derive(folded_text)
    share = sum(term in text for term in question.terms) / max(len(question.terms), 2)
    return share if share >= IN_TEXT else 0


def _is_named(piece: Material, text: str) -> bool:
    """Says whether the text holds the piece's file name, or its title as far as a subtitle."""
    if "." in piece.file and folded(piece.file).rpartition("/")[2] in text:
        return True
    title = folded(_TITLE_END.split(piece.title)[0]).strip()
    # A title of one word is as often an ordinary word.
    is_telling = width(title) >= SHORTEST_TITLE and (" " in title or not title.isascii())
    return is_telling and title in text and bool(re.search(rf"{re.escape(title)}(?!\d)", text))


def _described(pieces: Sequence[Material], question: Question) -> list[Material]:
    """Returns the pieces whose names share the most with the request, where rare words count for more."""
    asked = question.terms | values(question.text)
    nouns = set(terms(" ".join(cues_in(question.text, Cue.MATERIAL))))
    shared = {piece: piece.terms & asked for piece in pieces}
    holders = Counter(term for found in shared.values() for term in found)
    scores = {}
    for piece, found in shared.items():
        worded = {term for term in found if not term.isdigit()}
        is_much = len(worded) >= max(1, IN_NAME * len(question.terms))
        has_noun = not nouns.isdisjoint(worded)
        if worded and ((is_much or has_noun) if piece.is_work else (is_much and has_noun)):
            scores[piece] = sum(math.log(1 + len(pieces) / holders[term]) for term in sorted(found))
    best = max(scores.values(), default=0)
    return [piece for piece, score in scores.items() if score >= NEARLY_BEST * best][::-1][:MOST_MEANT]


def _by_place(work: Sequence[Material], question: Question) -> list[Material]:
    """Returns the piece in "the second document": of those that the person sent, if they sent that many."""
    in_order = sorted(work, key=lambda piece: piece.versions[0].position)
    pasted = [piece for piece in in_order if piece.versions[0].pasted]
    places = ordinals(question.text)
    return [(pasted if place <= len(pasted) else in_order)[place - 1] for place in places if place <= len(in_order)]


def _by_content(work: Sequence[Material], question: Question, transcript: Transcript) -> list[Material]:
    framing = terms(
        " ".join(word for cue in (Cue.MATERIAL, Cue.OVERVIEW, Cue.WHOLE) for word in cues_in(question.text, cue))
    )
    subject = Question(question.text, question.terms.difference(framing))
    texts = {piece: transcript.messages[piece.newest.position].derive(folded_text) for piece in work[-SEARCHED_PIECES:]}
    counts = {
        piece: sum(math.log1p(text.count(term)) for term in sorted(subject.terms)) for piece, text in texts.items()
    }
    best = max(reversed(counts), key=counts.__getitem__, default=None)
    return [best] if best and counts[best] > len(subject.terms) else []


def _versions_meant(piece: Material, question: Question) -> list[Version]:
    """Returns the newest version, after any that the request numbers or calls older."""
    versions = piece.versions
    if len(versions) == 1:
        return [piece.newest]
    numbers = Counter(map(int, [*filter(str.isdecimal, values(question.text))][:8]))
    numbered = [number for number in sorted(numbers) if 0 < number <= len(versions)]
    # The number in "chapter 2" is part of the name, unless it also comes as "the second draft".
    own = {int(value) for value in values(piece.title) if value.isdecimal()}
    twice = {number for number in own if number in ordinals(question.text) and str(number) in question.text}
    meant = [versions[number - 1] for number in numbered if number not in own - twice]
    if not meant and question.has(Cue.OLDER):
        meant = [versions[-2], versions[0]]
    return list(dict.fromkeys([*meant, piece.newest]))
