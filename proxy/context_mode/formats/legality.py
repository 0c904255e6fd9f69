"""Where a cut would break a provider's rules. Each rule names the places that it forbids, from `start` on.

A step's reasoning, words and calls are one entry, so no rule is needed to keep those together.
"""

from collections.abc import Callable, Iterator, Sequence

from context_mode.formats.entries import entry_of
from context_mode.formats.entry import Entry
from context_mode.formats.message import Json
from context_mode.text.pauses import pausing

Rule = Callable[[Sequence[Entry]], Iterator[int]]


def forbidden_places(raw: Sequence[Json], start: int) -> set[int]:
    entries = [entry_of(entry) for entry in raw[start:]]
    return {start + place for rule in pausing(RULES) for place in rule(entries)}


def _between_call_and_result(entries: Sequence[Entry]) -> Iterator[int]:
    """A result may come some steps after its call: a provider's own tool, a program, an approval."""
    made: dict[str, int] = {}
    for at, entry in enumerate(entries):
        made |= dict.fromkeys(entry.call_ids, at)
        for call in entry.answered_ids:
            yield from range(made.get(call, at) + 1, at + 1)


def _after_a_running_call(entries: Sequence[Entry]) -> Iterator[int]:
    """Its last result is still to come."""
    running: dict[str, int] = {}
    for at, entry in enumerate(entries):
        for call in entry.answered_ids:
            if entry.leaves_call_open:
                running.setdefault(call, at)
            else:
                running.pop(call, None)
    yield from range(min(running.values(), default=len(entries)), len(entries))


RULES: tuple[Rule, ...] = (_between_call_and_result, _after_a_running_call)
