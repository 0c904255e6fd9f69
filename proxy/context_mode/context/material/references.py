"""Finds the material that a request points at, by name, number or order or as "it", and what is still in use.

A wrong guess only sends a piece that was not needed, so where two pieces fit a request, both are meant.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from context_mode.context.budget import Budget
from context_mode.context.material.catalogue import LONGEST_TURN_TOKENS, Material, Version, materials
from context_mode.context.question import (
    Question,
    is_obscure,
    looks_back,
    normalised_text,
    question_in,
    recent_questions,
)
from context_mode.context.transcript import Transcript
from context_mode.text.languages import Cue, cues_in, cues_of, has_cue
from context_mode.text.numerals import ordinals, values
from context_mode.text.words import normalised, terms, width

MOST_MEANT = 3
# A piece is meant if it scores this share of what the best does.
NEARLY_BEST = 0.85
# The share of a request's words that a piece's name must hold, and that its text must hold.
IN_NAME, IN_TEXT = 0.3, 0.6
# One word in this many, of both a name and a request, must be shared. It may be in one of so many other turns.
WORDS_PER_SHARED, OTHER_TURNS = 7, 50
STEM_LENGTH, SHORTEST_TITLE, SHORT_TURN_LENGTH = 6, 7, 600
RECENT_TURNS, RECENT_PIECES = 6, 24
# Where there is room to spare, what was worked on stays for a window of other talk, since it is cheap to
# keep and costly to lack. That room is a share of what the window has beyond a small one.
SPARE_SHARE, SMALL_WINDOW, SUBSTANTIAL_TOKENS = 0.35, 6000, 1500
BRIEF_SHARE = 0.25


class Reference(NamedTuple):
    material: Material
    version: Version


def references(transcript: Transcript) -> Sequence[Reference]:
    """Returns what the newest request points at. The version that it likeliest means comes first."""
    return transcript.derive(_references)


def _references(transcript: Transcript) -> list[Reference]:
    if not materials(transcript) or not (latest := recent_questions(transcript, 2)):
        return []
    at, *before = latest
    question = question_in(transcript.messages[at])
    meant = _pieces_meant(transcript, at, is_obscure(transcript))
    if not meant and before and question.is_short and question.has(Cue.POINTER):
        meant = _pieces_meant(transcript, before[0])
    return [Reference(piece, version) for piece in meant for version in _versions_meant(piece, question)]


def _pieces_meant(transcript: Transcript, at: int, in_doubt: bool = False) -> list[Material]:
    """Returns the pieces that the request at `at` points at."""
    pieces = [piece for piece in materials(transcript) if piece.versions[0].position < at]
    question = question_in(transcript.messages[at])
    text = normalised(question.text)
    if named := [piece for piece in pieces if _is_named(piece, text)]:
        return sorted(named, key=lambda piece: piece.is_worked_on)[-MOST_MEANT:]
    # "The code" is in an agent's files, and a request that brings a text is about that text.
    if not pieces or transcript.is_agentic or question.brings_text:
        return []
    work = [piece for piece in pieces if piece.is_work]
    called = [piece for piece in work if piece.is_worked_on and _has_own_word(piece, question, transcript, at)]
    has_noun = any(has_cue(sentence, Cue.MATERIAL) for sentence in question.requests)
    # "How many did I buy?" counts what was said, where "How many are there?" counts what is in a text.
    surveys_text = question.has(Cue.OVERVIEW, Cue.WHOLE) and not question.has(Cue.REFERS_BACK)
    needs_text = question.is_short and (surveys_text or question.has(Cue.TREATS_TEXT))
    if not (has_noun or needs_text or in_doubt):
        return called[-MOST_MEANT:]
    described = _described(pieces, question)
    if has_noun and not any(piece.is_work and values(piece.title) for piece in described):
        described = [*_by_place(work, question), *described]
    found = [*described, *called[::-1]]
    if not any(piece.is_work for piece in found):
        # "It" may be the latest piece that was worked on, or the latest that is far longer.
        worked_on = [piece for piece in work if piece.is_worked_on] or (work[-1:] if has_noun else [])
        longer = [piece for piece in worked_on if piece.newest.tokens > 2 * worked_on[-1].newest.tokens]
        found += [*_by_content(work, question, transcript), *worked_on[-1:], *longer[-1:]]
    return list(dict.fromkeys(found))[:MOST_MEANT]


def _has_own_word(piece: Material, question: Question, transcript: Transcript, at: int) -> bool:
    """Says whether the request has a word of the piece's name that the person has hardly used for anything else."""
    # A word may be inflected, or be part of a compound.
    starts = (term[:STEM_LENGTH] for term in question.terms if term in piece.terms or width(term) >= STEM_LENGTH)
    shared = [start for start in starts if start in piece.names and not start.isdigit() and width(start) > 1]
    if len(shared) * WORDS_PER_SHARED < max(len(piece.terms), len(question.terms)):
        return False
    own = range(piece.versions[0].position - 1, piece.newest.position + 1)
    others = [transcript.messages[each] for each in range(at) if each not in own and transcript.is_speech(each)]
    said = [message.derive(normalised_text) for message in others if len(message.text) <= SHORT_TURN_LENGTH]
    return any(sum(start in text for text in said) <= 1 + len(said) // OTHER_TURNS for start in shared)


def _holds_words(piece: Material, question: Question, transcript: Transcript) -> bool:
    """Says whether the piece holds more of a question's words than it would by chance."""
    text = transcript.messages[piece.newest.position].derive(normalised_text)
    return sum(term in text for term in question.terms) >= IN_TEXT * max(len(question.terms), 2)


def _is_named(piece: Material, text: str) -> bool:
    """Says whether the text holds the piece's file name, or its title as far as a subtitle."""
    if "." in piece.file and normalised(piece.file).rpartition("/")[2] in text:
        return True
    if (title := piece.main_title) not in text:
        return False
    # A title of one word is as often an ordinary word.
    is_telling = width(title) >= SHORTEST_TITLE and (" " in title or not title.isascii())
    return is_telling and bool(re.search(rf"{re.escape(title)}(?!\d)", text))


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
    """Returns the piece whose text is most about the request's subject, if one is."""
    framing = cues_of(question.text, [Cue.MATERIAL, Cue.OVERVIEW, Cue.WHOLE]).values()
    subject = sorted(question.terms.difference(terms(" ".join(map(" ".join, framing)))))
    texts = {
        piece: transcript.messages[piece.newest.position].derive(normalised_text) for piece in work[-RECENT_PIECES:]
    }
    counts = {piece: sum(math.log1p(text.count(term)) for term in subject) for piece, text in texts.items()}
    best = max(reversed(counts), key=counts.__getitem__, default=None)
    return [best] if best and counts[best] > len(subject) else []


def _versions_meant(piece: Material, question: Question) -> list[Version]:
    """Returns the newest version, after any that the request numbers or calls older."""
    versions = piece.versions
    # In "the previous one", "one" is no number.
    said = values(question.text) - ({"1"} if "1" not in question.text and 1 not in ordinals(question.text) else set())
    numbered = [number for number in range(1, len(versions) + 1) if str(number) in said]
    # The number in "chapter 2" is part of the name, unless it also comes as "the second draft".
    own = {int(value) for value in values(piece.title) if value.isdecimal()}
    twice = {number for number in own if question.text.count(str(number)) + ordinals(question.text).count(number) > 1}
    meant = [versions[number - 1] for number in numbered if number not in own - twice]
    if not meant and question.has(Cue.OLDER):
        meant = [*versions[-2:-1], versions[0]]
    return list(dict.fromkeys([*meant, piece.newest]))


def in_use(transcript: Transcript, budget: Budget) -> list[Reference]:
    """Returns the versions that should stay whole, the most needed first.

    A piece is in use if a recent request is about it, or if less has been said since it came than it holds itself.
    """
    messages, work = transcript.messages, [piece for piece in materials(transcript) if piece.is_work]
    latest = work[-RECENT_PIECES:][::-1]
    if transcript.is_agentic:
        # An agent's head quotes its dialogue, so only what is too long for that needs keeping.
        latest = [p for p in latest if p.newest.tokens > LONGEST_TURN_TOKENS or messages[p.newest.position].attachments]
    # Other pastes do not count as talk, since they may belong with the piece.
    pastes = [piece.newest for piece in work[-RECENT_PIECES:] if piece.newest.pasted]
    pasted = {piece: sum(each.tokens for each in pastes if each.position > piece.newest.position) for piece in latest}
    talk = {piece: transcript.tokens(piece.newest.position + 1) - pasted[piece] for piece in latest}
    fresh = [piece for piece in latest if talk[piece] < max(piece.newest.tokens, budget.tail)]
    if fresh and looks_back(transcript):
        # Such a request needs room for recall, so a piece that leaves too little must be in the latest talk.
        room = budget.room - 2 * budget.policy.recall.max_tokens
        fresh = [piece for piece in fresh if piece.newest.tokens <= room or talk[piece] < budget.tail // 2]
    pieces, older = fresh[:1], [piece for piece in latest if piece not in fresh and piece.is_worked_on]
    for at in recent_questions(transcript, RECENT_TURNS):
        pieces += [piece for piece in _pieces_meant(transcript, at) if piece.is_work]
        pieces += [piece for piece in older if _holds_words(piece, question_in(messages[at]), transcript)][:1]
    pieces += fresh
    spare_room = 0 if transcript.is_agentic else SPARE_SHARE * (budget.window - SMALL_WINDOW)
    for piece in latest:
        is_substantial = piece.is_worked_on and sum(version.tokens for version in piece.versions) > SUBSTANTIAL_TOKENS
        if is_substantial and talk[piece] < budget.window and piece.newest.tokens <= spare_room:
            pieces.append(piece)
            spare_room -= piece.newest.tokens
    kept = list(references(transcript))
    for piece in [*pieces, *(piece for piece in work[:1] if _is_brief(piece, transcript, budget))]:
        # The version before stays too if the person sent both, as they would to have them compared.
        last_two = piece.versions[:-3:-1]
        kept += [Reference(piece, each) for each in last_two[: 1 + all(each.pasted for each in last_two)]]
    return list(dict.fromkeys(kept))


def _is_brief(piece: Material, transcript: Transcript, budget: Budget) -> bool:
    """Says whether the piece is a first message that sets rules, and is too long for the head to quote."""
    at, tokens, pasted = piece.newest
    if not pasted or transcript.turns[at] > 1 or not budget.pins // 2 < tokens <= BRIEF_SHARE * budget.window:
        return False
    return question_in(transcript.messages[at]).has(Cue.STANDING, Cue.RULE_NOUN, Cue.ANSWERS)
