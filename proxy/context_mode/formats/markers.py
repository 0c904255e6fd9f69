"""Places cache markers, so that each request reads what an earlier one wrote.

The newest caches write only the prefix that ends at a marker, and find an earlier write only within 20 blocks of one.
What is written past a block that will be gone on the next turn is of no use, so one marker always stands before it.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from context_mode.formats.content import parts_in, with_marker
from context_mode.formats.entries import entry_of
from context_mode.formats.events import as_object, nested, without
from context_mode.formats.format import Additions, Dialect, Format
from context_mode.formats.message import SYSTEM_ROLES, Json

MOST_MARKERS = 4
_KEY = "cache_control"
_OPTIONS = "prompt_cache_options"
_LIFETIMES = {"1h": 3600, "12h": 43200, "24h": 86400}
_NESTED = ("content", "tool_calls", "function")

_Place = tuple[int, int]
"""The count of entries up to a marker, which is 0 for one on a tool, and its number within that entry."""


class _Stops(NamedTuple):
    """Lists the prefixes that are worth writing, each as a count of entries."""

    turn: int
    """All before the newest user message, or before the block that the next turn will not repeat."""
    system: int
    written: int
    """Where the last request wrote, which may be more than 20 blocks back."""
    end_is_read: bool
    """The next request is likely to begin with the whole of this one."""


def _stops(entries: Sequence[Json], stable: int) -> _Stops:
    roles = [entry_of(entry).role for entry in entries]

    def last(role: str, stop: int) -> int:
        return next((at for at in reversed(range(stop)) if roles[at] == role), 0)

    turn = min(stable, last("user", len(roles)))
    in_loop = any(role not in SYSTEM_ROLES for role in roles[turn + 1 :])
    system = next((at for at, role in enumerate(roles) if role not in SYSTEM_ROLES), len(roles))
    written = last("assistant", len(roles)) if in_loop else last("user", turn)
    return _Stops(turn, system, written, in_loop or stable >= len(roles))


def are_passed_on(dialect: Dialect) -> bool:
    """Tells whether Anthropic's markers reach it from a body in one of OpenAI's formats. A gateway may refuse them."""
    return not dialect.relayed or dialect.provider in ("openrouter", "litellm_proxy")


def anthropic(format: Format, dialect: Dialect, rewritten: bool, stable: int, may_add: bool) -> Additions:
    """Returns the additions that place Anthropic's markers, and that make them last for an hour."""

    def marked(body: Json) -> Json:
        is_needed = rewritten if _all_markers(format, body) else dialect.marks_cache and may_add
        return _with_markers(format, body, stable) if is_needed else body

    return {_KEY: marked} | ({"ttl": partial(_with_long_markers, format)} if dialect.keeps_cache_long else {})


def openai(format: Format, dialect: Dialect, rewritten: bool, stable: int) -> Additions:
    """Returns the additions that place OpenAI's breakpoints, and that make them last for twelve hours."""
    additions: Additions = {}
    if dialect.markers == "openai" and dialect.relayed and dialect.marks_cache:
        if rewritten:
            additions["prompt_cache_breakpoint"] = lambda body: _with_breakpoints(format, body, stable)
        if dialect.keeps_cache_long:
            additions["ttl"] = lambda body: body | {_OPTIONS: as_object(body.get(_OPTIONS)) | {"ttl": "12h"}}
    return additions


def named_lifetimes(format: Format, body: Json, markers: slice = slice(None)) -> list[str]:
    """Returns the cache lifetimes that the body names. A marker without a `ttl` names none."""
    names = [as_object(holder).get("ttl") for holder in (*_all_markers(format, body)[markers], body.get(_OPTIONS))]
    return [str(name) for name in (*names, body.get("prompt_cache_retention")) if name]


def asked_lifetime(format: Format, body: Json) -> float | None:
    """Returns the lifetime in seconds, where the body asks for the end of its prompt to be kept longer than usual."""
    return max(filter(None, map(_LIFETIMES.get, named_lifetimes(format, body, slice(-1, None)))), default=None)


def marker_stops(format: Format, body: Json) -> dict[int, bool]:
    """Returns after how many entries Anthropic writes its cache, and whether each write is kept for an hour."""
    prompt = _prompt(format, body)
    markers = _markers(prompt) | ({(len(prompt) - 1, -1): body[_KEY]} if body.get(_KEY) else {})
    return {stop: as_object(value).get("ttl") == "1h" for (stop, _), value in markers.items()}


def breakpoint_stops(format: Format, body: Json) -> dict[int, bool]:
    """Returns after how many entries OpenAI writes its cache, and whether each write is kept for twelve hours."""
    entries, options = format.entries(body), as_object(body.get(_OPTIONS))
    stops = [at + 1 for at, entry in enumerate(entries) if entry_of(entry).with_breakpoint() is entry]
    stops += [] if options.get("mode") == "explicit" else [len(entries)]
    return dict.fromkeys(stops, options.get("ttl") == "12h")


