"""Places cache markers, so that each request reads what an earlier one wrote.

The newest caches write only the prefix that ends at a marker, and find an earlier write only within 20 blocks of one.
What is written past a block that will be gone on the next turn is of no use, so one marker always stands before it.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from context_mode.formats.content import parts_in, with_marker, without_marker
from context_mode.formats.entries import entry_of
from context_mode.formats.events import as_object, as_objects
from context_mode.formats.format import Additions, Dialect, Format
from context_mode.formats.message import SYSTEM_ROLES, Json

MOST_MARKERS = 4
_KEY = "cache_control"
_OPTIONS = "prompt_cache_options"
_LIFETIMES = {"1h": 3600, "12h": 43200, "24h": 86400}

# Other OpenAI-compatible gateways may refuse a marker that their client did not send.
_RELAYS_OF_MARKERS = ("openrouter", "litellm_proxy")

_Path = tuple[str | int, ...]


class _Marker(NamedTuple):
    path: _Path
    """From the body to the object that holds the marker."""
    value: object


class _Stops(NamedTuple):
    """Lists the prefixes that are worth writing, each as a count of entries."""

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


def are_passed_on(dialect: Dialect) -> bool:
    """Tells whether Anthropic's markers reach it from a body in one of OpenAI's formats."""
    return not dialect.relayed or dialect.provider in _RELAYS_OF_MARKERS


def anthropic(format: Format, dialect: Dialect, rewritten: bool, stable: int, may_add: bool) -> Additions:
    def marked(body: Json) -> Json:
        is_needed = rewritten if _all_markers(format, body) else dialect.marks_cache and may_add
        return _with_markers(format, body, stable) if is_needed else body

    return {_KEY: marked} | ({"ttl": partial(with_long_markers, format)} if dialect.keeps_cache_long else {})


def openai(format: Format, dialect: Dialect, rewritten: bool, stable: int) -> Additions:
    additions: Additions = {}
    if dialect.markers == "openai" and dialect.relayed and dialect.marks_cache:
        if rewritten:
            additions["prompt_cache_breakpoint"] = lambda body: _with_breakpoints(format, body, stable)
        if dialect.keeps_cache_long:
            additions["ttl"] = lambda body: body | {_OPTIONS: as_object(body.get(_OPTIONS)) | {"ttl": "12h"}}
    return additions


def with_long_markers(format: Format, body: Json) -> Json:
    flat = given = _flat(format, body)
    for path, value in _markers(given):
        flat = _changed(flat, path, partial(_with_marker, as_object(value) | {"ttl": "1h"}))
    body = body | {_KEY: as_object(body[_KEY]) | {"ttl": "1h"}} if body.get(_KEY) else body
    return body if flat is given else _unflattened(format, body, flat)


def _with_breakpoints(format: Format, body: Json, stable: int) -> Json:
    """Places OpenAI's. It marks the end of the prompt by itself, and writes the three newest breakpoints too."""
    if as_object(body.get(_OPTIONS)).get("mode") == "explicit":
        return body
    entries = format.entries(body)
    stops = _Stops.of(entries, stable)
    for stop in {stops.turn, stops.system, stops.written}:
        for at in reversed(range(stop)):
            if format.takes_breakpoint(entries[at]) and (marked := entry_of(entries[at]).with_breakpoint()):
                entries[at] = marked
                break
    return format.with_entries(body, entries)


def named_lifetimes(format: Format, body: Json) -> list[str]:
    """Returns the cache lifetimes that the body names. A marker without a `ttl` names none."""
    holders = [*_all_markers(format, body), body.get(_OPTIONS), {"ttl": body.get("prompt_cache_retention")}]
    return [str(name) for holder in holders if (name := as_object(holder).get("ttl"))]


def asked_lifetime(format: Format, body: Json) -> float | None:
    """Returns the lifetime in seconds, where the body asks for the end of its prompt to be kept longer than usual."""
    asked = [as_object(holder).get("ttl") for holder in (*_all_markers(format, body)[-1:], body.get(_OPTIONS))]
    names = map(str, [*asked, body.get("prompt_cache_retention")])
    return max((_LIFETIMES[name] for name in names if name in _LIFETIMES), default=None)


def marker_stops(format: Format, body: Json) -> dict[int, bool]:
    """Returns after how many entries Anthropic writes its cache, and whether each write is kept for an hour."""
    flat = _flat(format, body)
    stops = [(0 if path[0] == "tools" else int(path[1]) + 1, value) for path, value in _markers(flat)]
    stops += [(len(flat["messages"]), body[_KEY])] if body.get(_KEY) else []
    return {stop: as_object(value).get("ttl") == "1h" for stop, value in stops}


def breakpoint_stops(format: Format, body: Json) -> dict[int, bool]:
    """Returns after how many entries OpenAI writes its cache, and whether each write is kept for twelve hours."""
    entries, options = format.entries(body), as_object(body.get(_OPTIONS))
    stops = [at + 1 for at, entry in enumerate(entries) if entry_of(entry).with_breakpoint() is entry]
    stops += [] if options.get("mode") == "explicit" else [len(entries)]
    return dict.fromkeys(stops, options.get("ttl") == "12h")


def _with_markers(format: Format, body: Json, stable: int) -> Json:
    """Places Anthropic's. The client's stay while there is room, and ours take the lifetime of the next one."""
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
            flat = _changed(flat, marker.path, without_marker)
    for marker in chosen:
        if marker not in theirs:
            flat = _changed(flat, marker.path[:2], partial(_ending_in, marker.value))
    return body if flat is given else _unflattened(format, body, flat)


def _unflattened(format: Format, body: Json, flat: Json) -> Json:
    return format.with_entries(body | ({"tools": flat["tools"]} if body.get("tools") else {}), flat["messages"])


def _all_markers(format: Format, body: Json) -> list[object]:
    return [*(marker.value for marker in _markers(_flat(format, body))), *filter(None, [body.get(_KEY)])]


def _flat(format: Format, body: Json) -> Json:
    """Returns the prompt in its order, whatever field of the body holds the system text."""
    return {"tools": body.get("tools"), "messages": format.entries(body)}


def _markers(flat: Json) -> Iterator[_Marker]:
    """Yields the markers in the order of the prompt."""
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
    """Tells whether a marker can end the entry.

    Anthropic takes none on an empty or a thinking block. A message with calls is followed by a better place.
    """
    parts = as_objects(parts_in(entry.get("content")))
    if not parts or entry.get("tool_calls") or entry.get("clear_at"):
        return False
    if parts[-1].get("type") == "text":
        return bool(parts[-1]["text"].strip())
    return entry["role"] in ("user", "tool")


def _changed(holder: Json, path: _Path, change: Callable[[Json], Json]) -> Json:
    """Returns a copy in which the object at `path` is changed."""
    if not path:
        return change(holder)
    key, child = str(path[0]), holder[str(path[0])]
    if isinstance(child, dict):
        return holder | {key: _changed(child, path[1:], change)}
    at = int(path[1])
    return holder | {key: [*child[:at], _changed(child[at], path[2:], change), *child[at + 1 :]]}


def _with_marker(marker: object, holder: Json) -> Json:
    return holder | {_KEY: marker}


def _ending_in(marker: object, entry: Json) -> Json:
    if entry["role"] == "tool":
        return _with_marker(marker, entry)
    return entry | {"content": with_marker(entry["content"], {_KEY: marker}, "text")}
