"""Finds where one run of messages overlaps another. It is how a client that trims its history is followed."""

from collections.abc import Sequence
from typing import NamedTuple

from context_mode.formats.message import Message, digest_of

# Some clients always send a greeting, or the first exchange, and then skip to the end.
LONGEST_KEPT_OPENING = 2
# Fewer shared messages than this may be chance, unless they are the end of the history.
SURE_OVERLAP = 2
MARK_LENGTH = 12


class Overlap(NamedTuple):
    """Says that `length` messages of a history, from `start` on, are those of a request from `skipped` on."""

    length: int
    start: int
    skipped: int = 0

    @property
    def stop(self) -> int:
        return self.start + self.length


def mark_of(message: Message) -> str:
    """Returns a digest of what a message says. Clients trim the white space of a reply, and rename its calls."""
    said = (message.role, " ".join(message.text.split()), *(call.name for call in message.calls), *message.attachments)
    return digest_of(*said)[:MARK_LENGTH]


def longest_overlap(history: Sequence[str], run: Sequence[str], reach: int = 0) -> Overlap | None:
    """Finds the longest beginning of `run` in `history` that ends at `reach` or later. Of equals, it takes the last."""
    first = max(0, reach - len(run))
    lengths = _common_starts([*run, None, *history[first:]])[len(run) + 1 :]
    found = (Overlap(length, start) for start, length in enumerate(lengths, first) if length)
    return max((each for each in found if each.stop >= reach), default=None)


def place_in_history(history: Sequence[str], sent: Sequence[str], last_question: int) -> Overlap | None:
    """Finds where a request that holds only part of a history lies in it. It may edit any message that it reaches."""
    opening = _common_starts([*sent, None, *history[: len(sent)]])[len(sent) + 1]
    if opening > LONGEST_KEPT_OPENING or opening == len(sent):
        return Overlap(opening, 0)
    if recent := longest_overlap(history, sent, last_question):
        return recent
    after_opening = opening and longest_overlap(history, sent[opening:], last_question)
    if after_opening and after_opening.length >= SURE_OVERLAP:
        return after_opening._replace(skipped=opening)
    earlier = longest_overlap(history, sent)
    return earlier if earlier and (earlier.length >= SURE_OVERLAP or earlier.start == 0) else None


def _common_starts(items: Sequence[str | None]) -> list[int]:
    """Returns, for each position, how many items from there are also the first items. This is the Z algorithm."""
    lengths, left, right = [0] * len(items), 0, 0
    for at in range(1, len(items)):
        length = min(right - at, lengths[at - left]) if at < right else 0
        while at + length < len(items) and items[length] == items[at + length]:
            length += 1
        lengths[at] = length
        if at + length > right:
            left, right = at, at + length
    return lengths
