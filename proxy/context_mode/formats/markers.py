"""Places cache markers, so that each request reads what an earlier one wrote.

The newest caches write only the prefix that ends at a marker, and find an earlier write only within 20 blocks of one.
What is written past a block that will be gone on the next turn is of no use, so one marker always stands before it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from context_mode.formats.content import parts_in, with_marker
from context_mode.formats.entries import entry_of
from context_mode.formats.events import as_object, as_objects
from context_mode.formats.format import Format
from context_mode.formats.message import SYSTEM_ROLES, Json

MOST_MARKERS = 4
_KEY = "cache_control"
_LIFETIMES = {"1h": 3600, "12h": 86400, "24h": 86400}

_Path = tuple[str | int, ...]


class _Marker(NamedTuple):
    path: _Path
    """From the body to the object that holds the marker."""
    value: object


class _Stops(NamedTuple):
    """The prefixes that are worth writing, each as a count of entries."""

    turn: int
    """All before the newest user message, or before the block that the next turn will not repeat."""
    system: int
    written: int
    """Where the last request wrote, which may be more than 20 blocks back."""
    end_is_read: bool
    """The next request is likely to begin with the whole of this one."""

    @classmethod
    def of(cls, entries: Sequence[Json], stable: int) -> "_Stops":
        roles = [entry_of(entry).role for entry in entries]

        def last(role: str, stop: int) -> int:
            return next((at for at in reversed(range(stop)) if roles[at] == role), 0)

        turn = min(stable, last("user", len(roles)))
        in_loop = any(role not in SYSTEM_ROLES for role in roles[turn + 1 :])
        system = next((at for at, role in enumerate(roles) if role not in SYSTEM_ROLES), len(roles))
        written = last("assistant", len(roles)) if in_loop else last("user", turn)
        return cls(turn, system, written, in_loop or stable >= len(roles))


def with_breakpoints(format: Format, body: Json, stable: int) -> Json:
    """OpenAI's. It marks the end of the prompt by itself, and writes the three newest breakpoints beside that."""
    if as_object(body.get("prompt_cache_options")).get("mode") == "explicit":
        return body
    entries = format.entries(body)
    stops = _Stops.of(entries, stable)
    for stop in {stops.turn, stops.system, stops.written}:
        places = (at for at in reversed(range(stop)) if format.takes_breakpoint(entries[at]))
        for at in places:
            if marked := entry_of(entries[at]).with_breakpoint():
                entries[at] = marked
                break
    return format.with_entries(body, entries)


def has_markers(format: Format, body: Json) -> bool:
    return bool(body.get(_KEY)) or any(_markers(_flat(format, body)))


def asked_lifetime(format: Format, body: Json) -> float | None:
    """In seconds, where the body asks its provider to keep the cache for longer than usual."""
    markers = [*(marker.value for marker in _markers(_flat(format, body))), *filter(None, [body.get(_KEY)])]
    asked = [as_object(holder).get("ttl") for holder in (*markers[-1:], body.get("prompt_cache_options"))]
    names = map(str, [*asked, body.get("prompt_cache_retention")])
    return max((_LIFETIMES[name] for name in names if name in _LIFETIMES), default=None)


def marker_stops(format: Format, body: Json) -> dict[int, bool]:
    """After how many entries Anthropic writes its cache, and for each whether it is kept for an hour."""
    flat = _flat(format, body)
    stops = [(0 if path[0] == "tools" else int(path[1]) + 1, value) for path, value in _markers(flat)]
    stops += [(len(flat["messages"]), body[_KEY])] if body.get(_KEY) else []
    return {stop: as_object(value).get("ttl") == "1h" for stop, value in stops}


def breakpoint_stops(format: Format, body: Json) -> dict[int, bool]:
    """The same for OpenAI, whose longer lifetime is set for the whole request."""
    entries, options = format.entries(body), as_object(body.get("prompt_cache_options"))
    stops = [at + 1 for at, entry in enumerate(entries) if entry_of(entry).with_breakpoint() is entry]
    stops += [] if options.get("mode") == "explicit" else [len(entries)]
    return dict.fromkeys(stops, options.get("ttl") == "12h")


