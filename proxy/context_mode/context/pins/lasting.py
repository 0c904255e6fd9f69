"""Decisions about rules that outlive a conversation: whether two are one, and whether one bears on a question."""

import re

from context_mode.context.pins import chinese
from context_mode.context.pins.claims import Claim, claims_in, claims_of_pin
from context_mode.context.pins.english_words import ANSWER, CONDITION, FORM, spelt_out
from context_mode.context.text import is_chinese

# Cosines of WordLlama vectors. Unrelated sentences fall near 0, and a missed rule costs more than a spare one.
CLOSE = 0.15
FAINTLY_CLOSE = 0.08
LONGEST_QUESTION = 4000

_ABOUT_ANSWERS = re.compile(
    rf"\b(?:{ANSWER}s?|answering|respond|call me|address me|(?:talk|speak) to me)\b|{chinese.ANSWER}|叫我|称呼我"
)
_ABOUT_FORM = re.compile(rf"\b{FORM}\b|{chinese.FORM}")
_DIRECTED = re.compile(r"(\b(?:before|after|to|into|than)\b|[成到]|先)([^,.;，。再]{1,80})")
_CONDITION = re.compile(rf"\b{CONDITION}\b|{chinese.CONDITION}")


def same_rule(a: str, b: str) -> bool:
    """One rule in other words. A single telling word that differs may be its value, so none may."""
    if not _essence(a):
        return a.casefold().split() == b.casefold().split()
    ours, theirs = _directions(a), _directions(b)
    return _essence(a) == _essence(b) and all(ours[word] == theirs[word] for word in ours.keys() & theirs.keys())


def bears_on(rule: str, question: str, similarity: float | None) -> bool:
    """`similarity` is the cosine of their vectors, if there are any."""
    if _governs_every_answer(rule):
        return True
    protects = bool(_CONDITION.search(rule.lower()))
    if is_chinese(rule) or is_chinese(question):
        # The vectors find any two Chinese sentences close. With no judge, a rule that guards health is not held back.
        if protects:
            return True
        similarity = None
    if similarity is not None and similarity >= (FAINTLY_CLOSE if protects else CLOSE):
        return True
    half = LONGEST_QUESTION // 2
    asked = claims_in(question if len(question) <= LONGEST_QUESTION else f"{question[:half]}\n{question[-half:]}")
    shared = _subjects(claims_of_pin(rule)) & _subjects(asked)
    return len(shared) > 1 or (bool(shared) and (similarity is None or similarity >= FAINTLY_CLOSE))


def _essence(rule: str) -> set[object]:
    return {(claim.favours, claim.topic, claim.choices) for claim in claims_of_pin(rule)}


def _directions(rule: str) -> dict[str, frozenset[str]]:
    """What follows each word of order: "test before you merge" has the same terms as "merge before you test"."""
    return {match[1]: _subjects(claims_in(match[2])) for match in _DIRECTED.finditer(rule.lower())}


def _subjects(claims: tuple[Claim, ...]) -> frozenset[str]:
    return frozenset().union(*(claim.subject for claim in claims))


def _governs_every_answer(rule: str) -> bool:
    """It speaks of answers, or of form and nothing else: "no emojis", but not "no emojis in commit messages"."""
    plain = spelt_out(chinese.simplified(rule))
    if _ABOUT_ANSWERS.search(re.sub(r"\b(?:commit|error|log|api|http|json) \w+", "", plain)):
        return True
    is_scoped = re.search(r"\b(?:in|for|when) (?!all |every |it\b)(?:\w+ ){0,3}\w", _ABOUT_FORM.sub("", plain))
    return (
        bool(_ABOUT_FORM.search(plain))
        and not is_scoped
        and len(_subjects(claims_in(_ABOUT_FORM.sub(" ", plain)))) <= 2
    )
