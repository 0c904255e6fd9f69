"""Writes the recall block: a lead-in, the best match, then the supporting ones in the order they were said.

A corrected sentence is marked, and its correction always comes after it. Quoted text cannot pass for a label.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from context_mode.context.blocks import block
from context_mode.context.recall.corrections import Passage
from context_mode.context.transcript import Transcript

LEAD_IN = "Quoted from earlier, by turn number and role. A later turn overrides an earlier one. Best match:"
SUPPORTING = "Supporting:"
GAP = " … "
LABEL_TOKENS = 4
MARK_TOKENS = 10
# Chunks this close have only a line break or two between them.
ADJOINING = 8

_LABEL = re.compile(rf"\n(?=[ \t]{{0,8}}(?:\d{{1,9}} (?:user|assistant|tool|function|system|developer):|{SUPPORTING}))")


class Hit(NamedTuple):
    position: int
    start: int
    stop: int
    score: float
    role: str
    turn: int

    @property
    def passage(self) -> Passage:
        return Passage(self.position, self.start, self.stop)


Corrected = Mapping[int, Sequence[tuple[Passage, Passage]]]
"""By position, the corrected sentences of a message, each with the latest that replaces it."""


def corrections_of(passage: Passage, corrected: Corrected) -> list[Passage]:
    pairs = corrected.get(passage.position, ())
    return sorted({new for old, new in pairs if old.start < passage.stop and passage.start < old.stop})


def arranged(hits: Sequence[Hit], corrected: Corrected) -> tuple[list[Hit], list[Hit]]:
    """The turn of the first hit, with whatever that turn corrects, and then the rest."""
    merged = _merged(hits)
    leading = {hit.position for hit in merged if hit.turn == hits[0].turn and abs(hit.position - hits[0].position) <= 1}
    for hit in reversed(merged):
        if any(new.position in leading for new in corrections_of(hit.passage, corrected)):
            leading.add(hit.position)
    return [hit for hit in merged if hit.position in leading], [hit for hit in merged if hit.position not in leading]


def written(best: Sequence[Hit], supporting: Sequence[Hit], transcript: Transcript, corrected: Corrected) -> str:
    quoted = [hit.passage for hit in (*best, *supporting)]
    lines = [LEAD_IN]
    for heading, hits in (((), best), ((SUPPORTING,), supporting)):
        lines += heading if hits else ()
        for _, grouped in groupby(hits, lambda hit: hit.position):
            same = list(grouped)
            text = GAP.join(_marked(hit.passage, transcript, corrected, quoted) for hit in same)
            lines.append(f"{same[0].turn} {same[0].role}: " + _LABEL.sub("\n> ", text))
    return block("recalled_messages", "\n".join(lines))


def _merged(hits: Sequence[Hit]) -> list[Hit]:
    merged: list[Hit] = []
    for hit in sorted(hits):
        if merged and (last := merged[-1]).position == hit.position and hit.start - last.stop <= ADJOINING:
            merged[-1] = last._replace(stop=max(last.stop, hit.stop), score=max(last.score, hit.score))
        else:
            merged.append(hit)
    return merged


def _marked(passage: Passage, transcript: Transcript, corrected: Corrected, quoted: Sequence[Passage]) -> str:
    text = passage.of(transcript)
    for new in corrections_of(passage, corrected):
        follows = new.position == transcript.question or any(_holds(other, new) for other in quoted)
        wording = "" if follows else f": {new.of(transcript)}"
        text += f" [updated in turn {transcript.turns[new.position]}{wording}]"
    return text


def _holds(outer: Passage, inner: Passage) -> bool:
    return outer.position == inner.position and outer.start <= inner.start and inner.stop <= outer.stop