def with_markers(format: Format, body: Json, stable: int) -> Json:
    """Anthropic's. The client's stay as far as there is room, and ours take the lifetime of the one that follows."""
    flat = given = _flat(format, body)
    entries, automatic = flat["messages"], body.get(_KEY)
    stops = _Stops.of(entries, stable)
    theirs = list(_markers(flat))
    fixed = [marker for marker in theirs if marker.path[0] == "tools" or int(marker.path[1]) < stops.system]
    moving = theirs[len(fixed) :]

    def ending(stop: int) -> list[_Marker]:
        at = next((at for at in reversed(range(stop)) if _takes_marker(entries[at])), None)
        if at is None:
            return []
        if own := [marker for marker in theirs if marker.path[:2] == ("messages", at)]:
            return own[-1:]
        # A longer lifetime may not follow a shorter one.
        later = (marker.value for marker in theirs if marker.path[0] == "messages" and int(marker.path[1]) > at)
        default = automatic or (theirs[-1].value if theirs else {"type": "ephemeral"})
        return [_Marker(("messages", at), next(later, default))]

    newest = ending(len(entries)) if stops.end_is_read and not automatic else moving[-1:]
    wanted = [*ending(stops.turn), *newest, *(fixed[-1:] or ending(stops.system)), *ending(stops.written)]
    chosen = list({marker.path: marker for marker in (*wanted, *reversed(theirs))}.values())
    chosen = chosen[: MOST_MARKERS - bool(automatic)]
    for marker in theirs:
        if marker not in chosen:
            flat = _changed(flat, marker.path, None)
    for marker in chosen:
        if marker not in theirs:
            flat = _changed(flat, marker.path[:2], marker.value)
    if flat is given:
        return body
    return format.with_entries(body | ({"tools": flat["tools"]} if body.get("tools") else {}), flat["messages"])


def _flat(format: Format, body: Json) -> Json:
    """The prompt in its order, whatever field of the body holds the system text."""
    return {"tools": body.get("tools"), "messages": format.entries(body)}


def _markers(flat: Json) -> Iterator[_Marker]:
    """In the order of the prompt."""
    for at, tool in enumerate(flat["tools"] or ()):
        if value := as_object(as_object(tool).get("function")).get(_KEY):
            yield _Marker(("tools", at, "function"), value)
        if value := as_object(tool).get(_KEY):
            yield _Marker(("tools", at), value)
    for at, entry in enumerate(flat["messages"]):
        yield from _markers_within(entry, ("messages", at))


def _markers_within(holder: Json, path: _Path) -> Iterator[_Marker]:
    for field in ("content", "tool_calls"):
        if type(items := holder.get(field)) is list:
            for index, item in enumerate(items):
                if type(item) is dict:
                    yield from _markers_within(item, (*path, field, index))
    if value := holder.get(_KEY):
        yield _Marker(path, value)


def _takes_marker(entry: Json) -> bool:
    """Anthropic takes none on an empty or a thinking block. A message with calls is followed by a better place."""
    parts = as_objects(parts_in(entry.get("content")))
    if not parts or entry.get("tool_calls") or entry.get("clear_at"):
        return False
    if parts[-1].get("type") == "text":
        return bool(parts[-1]["text"].strip())
    return entry["role"] in ("user", "tool")


def _changed(holder: Json, path: _Path, marker: object) -> Json:
    """A copy with `marker` at the end of the message at `path`, or with none in the object there."""
    if not path:
        return _marked(holder, marker) if marker else {key: value for key, value in holder.items() if key != _KEY}
    key, child = str(path[0]), holder[str(path[0])]
    if isinstance(child, dict):
        return holder | {key: _changed(child, path[1:], marker)}
    at = int(path[1])
    return holder | {key: [*child[:at], _changed(child[at], path[2:], marker), *child[at + 1 :]]}


def _marked(entry: Json, marker: object) -> Json:
    if entry["role"] == "tool":
        return entry | {_KEY: marker}
    return entry | {"content": with_marker(entry["content"], {_KEY: marker}, "text")}
