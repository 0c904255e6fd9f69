"""Reads entries of any shape. An entry tells its own shape, so a stored one needs nothing beside it."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Protocol

from context_mode.formats.content import MARKER_KEYS
from context_mode.formats.entry import SHAPES, Entry
from context_mode.formats.events import without
from context_mode.formats.message import SYSTEM_ROLES, Json, Message, digest_of, valid_text
from context_mode.text.pauses import pausing


class KnownMessages(Protocol):
    def get(self, key: Hashable, /) -> Message | None: ...

    def __setitem__(self, key: Hashable, message: Message, /) -> None: ...


def entry_of(raw: Json) -> Entry:
    for key in SHAPES:
        if key in raw:
            return SHAPES[key](raw)
    return Entry(raw)


def read_message(raw: Json, known: KnownMessages | None = None) -> Message:
    """Reads an entry. A message found in `known` is reused, with all that was derived from it."""
    if len(raw) == 2 and type(text := raw.get("content")) is str:
        message = Message(raw["role"], valid_text(text), (), digest_of(raw["role"], text))
    else:
        message = entry_of(raw).read()
    if known is None:
        return message
    if earlier := known.get(key := message.key):
        return earlier
    known[key] = message
    return message


def lasting_parts(folded: Iterable[Json]) -> list[Json]:
    """Returns what must still be sent of folded entries: tool definitions, settings and a provider's compaction."""
    kept: list[Json] = []
    for raw in folded:
        part = entry_of(raw).lasting_part()
        # Settings are sent apart from the rest, so it is the last one of its own side that a part will follow.
        alike = (at for at in reversed(range(len(kept))) if is_setting(kept[at]) == is_setting(part))
        if (at := next(alike, None)) is not None and (merged := entry_of(kept[at]).merged_with(part)):
            kept[at] = merged
        else:
            kept.append(part)
    return kept


def is_setting(raw: Json) -> bool:
    return entry_of(raw).role in SYSTEM_ROLES


def without_markers(raw: Json) -> Json:
    """Returns an entry without the client's cache markers, which were meant for the one request that had them."""
    plain = without(raw, *MARKER_KEYS)
    for key in ("content", "tool_calls", "output", *SHAPES):
        if isinstance(parts := plain.get(key), list):
            plain[key] = [without_markers(part) if isinstance(part, dict) else part for part in parts]
    return plain


def forbidden_places(raw: Sequence[Json], start: int) -> set[int]:
    """Returns the places from `start` on where a cut would part a call from its result.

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