def _with_breakpoints(format: Format, body: Json, stable: int) -> Json:
    """Places OpenAI's breakpoints. It marks the end of the prompt by itself, and writes the three newest too."""
    if nested(body, _OPTIONS, "mode") == "explicit":
        return body
    stops = _stops(entries := format.entries(body), stable)
    for stop in {stops.turn, stops.system, stops.written}:
        for at in reversed(range(stop)):
            if marked := entry_of(entries[at]).with_breakpoint():
                entries[at] = marked
                break
    return format.with_entries(body, entries)


def _with_markers(format: Format, body: Json, stable: int) -> Json:
    """Places Anthropic's markers. The client's stay while there is room."""
    prompt, automatic = _prompt(format, body), body.get(_KEY)
    stops, theirs = _stops(prompt[1:], stable), _markers(prompt)
    fixed = [place for place in theirs if place[0] <= stops.system]

    def ending(stop: int) -> list[_Place]:
        at = next((at for at in range(stop, 0, -1) if _takes_marker(prompt[at])), None)
        return [place for place in theirs if place[0] == at][-1:] or ([(at, -1)] if at else [])

    newest = ending(len(prompt) - 1) if stops.end_is_read and not automatic else list(theirs)[len(fixed) :][-1:]
    wanted = [*ending(stops.turn), *newest, *(fixed[-1:] or ending(stops.system)), *ending(stops.written)]
    chosen = set(list(dict.fromkeys([*wanted, *reversed(theirs)]))[: MOST_MARKERS - bool(automatic)])
    _set_markers(prompt, {place: value if place in chosen else None for place, value in theirs.items()})
    usual = automatic or next(reversed(theirs.values()), {"type": "ephemeral"})
    for at, _ in chosen - theirs.keys():
        # A longer lifetime may not follow a shorter one, so ours is a copy of the next marker.
        marker = {_KEY: next((value for (stop, _), value in theirs.items() if stop > at), usual)}
        on_part = {"content": with_marker(prompt[at]["content"], marker, "text")}
        prompt[at] = prompt[at] | (marker if prompt[at]["role"] == "tool" else on_part)
    return body if chosen == theirs.keys() else _with_prompt(format, body, prompt)


def _with_long_markers(format: Format, body: Json) -> Json:
    markers = _markers(prompt := _prompt(format, body))
    _set_markers(prompt, {place: as_object(value) | {"ttl": "1h"} for place, value in markers.items()})
    body = body | {_KEY: as_object(body[_KEY]) | {"ttl": "1h"}} if body.get(_KEY) else body
    return _with_prompt(format, body, prompt) if markers else body


def _takes_marker(entry: Json) -> bool:
    """Tells whether a marker can end the entry. Anthropic takes none on an empty or a thinking block."""
    parts = parts_in(entry.get("content"))
    # A message with calls is followed by a better place.
    if not parts or entry.get("tool_calls") or entry.get("clear_at"):
        return False
    return bool(parts[-1]["text"].strip()) if parts[-1].get("type") == "text" else entry["role"] in ("user", "tool")


def _prompt(format: Format, body: Json) -> list[Json]:
    """Returns the prompt in its order: the tools, as if they were one entry, and then the entries."""
    return [{"content": body.get("tools")}, *format.entries(body)]


def _with_prompt(format: Format, body: Json, prompt: list[Json]) -> Json:
    return format.with_entries(body | ({"tools": prompt[0]["content"]} if body.get("tools") else {}), prompt[1:])


def _all_markers(format: Format, body: Json) -> list[object]:
    return [*_markers(_prompt(format, body)).values(), *filter(None, [body.get(_KEY)])]


def _markers(prompt: list[Json]) -> dict[_Place, object]:
    return {(at, number): value for at, entry in enumerate(prompt) for number, value in enumerate(_within(entry))}


def _within(holder: Json) -> Iterator[object]:
    for key in _NESTED:
        if (inner := holder.get(key)) and type(inner) is not str:
            for item in inner if type(inner) is list else [inner]:
                yield from _within(item) if type(item) is dict else ()
    if value := holder.get(_KEY):
        yield value


def _set_markers(prompt: list[Json], markers: Mapping[_Place, object]) -> None:
    """Gives every marker of the prompt a new value, in copies of the entries. None removes it."""
    values = iter(markers.values())

    def changed(holder: Any) -> Any:
        if type(holder) is list:
            return [changed(item) if type(item) is dict else item for item in holder]
        if type(holder) is not dict:
            return holder
        holder = holder | {key: changed(holder[key]) for key in _NESTED if key in holder}
        if not holder.get(_KEY):
            return holder
        return holder | {_KEY: value} if (value := next(values)) else without(holder, _KEY)

    for at in sorted({at for at, _ in markers}):
        prompt[at] = changed(prompt[at])
