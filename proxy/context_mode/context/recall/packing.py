"""Fills a budget with passages, best first. Nothing is taken twice, or if the prompt already has it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from context_mode.context.recall.corrections import Passage
from context_mode.context.recall.layout import LABEL_TOKENS, MARK_TOKENS, Corrected, Hit, corrections_of
from context_mode.context.text import Span, sentences, width
from context_mode.context.transcript import Transcript

# Anything shorter may be in the head by chance.
SHORTEST_REPEAT = 12


@dataclass
class Packing:
    transcript: Transcript
    tail: range
    shown: str
    corrected: Corrected
    room: int
    results: list[list[Hit]] = field(default_factory=list)
    """Each is a passage with the corrections that must go with it."""
    _taken: set[str] = field(default_factory=set)
    _in_tail: set[str] = field(init=False)

    def __post_init__(self) -> None:
        self._in_tail = {self.transcript.messages[position].digest for position in self.tail}

    def offer(self, passage: Passage, score: float, tokens: int | None = None) -> None:
        text = passage.of(self.transcript)
        if text in self._taken or self.transcript.messages[passage.position].digest in self._in_tail:
            return
        parts = list(self._unseen(passage, text))
        if tokens is None or parts != [passage]:
            tokens = sum(map(self._count, parts))
        corrections = sorted({new for part in parts for new in corrections_of(part, self.corrected)})
        tokens += LABEL_TOKENS + sum(self._count(new) + MARK_TOKENS + LABEL_TOKENS for new in corrections)
        if parts and tokens <= self.room:
            self.room -= tokens
            folded = [new for new in corrections if new.position < self.tail.start]
            parts += [new for new in folded if new.of(self.transcript) not in self.shown]
            self._taken.add(text)
            self.results.append([self._hit(part, score) for part in parts])

    def _unseen(self, passage: Passage, text: str) -> Iterator[Passage]:
        """The passage, less the sentences that the head holds."""
        repeats = [span for span in sentences(text) if self._is_shown(span.of(text))] if self.shown else []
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
