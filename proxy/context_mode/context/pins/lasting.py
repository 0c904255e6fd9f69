"""Decisions about rules that outlive a conversation: whether two are one, and whether one bears on a question."""

import re

from context_mode.context.pins import chinese
from context_mode.context.pins.claims import Claim, claims_in, claims_of_pin
from context_mode.context.pins.english_words import ANSWER, FORM, spelt_out

# Cosines of WordLlama vectors. Unrelated sentences fall near 0, and sentences on one subject near 0.3.
CLOSE = 0.22
FAINTLY_CLOSE = 0.08
LONGEST_QUESTION = 4000

_ABOUT_ANSWERS = re.compile(
    rf"\b(?:{ANSWER}s?|answering|respond|call me|address me|(?:talk|speak) to me)\b|{chinese.ANSWER}|叫我|称呼我"
)
_ABOUT_FORM = re.compile(rf"\b{FORM}\b|{chinese.FORM}")
_PUT_BEFORE = re.compile(r"\b(before|after)\b|之?([前后])(?!端|台|面|缀)(?<!以后)(?<!今后)")


def same_rule(a: str, b: str) -> bool:
    """One rule in other words. A single telling word that differs may be its value, so none may."""
    ours, theirs = _essence(a), _essence(b)
    return ours == theirs if ours or theirs else a.casefold().split() == b.casefold().split()


def bears_on(rule: str, question: str, similarity: float | None) -> bool:
    """`similarity` is the cosine of their vectors, if there are any."""
    claims = claims_of_pin(rule)
    if _governs_every_answer(rule, claims) or (similarity is not None and similarity >= CLOSE):
        return True
    half = LONGEST_QUESTION // 2
    asked = claims_in(question if len(question) <= LONGEST_QUESTION else f"{question[:half]}\n{question[-half:]}")
    shared = _subjects(claims) & _subjects(asked)
    # The vectors know little outside English, so there they cannot overrule a shared word.
    return len(shared) > 1 or (bool(shared) and (similarity is None or similarity >= FAINTLY_CLOSE or not rule.isascii()))


def _essence(rule: str) -> set[object]:
    claims = claims_of_pin(rule)
    essence: set[object] = {(claim.favours, claim.topic, claim.choices) for claim in claims}
    # "Test before you merge" and "merge before you test" have the same terms.
    if len(sides := _PUT_BEFORE.split(rule.lower(), maxsplit=1)) > 1 and claims:
        essence.add((sides[1] or sides[2], _subjects(claims_in(sides[0]))))
    return essence


def _subjects(claims: tuple[Claim, ...]) -> frozenset[str]:
    return frozenset().union(*(claim.subject for claim in claims))


def _governs_every_answer(rule: str, claims: tuple[Claim, ...]) -> bool:
    """It speaks of answers, or of form and nothing else: "no emojis", but not "no emojis in commit messages"."""
    plain = spelt_out(chinese.simplified(rule))
    if _ABOUT_ANSWERS.search(re.sub(r"\b(?:commit|error|log|api|http|json) \w+", "", plain)):
        return True
    is_scoped = re.search(r"\b(?:in|for|when) (?!all |every |it\b)(?:\w+ ){0,3}\w", _ABOUT_FORM.sub("", plain))
    return bool(_ABOUT_FORM.search(plain)) and not is_scoped and len(_subjects(claims_in(_ABOUT_FORM.sub(" ", plain)))) <= 2
