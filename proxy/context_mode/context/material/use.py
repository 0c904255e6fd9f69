"""Decides which material is still in use. A piece stays in use until the talk has plainly moved on."""

from context_mode.context.budget import Budget
from context_mode.context.material.catalogue import LONGEST_TURN_TOKENS, Material, Version, materials
from context_mode.context.material.references import Reference, holds_words, pieces_meant, references
from context_mode.context.question import is_about_everything, question_in, recent_questions
from context_mode.context.transcript import Transcript
from context_mode.text.languages import Cue

RECENT_TURNS = 6
RECENT_PIECES = 24
# Where there is room to spare, what was worked on stays for a window of other talk, since it is cheap to
# keep and costly to lack. That room is a share of what the window has beyond a small one.
SPARE_SHARE = 0.35
SMALL_WINDOW = 6000
SUBSTANTIAL_TOKENS = 1500
BRIEF_SHARE = 0.25


def in_use(transcript: Transcript, budget: Budget) -> list[Reference]:
    """Returns the versions that should stay whole, the most needed first.

    A piece is in use if a recent request is about it, or if less has been said since it came than it holds itself.
    """
    work = [piece for piece in materials(transcript) if piece.is_work]
    latest = work[-RECENT_PIECES:][::-1]
    if transcript.is_agentic:
        # An agent's head quotes its dialogue, so only what is too long for that needs keeping.
        latest = [piece for piece in latest if not _is_quotable(piece, transcript)]
    talk = {piece: _talk_since(piece, work, transcript) for piece in latest}
    fresh = [piece for piece in latest if talk[piece] < max(piece.newest.tokens, budget.tail)]
    if fresh and _looks_back(transcript):
        # Such a request needs room for recall, so a piece that leaves too little must be in the latest talk.
        room = budget.room - 2 * budget.policy.recall.max_tokens
        fresh = [piece for piece in fresh if piece.newest.tokens <= room or talk[piece] < budget.tail // 2]
    asked_about: list[Material] = []
    for at in recent_questions(transcript, RECENT_TURNS):
        question = question_in(transcript.messages[at])
        large = (piece for piece in latest if piece not in fresh and piece.is_worked_on)
        asked_about += [piece for piece in pieces_meant(transcript, at) if piece.is_work]
        asked_about += [piece for piece in large if holds_words(piece, question, transcript)][:1]
    spare, spare_room = [], SPARE_SHARE * (budget.window - SMALL_WINDOW)
    for piece in () if transcript.is_agentic else latest:
        is_substantial = piece.is_worked_on and sum(version.tokens for version in piece.versions) > SUBSTANTIAL_TOKENS
        if is_substantial and talk[piece] < budget.window and piece.newest.tokens <= spare_room:
            spare.append(piece)
            spare_room -= piece.newest.tokens
    pieces = [*fresh[:1], *asked_about, *fresh, *spare]
    pieces += [piece for piece in work[:1] if _is_brief(piece, transcript, budget)]
    kept = [Reference(piece, version) for piece in pieces for version in _versions_in_use(piece)]
    return list(dict.fromkeys([*references(transcript), *kept]))


def _looks_back(transcript: Transcript) -> bool:
    at = transcript.question
    return at is not None and (
        question_in(transcript.messages[at]).has(Cue.REFERS_BACK, Cue.FIRST_PERSON) or is_about_everything(transcript)
    )


def _is_quotable(piece: Material, transcript: Transcript) -> bool:
    return piece.newest.tokens <= LONGEST_TURN_TOKENS and not transcript.messages[piece.newest.position].attachments


def _is_brief(piece: Material, transcript: Transcript, budget: Budget) -> bool:
    """Says whether the piece is a first message that sets rules, and is too long for the head to quote."""
    at, tokens, pasted = piece.newest
    if not pasted or transcript.turns[at] > 1 or not budget.pins // 2 < tokens <= BRIEF_SHARE * budget.window:
        return False
    return question_in(transcript.messages[at]).has(Cue.STANDING, Cue.RULE_NOUN, Cue.ANSWERS)


def _talk_since(piece: Material, work: list[Material], transcript: Transcript) -> int:
    """Returns the tokens that have come since the piece. Other pastes do not count, since they may belong with it."""
    since = piece.newest.position + 1
    pasted = (each.newest for each in work if each.newest.pasted and each.newest.position >= since)
    return transcript.tokens(since) - sum(version.tokens for version in pasted)


def _versions_in_use(piece: Material) -> list[Version]:
    """Returns the newest version, and the one before if the person sent both, as they would to have them compared."""
    last_two = piece.versions[:-3:-1]
    return list(last_two) if all(version.pasted for version in last_two) else [piece.newest]
