"""An operator's correction, as what it changed. So it carries over to later summaries, and freezes no other fact."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache

from rapidfuzz import fuzz, process

from context_mode.text.sentences import Span, sentences

ADDED = "Written by the operator:"
# Two sentences that share this much of their wording, out of 100, are versions of one.
ALIKE = 60
NEARLY_EQUAL = 90
CONTEXT_WORDS = 2
LONGEST_POINT = 80

_WORD = re.compile(r"[A-Za-z0-9À-ɏͰ-ԯ]+(?:[.,:/-]\d+)*|\S")
_LABEL = re.compile(r"(?:- |\[turn [^\]\n]*\] )*")


@dataclass(frozen=True)
class Amendment:
    """One sentence, before and after. `old` is empty if it was added, and `new` if it was struck out."""

    old: str
    new: str

    @property
    def points(self) -> list[str]:
        """The words that the operator put in."""
        if not self.old:
            return [_clipped(self.new)]
        return [_clipped(swap.new) for swap in _swaps(self.old, self.new) if swap.new.strip()]


@dataclass(frozen=True)
class _Swap:
    before: tuple[str, ...]
    old: tuple[str, ...]
    after: tuple[str, ...]
    new: str
    """With the white space in front of it."""


@lru_cache(maxsize=256)
def amendments_between(original: str, corrected: str) -> tuple[Amendment, ...]:
    before = [span.of(original) for span in _statements(original)]
    after = [span.of(corrected) for span in _statements(corrected)]
    unchanged = {*before} & {*after} | {ADDED}
    gone = [sentence for sentence in before if sentence not in unchanged]
    amendments = []
    for new in dict.fromkeys(sentence for sentence in after if sentence not in unchanged):
        match = process.extractOne(new, gone, scorer=fuzz.ratio, score_cutoff=ALIKE)
        amendments.append(Amendment(gone.pop(match[2]) if match else "", new))
    return (*amendments, *(Amendment(old, "") for old in gone))


@lru_cache(maxsize=256)
def amended(summary: str, amendments: tuple[Amendment, ...]) -> str:
    """Each is made in place if the summary still has its sentence. If not, the operator's sentence follows it."""
    unplaced = []
    for amendment in amendments:
        if (changed := _with(amendment, summary)) is None:
            unplaced.append(f"- {amendment.new}")
        else:
            summary = changed
    return "\n\n".join(filter(None, [summary.strip(), "\n".join([ADDED, *unplaced]) if unplaced else ""]))


def _with(amendment: Amendment, summary: str) -> str | None:
    spans = list(_statements(summary))
    said = [span.of(summary) for span in spans]
    if not amendment.old:
        return summary if amendment.new in said else None
    alike = process.extract(amendment.old, said, scorer=fuzz.ratio, score_cutoff=ALIKE)
    if not amendment.new:
        # With another number in it, the sentence says something else.
        is_same = alike and alike[0][1] >= NEARLY_EQUAL and _numbers(alike[0][0]) == _numbers(amendment.old)
        return _without(spans[alike[0][2]], summary) if is_same else summary
    for sentence, _, at in alike:
        if (changed := _reworded(sentence, amendment)) is not None:
            return summary[: spans[at].start] + changed + summary[spans[at].stop :]
    return summary if amendment.new in said else None


def _reworded(sentence: str, amendment: Amendment) -> str | None:
    """None if the sentence has neither the words that were replaced nor those that replaced them."""
    if sentence == amendment.old:
        return amendment.new
    for swap in _swaps(amendment.old, amendment.new):
        found = list(_WORD.finditer(sentence))
        words = [word[0] for word in found]
        if (new := tuple(_WORD.findall(swap.new))) and _place_of(new, swap, words) is not None:
            continue
        if (at := _place_of(swap.old, swap, words)) is None:
            return None
        start = found[at - 1].end() if at else 0
        stop = found[at + len(swap.old) - 1].end() if swap.old else start
        sentence = (sentence[:start] + swap.new + sentence[stop:]).strip()
    return sentence


def _place_of(wanted: tuple[str, ...], swap: _Swap, words: Sequence[str]) -> int | None:
    """Where those words stand beside the same neighbours as in the swap, on one side at least."""

    def neighbours(at: int) -> int:
        before = tuple(words[max(0, at - len(swap.before)) : at])
        after = tuple(words[at + len(wanted) :][: len(swap.after)])
        return (before == swap.before) * max(1, len(before)) + (after == swap.after) * max(1, len(after))

    places = [at for at in range(len(words) + 1) if tuple(words[at : at + len(wanted)]) == wanted]
    return max(filter(neighbours, places), key=neighbours, default=None)


def _swaps(old: str, new: str) -> Iterator[_Swap]:
    found = list(_WORD.finditer(new))
    words = _WORD.findall(old)
    for kind, start, stop, first, last in SequenceMatcher(None, words, [word[0] for word in found]).get_opcodes():
        if kind != "equal":
            put_in = new[found[first - 1].end() if first else 0 : found[last - 1].end()] if last > first else ""
            before, after = words[max(0, start - CONTEXT_WORDS) : start], words[stop : stop + CONTEXT_WORDS]
            yield _Swap(tuple(before), tuple(words[start:stop]), tuple(after), put_in)


def _statements(text: str) -> Iterator[Span]:
    """Its sentences, without the dash or the turn in front of them."""
    for span in sentences(text):
        label = _LABEL.match(text, span.start, span.stop)
        if (start := label.end() if label else span.start) < span.stop:
            yield Span(start, span.stop)


def _without(span: Span, text: str) -> str:
    """A line goes with its last sentence."""
    before, newline, start_of_line = text[: span.start].rpartition("\n")
    rest = text[span.stop :].lstrip(" ")
    if rest[:1] in ("", "\n") and _LABEL.fullmatch(start_of_line):
        return before + rest if newline else rest[1:]
    return text[: span.start] + rest


def _numbers(sentence: str) -> list[str]:
    return [word for word in _WORD.findall(sentence) if not word.isalpha() and any(map(str.isdigit, word))]


def _clipped(words: str) -> str:
    words = words.strip()
    return words if len(words) <= LONGEST_POINT else f"{words[:LONGEST_POINT].rstrip()}…"
