"""Fills a budget with excerpts of numbered messages, for recall and for memory."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from context_mode.context.pins.pin import Pin
from context_mode.text.pauses import pause
from context_mode.text.tokens import Tokenizer

LABEL_TOKENS = 4
# Filling ends once this many offers in a row have not fitted.
MOST_MISSES = 12
# Anything shorter, such as "Yes.", may be in the prompt by chance, and means something else each time.
SHORTEST_REPEAT = 12


@dataclass(frozen=True)
class RestOfPrompt:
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


class Hit(NamedTuple):
    """An excerpt of the message at `position`. `start` and `stop` are character offsets."""

    position: int
    start: int
    stop: int
    score: float = 0
    signal: str = ""
    """What chose it, where the operator is told."""


class Packer:
    """Collects groups of excerpts, best first. A group, such as a statement and its correction, is never parted."""

    def __init__(self, text_at: Callable[[int], str], tokenizer: Tokenizer) -> None:
        self.groups: list[list[Hit]] = []
        self.by_text: dict[str, Hit] = {}
        self._text_at, self._tokenizer = text_at, tokenizer
        self._taken: dict[int, list[Hit]] = {}

    def text(self, hit: Hit) -> str:
        return self._text_at(hit.position)[hit.start : hit.stop]

    def fill(self, offers: Iterable[Hit], room: int, group_of: Callable[[Hit], Iterable[Hit]]) -> int:
        """Takes the group of each offer that still fits, and returns the tokens that they use."""
        free, misses = room, 0
        for offer in offers:
            pause()
            # Finding its group is the slow part.
            group = [offer] if self._cost(offer) > free else group_of(offer)
            new = [hit for hit in dict.fromkeys(group) if not self._has(hit)]
            misses = misses + 1 if (cost := sum(map(self._cost, new))) > free else 0
            if misses > MOST_MISSES:
                break
            if new and not misses:
                self.take(new)
                free -= cost
        return room - free

    def take(self, group: list[Hit]) -> None:
        self.groups.append(group)
        for hit in group:
            self._taken.setdefault(hit.position, []).append(hit)
            self.by_text[self.text(hit)] = hit

    def block(self, groups: list[list[Hit]], write: Callable[[list[Hit]], str], budget: int) -> tuple[list[Hit], str]:
        """Returns the first groups' excerpts in order, and what `write` makes of them, within `budget`."""
        while groups:
            text = write(hits := self._merged(chain(*groups)))
            if (tokens := self._tokenizer.count(text)) <= budget:
                return hits, text
            # Filling goes by an estimate, which dates, names and escapes can pass.
            groups = groups[: len(groups) * budget // tokens]
        return [], ""

    def _has(self, hit: Hit) -> bool:
        return any(each.start <= hit.start and hit.stop <= each.stop for each in self._taken.get(hit.position, ()))

    def _cost(self, hit: Hit) -> int:
        return self._tokenizer.count(self.text(hit)) + LABEL_TOKENS

    def _merged(self, hits: Iterable[Hit]) -> list[Hit]:
        """Joins the excerpts that only space parts."""
        joined: list[Hit] = []
        for hit in sorted(hits):
            last = joined[-1] if joined and joined[-1].position == hit.position else None
            if last and not self._text_at(hit.position)[last.stop : hit.start].strip():
                best = max(last, hit, key=lambda each: (bool(each.signal), each.score))
                joined[-1] = best._replace(start=last.start, stop=max(last.stop, hit.stop))
            else:
                joined.append(hit)
        return joined
