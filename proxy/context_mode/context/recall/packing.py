"""Fills a budget with passages, best first. Nothing is taken twice, or if the prompt already has it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from context_mode.context.recall.corrections import Passage
from context_mode.context.recall.layout import LABEL_TOKENS, MARK_TOKENS, Corrected, Hit, corrections_of
from context_mode.context.text import Span, sentences, width
from context_mode.context.transcript import Transcript

# Anything shorter may be in the head by chance.
SHORTEST_REPEAT = 12
SMALLEST_ROOM = 10

# A sentence that the head holds has such a run in the head too, and runs are far quicker to find than sentences.
_RUN = re.compile(r"[^\s.!?。！？][^.!?。！？\n]{2,}")


Result = list[Hit]
"""A passage, with the corrections that must go with it."""


class Offer(NamedTuple):
    passage: Passage
    score: float
    tokens: int = 0
    """Counted here if unknown."""


@dataclass
class Packing:
    transcript: Transcript
    tail: range
    shown: str
    corrected: Corrected
    room: int
    _taken: set[str] = field(default_factory=set)
    _in_tail: set[str] = field(init=False)

    def __post_init__(self) -> None:
        self._in_tail = {self.transcript.messages[position].digest for position in self.tail}

    def filled(self, offers: Iterable[Offer], limit: int) -> list[Result]:
        """Takes each offer that still fits, using at most `limit` of the room."""
        results, floor = [], max(self.room - limit, 0)
        for offer in offers:
            if self.room - floor < SMALLEST_ROOM:
                break
            if offer.tokens + LABEL_TOKENS <= self.room - floor and (result := self._take(offer, self.room - floor)):
                results.append(result)
        return results

    def _take(self, offer: Offer, room: int) -> Result:
        passage, score, tokens = offer
        text = passage.of(self.transcript)
        if text in self._taken or self.transcript.messages[passage.position].digest in self._in_tail:
            return []
        parts = list(self._unseen(passage, text)) if self.shown else [passage]
        if not tokens or parts != [passage]:
            tokens = sum(map(self._count, parts))
        corrections = sorted({new for part in parts for new in corrections_of(part, self.corrected)})
        tokens += LABEL_TOKENS + sum(self._count(new) + MARK_TOKENS + LABEL_TOKENS for new in corrections)
        if not parts or tokens > room:
            return []
        self.room -= tokens
        self._taken.add(text)
        folded = (
            new for new in corrections if new.position < self.tail.start and new.position != self.transcript.question
        )
        parts += [new for new in folded if new.of(self.transcript) not in self.shown]
        return [self._hit(part, score) for part in parts]

    def _unseen(self, passage: Passage, text: str) -> Iterator[Passage]:
        """The passage, less the sentences that the head holds."""
        suspect = any(map(self.shown.__contains__, _RUN.findall(text)))
        repeats = [span for span in sentences(text) if self._is_shown(span.of(text))] if suspect else []
        if not repeats:
            yield passage
            return
        start = 0
        for repeat in (*repeats, Span(len(text), len(text))):
            between = text[start : repeat.start]
            if kept := between.strip():
                first = passage.start + start + between.index(kept)
                yield Passage(passage.position, first, first + len(kept))
            start = repeat.stop

    def _is_shown(self, sentence: str) -> bool:
        return width(sentence) >= SHORTEST_REPEAT and sentence in self.shown

    def _count(self, passage: Passage) -> int:
        return self.transcript.tokenizer.count(passage.of(self.transcript))

    def _hit(self, passage: Passage, score: float) -> Hit:
        role, turn = self.transcript.messages[passage.position].role, self.transcript.turns[passage.position]
        return Hit(*passage, score, role, turn)
