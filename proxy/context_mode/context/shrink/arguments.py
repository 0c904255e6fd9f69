"""Shrinks the arguments of a call. JSON stays valid JSON, and keeps its keys and short values as long as it can."""

import json
from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice
from typing import Any

from context_mode.context.shrink.output import leaves
from context_mode.context.shrink.segments import Segments
from context_mode.formats.message import valid_text
from context_mode.text.tokens import Tokenizer

# Shorter strings, such as ids and paths, are never cut.
LEAST_STRING_TOKENS = 40
ITEM_LIMITS = (None, 200, 60, 20, 8, 3, 1)
MAX_DEPTH = 20


def fair_share(sizes: Sequence[int], room: int) -> int:
    """The highest cap under which the sizes add up to no more than `room`."""
    for done, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - done) > room:
            return max(0, room // (len(sizes) - done))
        room -= size
    return max(sizes, default=0)


def shrink_arguments(arguments: str, tokenizer: Tokenizer, limit: int, source: str, question: str = "") -> str:
    """At most `limit` tokens, or `{}`. `source` names the message that holds the whole."""
    if tokenizer.count(arguments) <= limit:
        return arguments
    notice = f"[… rest of {source} left out; never copy this gap]"
    try:
        data = json.loads(arguments, parse_constant=str)
    except (ValueError, RecursionError):
        # A custom tool takes free text.
        return Segments(arguments, tokenizer, question).cut(limit, notice)
    size = cache(tokenizer.count)
    prepared = cache(lambda text: Segments(text, tokenizer, question))

    def cut(text: str, cap: int) -> str:
        return text if size(text) <= cap else prepared(text).cut(cap, notice)

    for items in ITEM_LIMITS:
        if text := _with_shorter_strings(_thinned(data, items, notice), limit, size, cut):
            return text
    bare = json.dumps({"note": notice}, ensure_ascii=False)
    return bare if size(bare) <= limit else "{}"


def _with_shorter_strings(data: Any, limit: int, size: Callable[[str], int], cut: Callable[[str, int], str]) -> str:
    """Empty if it does not fit even with every string at its shortest."""
    values = [value for _, value, _ in islice(leaves(data), limit + 1)]
    if len(values) > limit:
        return ""
    sizes = [size(value) for value in values if isinstance(value, str)]
    cap = fair_share(sizes, limit - size(_dump(data, lambda _: "")))
    while True:
        cap = max(cap, min(LEAST_STRING_TOKENS, limit // 2))
        text = _dump(data, lambda value, cap=cap: cut(value, cap))  # type: ignore[misc]
        if size(text) <= limit:
            return text
        if cap <= min(LEAST_STRING_TOKENS, limit // 2):
            return ""
        # Escapes make a string longer inside JSON.
        cap = cap * limit // size(text) - 1


def _thinned(data: Any, items: int | None, notice: str, depth: int = 0) -> Any:
    """With at most `items` entries in each array, which keeps its last, and in each object of many keys."""
    if not isinstance(data, dict | list):
        return str(data) if isinstance(data, float) and abs(data) == float("inf") else data
    if depth > MAX_DEPTH:
        return notice
    if isinstance(data, list):
        kept = data if items is None or len(data) <= items + 2 else [*data[:items], notice, data[-1]]
        return [_thinned(item, items, notice, depth + 1) for item in kept]
    if items is not None and len(data) > items + 4:
        data = dict(islice(data.items(), items + 3)) | {"…": notice}
    return {key: _thinned(item, items, notice, depth + 1) for key, item in data.items()}


def _dump(data: Any, change: Callable[[str], str]) -> str:
    def changed(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: changed(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(changed, value))
        return change(valid_text(value)) if isinstance(value, str) else value

    return valid_text(json.dumps(changed(data), ensure_ascii=False, separators=(",", ":")))
