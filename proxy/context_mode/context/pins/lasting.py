"""Decisions about rules that outlive a conversation: whether two are one, and whether one bears on a question."""

from difflib import SequenceMatcher

from context_mode.context.changes.statements import Wording, wording_of
from context_mode.context.pins.conflicts import is_against
from context_mode.text.languages import Cue, cues_in, topic_terms
from context_mode.text.words import script_of, terms

# Cosines of WordLlama vectors. Unrelated sentences fall near 0, and a missed rule costs more than a spare one.
CLOSE = 0.15
FAINTLY_CLOSE = 0.08
LONGEST_QUESTION = 4000
# "No emojis" is about every answer. "No emojis in commit messages" has too many words of its own.
MOST_WORDS_BESIDE_FORM = 1


def same_rule(a: str, b: str) -> bool:
    """One rule in other words. They may add or drop grammar, but one word in place of another may be the value."""
    if terms(a) == terms(b):
        return True
    ours, theirs = wording_of(a), wording_of(b)
    first, second = _unframed(a), _unframed(b)
    subject = ours.subject.intersection(first)
    if not subject or subject != theirs.subject.intersection(second) or _stance(ours) != _stance(theirs):
        return False
    in_order = [[term for term in each if term in subject] for each in (first, second)]
    edits = SequenceMatcher(None, first, second, autojunk=False).get_opcodes()
    # What comes before the first word of the subject only frames it.
    swaps = [edit for edit in edits if edit[0] == "replace" and not subject.isdisjoint(first[: edit[1]])]
    return in_order[0] == in_order[1] and not swaps


def bears_on(rule: str, question: str, similarity: float | None) -> bool:
    """`similarity` is the cosine of their vectors, if there are any."""
    wording = wording_of(rule)
    of_form = terms(" ".join([*cues_in(rule, Cue.ANSWERS), *cues_in(rule, Cue.EMOJI)]))
    is_scoped = len(wording.subject.difference(of_form)) > MOST_WORDS_BESIDE_FORM
    if Cue.ANSWERS in wording.cues or (of_form and not is_scoped):
        return True
    protects = Cue.AVERSION in wording.cues
    if {script_of(rule), script_of(question)} != {"latin"}:
        # The vectors find any two such sentences close. With no judge, a rule that may guard health is not held back.
        if protects:
            return True
        similarity = None
    if similarity is not None and similarity >= (FAINTLY_CLOSE if protects else CLOSE):
        return True
    half = LONGEST_QUESTION // 2
    asked = question if len(question) <= LONGEST_QUESTION else f"{question[:half]}\n{question[-half:]}"
    shared = wording.subject.intersection(topic_terms(asked))
    return len(shared) > 1 or (bool(shared) and (similarity is None or similarity >= FAINTLY_CLOSE))


def _stance(wording: Wording) -> tuple[bool, bool]:
    return is_against(wording), Cue.ANSWERS in wording.cues


def _unframed(rule: str) -> list[str]:
    framing = set(
        terms(" ".join(word for cue in (Cue.STANDING, Cue.NEGATION, Cue.ANSWERS) for word in cues_in(rule, cue)))
    )
    return [term for term in terms(rule) if term not in framing]
