"""Cuts a long text down to its start, its end, its errors and what bears on a question.

What is kept is word for word and in order, and every gap is marked.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from context_mode.context.shrink.output import reports_error, shape_of
from context_mode.text.pauses import pausing
from context_mode.text.search.chunks import pieces
from context_mode.text.search.matching import clues_for
from context_mode.text.search.postings import WordIndex, postings_of
from context_mode.text.search.query import Query
from context_mode.text.tokens import Tokenizer
from context_mode.text.words import width

GAP = "[…]"
GAP_TOKENS = 4
SEGMENT_WIDTH = 300
SLICE_WIDTH = 100
MAX_MISSES = 20
# A match counts only if it scores this share of the best one.
RELEVANCE = 0.3
# A word that more than this share of the segments hold tells none of them apart.
COMMON = 0.4

_LINE = re.compile(r"[^\n]+\n*|\n+")


def split(text: str) -> Iterator[str]:
    """Lines, and the sentences or records of a long one. They join up to the text again."""
    for line in _LINE.findall(text):
        starts = [] if width(line) <= SEGMENT_WIDTH else [at for at, _ in pieces(line, SLICE_WIDTH, SEGMENT_WIDTH)]
        yield from (line[start:stop] for start, stop in pairwise([0, *starts[1:], len(line)]))


class Segments:
    """A text made ready to be cut to any limit. With no question, its own first and last lines serve as one."""

    def __init__(self, text: str, tokenizer: Tokenizer, question: str = "") -> None:
        self.tokenizer = tokenizer
        self.segments = list(pausing(split(text)))
        self.filled = [at for at, segment in enumerate(self.segments) if not segment.isspace()]
        edges = [] if question else self.filled[:2] + self.filled[-2:]
        question = question or " ".join(self.segments[at] for at in edges)
        self.matches = self._matches(question, skip=frozenset(self.segments[at] for at in edges))
        self.errors = self._errors()

    def cut(self, limit: int, notice: str) -> str:
        """At most `limit` tokens. `notice` stands in the first gap, and is the last thing to be given up."""
        kept = self._choose(limit - self.tokenizer.count(notice) - 2)
        while self.tokenizer.count(text := self._join(kept, notice)) > limit and kept:
            kept.popitem()
        return text if kept else self.tokenizer.clip(notice, limit)

    def _matches(self, question: str, skip: frozenset[str]) -> list[int]:
        """Best first. A term counts for more the fewer segments hold it."""
        query = Query.of(question)
        places = [at for at in self.filled if self.segments[at] not in skip] if query else []
        index = WordIndex().extended([(postings_of(self.segments[at] for at in places), len(places))])
        # Squared, so that one rare word outweighs the several that many lines of a log have.
        scores = np.zeros(len(places))
        for clue in clues_for(query, index):
            if len(clue.chunks) <= max(1, COMMON * len(places)):
                scores[clue.chunks] += clue.credit**2
        rows = np.flatnonzero((scores > 0) & (scores >= RELEVANCE * scores.max(initial=0)))
        firsts: dict[str, int] = {}
        for row in rows[np.argsort(-scores[rows], kind="stable")].tolist():
            firsts.setdefault(self.segments[places[row]], places[row])
        return list(firsts.values())

    def _errors(self) -> list[int]:
        """One of each shape, the rarest first; among equals, from both ends inwards. Then the repeats."""
        shapes: dict[str, list[int]] = {}
        for at in pausing(self.filled):
            if reports_error(self.segments[at]):
                shapes.setdefault(shape_of(self.segments[at]), []).append(at)
        ranks = {shape: min(rank, len(shapes) - 1 - rank) for rank, shape in enumerate(shapes)}
        ordered = [shapes[shape] for shape in sorted(shapes, key=lambda shape: (len(shapes[shape]), ranks[shape]))]
        return [places[0] for places in ordered] + [places[-1] for places in ordered if len(places) > 1]

    def _choose(self, room: int) -> dict[int, str]:
        """Each strand gets a little before any gets more, so that a small limit still shows all of them."""
        start, end = self.filled, self.filled[::-1]
        around = [at + step for step in (1, -1, 2, -2, 3, 4, 5) for at in self.matches[:3] + self.errors[:2]]
        choice = _Choice(self.segments, self.tokenizer, room)
        firsts = [(end, 0.3), (self.errors, 0.4), (self.matches, 0.4), (start, 0.2)]
        for strand, share in firsts:
            if strand:
                choice.take_part(strand[0], max(int(share * room), 24), from_end=strand is end)
        for strand, share in [(self.errors, 0.2), (end, 0.1), (start, 0.1), (self.matches, 0.3), (around, 0.2)]:
            choice.take(strand, int(share * room), unbroken=strand is start or strand is end)
        choice.take(start, choice.room // 2, unbroken=True)
        choice.take(end, choice.room, unbroken=True)
        choice.take(start, choice.room, unbroken=True)
        return choice.kept

    def _join(self, kept: dict[int, str], notice: str) -> str:
        parts: list[str] = []
        following = 0
        for at in [*sorted(kept), len(self.segments)]:
            if at != following:
                parts.append(f"\n{notice}\n" if parts and not parts[-1].endswith("\n") else f"{notice}\n")
                notice = GAP
            parts.append(kept.get(at, ""))
            following = at + 1
        return "".join(parts) if notice == GAP else f"{''.join(parts)}\n{notice}"


class _Choice:
    """The segments kept so far, most important first, and the room that is left."""

    def __init__(self, segments: Sequence[str], tokenizer: Tokenizer, room: int) -> None:
        self.segments, self.tokenizer, self.room = segments, tokenizer, room
        self.kept: dict[int, str] = {}

    def take(self, strand: Sequence[int], allowance: int, *, unbroken: bool) -> None:
        floor, misses = max(0, self.room - allowance), 0
        for at in strand:
            if at in self.kept or not 0 <= at < len(self.segments):
                continue
            if not self._keep(at, self.segments[at], floor):
                misses += 1
                if unbroken or misses > MAX_MISSES:
                    return

    def take_part(self, at: int, allowance: int, *, from_end: bool) -> None:
        """The segment, or as much of one side of it as the allowance holds."""
        text, tokens = self.segments[at], min(allowance, self.room - GAP_TOKENS)
        if at in self.kept or tokens < 4:
            return
        if self.tokenizer.count(text) > tokens:
            length = max(1, len(self.tokenizer.clip(text, tokens - 3)))
            text = f"…{text[-length:]}" if from_end else f"{text[:length]}…\n"
        self._keep(at, text, 0)

    def _keep(self, at: int, text: str, floor: int) -> bool:
        is_joined = at - 1 in self.kept or at + 1 in self.kept or at in (0, len(self.segments) - 1)
        cost = self.tokenizer.count(text) + (0 if is_joined else GAP_TOKENS)
        if fits := self.room - cost >= floor:
            self.room -= cost
            self.kept[at] = text
        return fits
