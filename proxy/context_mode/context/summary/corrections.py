"""Holds an operator's correction as what it changed, so it carries over to later summaries and freezes nothing else."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache

from rapidfuzz import fuzz, process

from context_mode.text.lines import one_line
from context_mode.text.sentences import Span, sentences

ADDED = "Written by the operator:"
# Two sentences that share this much of their wording, out of 100, are versions of one.
ALIKE, NEARLY_EQUAL = 60, 90
CONTEXT_WORDS = 2
LONGEST_POINT = 80

_WORD = re.compile(r"\s*(?:[A-Za-z0-9À-ɏͰ-ԯ]+(?:[.,:/-]\d+)*|\S)")
_LABEL = re.compile(r"(?:- |\[turn [^\]\n]*\] )*")
_DIGITS = re.compile(r"\d+")


@dataclass(frozen=True)
class Amendment:
    """Holds one sentence, before and after. `old` is empty if it was added, and `new` if it was struck out."""

    old: str
    new: str

    @property
    def points(self) -> list[str]:
        """Returns the words that the operator put in."""
        return [one_line(new.replace("\0", ""), LONGEST_POINT) for _, _, new, _ in self.swaps() if new and self.new]

    def swaps(self) -> Iterator[tuple[str, ...]]:
        """Yields each change as four runs of marked words: those before it, the old, the new, and those after it."""
        old, new = _marked_words(self.old), _marked_words(self.new)
        for kind, start, stop, first, last in SequenceMatcher(None, old, new).get_opcodes():
            runs = old[:start][-CONTEXT_WORDS:], old[start:stop], new[first:last], old[stop:][:CONTEXT_WORDS]
            if kind != "equal":
                yield tuple(map("".join, runs))


@lru_cache(maxsize=256)
def amendments_between(original: str, corrected: str) -> tuple[Amendment, ...]:
    before, after = ([span.of(text) for span in _statements(text)] for text in (original, corrected))
    unchanged = {*before} & {*after} | {ADDED}
    gone = [sentence for sentence in before if sentence not in unchanged]
    amendments = []
    for new in dict.fromkeys(sentence for sentence in after if sentence not in unchanged):
        match = process.extractOne(new, gone, scorer=fuzz.ratio, score_cutoff=ALIKE)
        amendments.append(Amendment(gone.pop(match[2]) if match else "", new))
    return (*amendments, *(Amendment(old, "") for old in gone))


@lru_cache(maxsize=256)
def amended(summary: str, amendments: tuple[Amendment, ...]) -> str:
    """Makes each amendment in place if the summary still has its sentence. If not, the operator's sentence follows."""
    unplaced = []
    for amendment in amendments:
        spans = list(_statements(summary))
        said = [span.of(summary) for span in spans]
        for sentence, score, at in process.extract(amendment.old, said, scorer=fuzz.ratio, score_cutoff=ALIKE):
            if (changed := _reworded(sentence, amendment, score)) is not None:
                before, after = summary[: spans[at].start], summary[spans[at].stop :]
                summary = before + changed + after if changed else before + after.lstrip(" ")
                break
        else:
            unplaced += [f"- {amendment.new}"] if amendment.new and amendment.new not in said else []
    # A line goes with its last sentence.
    summary = "\n".join(line for line in summary.split("\n") if not (line and _LABEL.fullmatch(line))).strip()
    return "\n\n".join(filter(None, [summary, "\n".join(unplaced and [ADDED, *unplaced])]))


def _reworded(sentence: str, amendment: Amendment, likeness: float) -> str | None:
    """Returns a sentence with the operator's changes, or None if it has neither their old words nor their new."""
    if not amendment.new or sentence == amendment.old:
        # With another number in it, the sentence says something else.
        is_same = likeness >= NEARLY_EQUAL and _DIGITS.findall(sentence) == _DIGITS.findall(amendment.old)
        return amendment.new if is_same else None
    marked = "".join(["\0", *_marked_words(sentence)])
    for before, old, new, after in amendment.swaps():
        # The words must stand beside the same neighbours, on one side at least.
        sides = [(f"\0{left}", right) for left, right in ((before, after), (before, ""), ("", after)) if left or right]
        if new and any(left + new + right in marked for left, right in sides):
            continue
        if not (side := next(((left, right) for left, right in sides if left + old + right in marked), None)):
            return None
        marked = marked.replace(old.join(side), new.join(side), 1)
    return marked.replace("\0", "").strip()


def _marked_words(sentence: str) -> list[str]:
    """Returns each word with the space before it and a null after it, so that a search finds only whole words."""
    return [f"{word}\0" for word in _WORD.findall(f" {sentence}")]


def _statements(text: str) -> Iterator[Span]:
    """Yields a summary's sentences, without the dash or the turn in front of them."""
    for span in sentences(text):
        if (label := _LABEL.match(text, *span)) and label.end() < span.stop:
            yield Span(label.end(), span.stop)
