"""Fills a budget with passages. A passage comes with what the user later said on its subject, or not at all."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from context_mode.context.pins.pin import Pin
from context_mode.context.recall.index import Passage, RecallIndex
from context_mode.context.recall.layout import LABEL_TOKENS
from context_mode.context.speakers.markup import spoken_spans
from context_mode.context.transcript import Transcript
from context_mode.text.search.query import Query
from context_mode.text.sentences import Span, sentences
from context_mode.text.words import stem, terms, width

# Anything shorter, such as "Yes.", may be in the prompt by chance, and means something else each time.
SHORTEST_REPEAT = 12


@dataclass(frozen=True)
class Prompt:
    """What the rest of the prompt means for recall."""

    shown: str = ""
    """The head, and what was brought for earlier questions."""
    spare: Sequence[Pin] = ()
    """The quotations that the head had no room for."""
    removed: Collection[str] = ()
    """Sentences that the operator took out, or that lost a conflict."""
    has_operator_pins: bool = False
    whole: Collection[int] = ()
    """The positions of the folded messages that the model gets whole."""
    older: Mapping[int, int] = field(default_factory=dict)
    """For each message that holds an older version of some material, the position of the newest."""


@dataclass
class Packing:
    index: RecallIndex
    transcript: Transcript
    prompt: Prompt
    query: Query
    tail: range
    _taken: dict[int, list[Passage]] = field(default_factory=dict)
    _texts: set[tuple[str, str]] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._in_tail = {self.transcript.messages[position].digest for position in self.tail}
        # A speaker's name is in every label and greeting, so it does not say which statement is asked about.
        self._asked = set(map(stem, self.query.words)).difference(terms(" ".join(self.index.speakers)))

    def quoting(self, passage: Passage, room: int) -> list[Passage] | None:
        """What would have to be added to quote this passage; None if that costs more than `room`."""
        if (self.transcript.messages[passage.position].name, passage.of(self.transcript)) in self._texts:
            return []
        # What the newest version also says is quoted from there.
        newest = self.prompt.older.get(passage.position)
        if newest is not None and passage.of(self.transcript) in self.transcript.messages[newest].text:
            return []
        parts = [] if self._is_shown(passage) else list(self._permitted(passage))
        # Looking for what followed it is the slow part.
        if self.cost(parts) > room:
            return None
        # This block comes last, so what followed a quoted passage is repeated here even if the head has it.
        later = [each for each in self._later(passage) if parts or not self._is_shown(each)]
        parts += [part for each in later for part in self._permitted(each)]
        parts = [part for part in dict.fromkeys(parts) if not self._is_taken(part)]
        return parts if self.cost(parts) <= room else None

    def whole(self, position: int) -> list[Passage]:
        """Returns all that a message says, less what was removed."""
        message = self.transcript.messages[position]
        spans = [*spoken_spans(message), Span(len(message.text), len(message.full_text))]
        return [part for span in spans for part in self._permitted(Passage(position, *span))]

    def cost(self, parts: Sequence[Passage]) -> int:
        count = self.transcript.tokenizer.count
        return sum(count(part.of(self.transcript)) + LABEL_TOKENS for part in parts if not self._is_taken(part))

    def keep(self, parts: Sequence[Passage]) -> None:
        for part in parts:
            self._taken.setdefault(part.position, []).append(part)
            if width(text := part.of(self.transcript)) >= SHORTEST_REPEAT:
                self._texts.add((self.transcript.messages[part.position].name, text))

    def _is_taken(self, part: Passage) -> bool:
        return any(each.start <= part.start and part.stop <= each.stop for each in self._taken.get(part.position, ()))

    def _is_shown(self, passage: Passage) -> bool:
        """All of it is. If only some is, it is quoted whole, since the rest may make no sense alone."""
        messages, text = self.transcript.messages, passage.of(self.transcript)
        if passage.position in self.prompt.whole or messages[passage.position].digest in self._in_tail:
            return True
        shown = self.prompt.shown
        if width(text) < SHORTEST_REPEAT or text[-SHORTEST_REPEAT // 3 :] not in shown:
            return False
        return all(span.of(text) in shown for span in sentences(text))

    def _permitted(self, passage: Passage) -> Iterator[Passage]:
        """The passage, less what was removed."""
        position, start, stop = passage
        text = self.transcript.messages[position].full_text
        holes = sorted(hole for removed in self.prompt.removed for hole in _places(removed, text, start, stop))
        for hole in (*holes, Span(stop, stop)):
            if start < hole.start and (kept := text[start : hole.start].strip()):
                first = text.index(kept, start)
                yield Passage(position, first, first + len(kept))
            start = max(start, hole.stop)

    def _later(self, passage: Passage) -> list[Passage]:
        """The folded statements that replaced any of its sentences, or may have."""
        sequels = self.index.sequels(passage, self.transcript)
        # In a longer passage, only the statements that the question touches could mislead.
        found = {each for stems, later in sequels if len(sequels) == 1 or stems & self._asked for each in later}
        return sorted(each for each in found if each.position < self.index.stop)


def _places(sentence: str, text: str, start: int, stop: int) -> Iterator[Span]:
    """Where the sentence overlaps `text[start:stop]`."""
    at = max(0, start - len(sentence) + 1) - 1
    while sentence and (at := text.find(sentence, at + 1, stop + len(sentence) - 1)) >= 0:
        yield Span(at, at + len(sentence))
