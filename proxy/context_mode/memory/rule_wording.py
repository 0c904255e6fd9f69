"""Judges long-term rules by their words: whether two are one, and whether one bears on a question."""

from difflib import SequenceMatcher

from context_mode.text.languages import Cue, cues_in, has_cue, topic_terms
from context_mode.text.words import script_of, terms

# Cosines of WordLlama vectors. Unrelated sentences fall near 0, and a missed rule costs more than a spare one.
CLOSE, FAINTLY_CLOSE = 0.15, 0.08
QUESTION_EDGE = 2000

_FRAMING = (Cue.STANDING, Cue.CHANGE, Cue.PREFERENCE, Cue.AVERSION, Cue.PROPOSAL)


def same_rule(a: str, b: str) -> bool:
    """Tells whether they are one rule. Grammar may differ, but one word in place of another may be the value."""
    if terms(a) == terms(b):
        return True
    first, second = (_without(terms(each), each, Cue.STANDING, Cue.NEGATION, Cue.ANSWERS) for each in (a, b))
    subject = _subject(a).intersection(first)
    if not subject or subject != _subject(b).intersection(second) or _stance(a) != _stance(b):
        return False
    in_order = [[term for term in each if term in subject] for each in (first, second)]
    edits = SequenceMatcher(None, first, second, autojunk=False).get_opcodes()
    # What comes before the first word of the subject only frames it.
    swaps = [edit for edit in edits if edit[0] == "replace" and not subject.isdisjoint(first[: edit[1]])]
    return in_order[0] == in_order[1] and not swaps


def bears_on(rule: str, question: str, similarity: float | None) -> bool:
    """Tells whether a rule bears on a question. `similarity` is the cosine of their vectors, if there are any."""
    subject, protects = _subject(rule), has_cue(rule, Cue.AVERSION)
    # "No emojis" is about every answer. "No emojis in commit messages" has too many words of its own.
    if has_cue(rule, Cue.ANSWERS) or (has_cue(rule, Cue.EMOJI) and len(_without(list(subject), rule, Cue.EMOJI)) <= 1):
        return True
    if {script_of(rule), script_of(question)} != {"latin"}:
        # The vectors find any two such sentences close. With no judge, a rule that may guard health is not held back.
        if protects:
            return True
        similarity = None
    if similarity is not None and similarity >= (FAINTLY_CLOSE if protects else CLOSE):
        return True
    shared = subject.intersection(topic_terms(f"{question[:QUESTION_EDGE]}\n{question[-QUESTION_EDGE:]}"))
    return len(shared) > 1 or (bool(shared) and (similarity is None or similarity >= FAINTLY_CLOSE))


def _subject(rule: str) -> set[str]:
    return set(_without(topic_terms(rule), rule, *_FRAMING))


def _stance(rule: str) -> tuple[bool, bool]:
    """Two negatives, as in "I don't mind", are no ban."""
    return has_cue(rule, Cue.NEGATION) != has_cue(rule, Cue.AVERSION), has_cue(rule, Cue.ANSWERS)


def _without(stems: list[str], rule: str, *cues: Cue) -> list[str]:
    cued = set(terms(" ".join(word for cue in cues for word in cues_in(rule, cue))))
    return [stem for stem in stems if stem not in cued]
