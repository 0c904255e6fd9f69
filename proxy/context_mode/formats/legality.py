"""Finds the places where a cut would part a call from its result. A step is one entry, so no cut can split it."""

from collections.abc import Sequence

from context_mode.formats.entries import entry_of
from context_mode.formats.message import Json
from context_mode.text.pauses import pausing


def forbidden_places(raw: Sequence[Json], start: int) -> set[int]:
    """Returns the places from `start` on where no cut may fall.

    A result may come some steps after its call, as for a provider's own tool, a program or an approval.
    """
    forbidden: set[int] = set()
    made: dict[str, int] = {}
    running: dict[str, int] = {}
    for at, entry in enumerate(map(entry_of, pausing(raw[start:])), start):
        made |= dict.fromkeys(entry.call_ids, at)
        for call in entry.answered_ids:
            forbidden.update(range(made.get(call, at) + 1, at + 1))
            if entry.leaves_call_open:
                running.setdefault(call, at)
            else:
                running.pop(call, None)
    # The last result of a running call is still to come.
    return forbidden.union(range(min(running.values(), default=len(raw)), len(raw)))
