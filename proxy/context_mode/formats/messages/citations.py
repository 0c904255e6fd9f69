"""Keeps citations true when documents are left out. A citation names its source by its place among all of its kind."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from context_mode.formats.content import identity
from context_mode.formats.events import as_object, as_objects
from context_mode.formats.message import Json

_INDEX_KEYS = {"document": "document_index", "search_result": "search_result_index"}

_NESTED = ("content_block", "delta")

Places = Mapping[tuple[str, int], int]
"""For the key and value of each index in one history, the value that it has in another."""


def places(source: Sequence[Json], target: Sequence[Json]) -> Places | None:
    """Matches the sources of two histories. Returns None if citations are off, or both hold the same ones."""
    old = list(_sources(source))
    if not any(block.get("citations") for block in old) or len(new := list(_sources(target))) == len(old):
        return None
    found: dict[tuple[str, int], int] = {}
    for kind, key in _INDEX_KEYS.items():
        before, after = ([identity(block) for block in blocks if block["type"] == kind] for blocks in (old, new))
        # A fold keeps the end of a history, so copies of one source are matched from the end.
        copies: dict[str, list[int]] = {}
        for at, name in enumerate(after):
            copies.setdefault(name, []).append(at)
        for at, name in reversed(list(enumerate(before))):
            if same := copies.get(name):
                found[key, at] = same.pop() if len(same) > 1 else same[0]
    return found


def renumbered(places: Places, holder: Json) -> Json:
    """Renumbers the citations in a message, a reply or an event. One whose source is gone is left out."""
    changed: Json = {key: renumbered(places, inner) for key in _NESTED if (inner := as_object(holder.get(key)))}
    if blocks := as_objects(holder.get("content")):
        changed["content"] = [renumbered(places, block) if block.get("citations") else block for block in blocks]
    if citations := as_objects(holder.get("citations")):
        changed["citations"] = [moved for citation in citations if (moved := _moved(places, citation))] or None
    if citation := as_object(holder.get("citation")):
        changed["citation"] = _moved(places, citation) or citation
    return holder | changed


def _moved(places: Places, citation: Json) -> Json | None:
    for key in _INDEX_KEYS.values():
        if isinstance(index := citation.get(key), int):
            return citation | {key: places[key, index]} if (key, index) in places else None
    return citation


def _sources(content: Any) -> Iterator[Json]:
    """Yields the documents and search results in their order, with those inside a tool's result."""
    for block in [content] if isinstance(content, dict) else as_objects(content):
        if str(block.get("type")) in _INDEX_KEYS:
            yield block
        elif not isinstance(inner := block.get("content"), str | None):
            yield from _sources(inner)
