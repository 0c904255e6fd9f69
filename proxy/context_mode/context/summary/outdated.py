"""What no longer holds: statements that were corrected, and rules that were taken back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from context_mode.context.pins.standing import withdrawn_pins
from context_mode.context.recall.corrections import Passage, corrections_in
from context_mode.context.summary.notes import literals_of
from context_mode.context.text import terms
from context_mode.context.transcript import Transcript


class Change(NamedTuple):
    """The first statement of a value and the latest. The latest alone may not name its subject: "make it 12"."""

    position: int
    old: str
    new: str


@dataclass(frozen=True)
class Outdated:
    changes: Sequence[Change]
    withdrawn: Sequence[str]
    replaced: Sequence[tuple[str, str]]
    """Every corrected sentence, with the last word on it."""
    _sentences: Mapping[int, Sequence[str]]

    @classmethod
    def of(cls, transcript: Transcript, stop: int) -> "Outdated":
        sentences: dict[int, list[str]] = {}
        firsts: dict[Passage, Passage] = {}
        corrections = corrections_in(transcript, stop)
        for old, new in corrections:
            firsts.setdefault(new, old)
            for passage in old, new:
                sentences.setdefault(passage.position, []).append(_bare(passage.of(transcript)))
        withdrawn = []
        for pin in withdrawn_pins(transcript, stop):
            withdrawn.append(pin.text)
            sentences.setdefault(pin.position, []).append(_bare(pin.text))
        changes = [Change(new.position, old.of(transcript), new.of(transcript)) for new, old in firsts.items()]
        return cls(
            changes, withdrawn, [(old.of(transcript), new.of(transcript)) for old, new in corrections], sentences
        )

    def covers(self, position: int, quote: str) -> bool:
        """Whether a quote from that message is out of date, or is already part of a change."""
        if position not in self._sentences:
            return False
        quote = _bare(quote.partition("…")[0])
        return any(quote in sentence or sentence in quote for sentence in self._sentences[position])

    def is_repeated_in(self, line: str) -> bool:
        """Whether a model's line gives an old value without the new one, or a rule that was taken back."""
        literals, words = literals_of(line), set(terms(line))
        for old, new in self.replaced:
            was, now = literals_of(old), literals_of(new)
            subject = {word for word in terms(old) if word.isalpha() and (len(word) > 3 or not word.isascii())}
            if literals & (was - now) and not literals & (now - was) and words & subject:
                return True
        return any(len(words.intersection(terms(rule))) >= 0.75 * len(words) for rule in self.withdrawn)


def _bare(text: str) -> str:
    return "".join(filter(str.isalnum, text))
