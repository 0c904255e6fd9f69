"""Rewrites a5defe0's long texts, which were trees of pieces, and its stored histories, which were lists of lines."""

import json
from collections.abc import Mapping
from contextlib import suppress

from context_mode.sessions.history_log import LoggedTurn
from context_mode.sessions.keys import Part, session_key
from context_mode.sessions.texts import DIGEST_LENGTH, SERIES, Texts
from context_mode.storage.codec import encode
from context_mode.storage.store import Drop, DropFields, PutFields, Store
from context_mode.storage.vectors import VectorStore

# A node was a leaf's bytes after "=", or the names of a branch's children after "+". A root had its text's digest.
LEAF, BRANCH, NAME_LENGTH = b"=", b"+", 16


async def migrate(store: Store, vectors: VectorStore) -> None:
    for key, ttl in (await store.scan("session:{")).items():
        session, _, part = key.removeprefix("session:{").rpartition("}:")
        if part == Part.TEXTS:
            await _join_pieces(store, key, ttl)
        elif part == "lines" and (turns := _turns_of(await store.fields(key))):
            await store.apply([PutFields(session_key(session, Part.HISTORY), turns), Drop(key)], ttl)


async def _join_pieces(store: Store, key: str, ttl: float | None) -> None:
    stored, texts = await store.fields(key), Texts()
    nodes = {name: node for name, node in stored.items() if node.startswith((LEAF, BRANCH))}
    for name in nodes:
        if len(name) == DIGEST_LENGTH:
            with suppress(KeyError, RecursionError):
                texts[name] = _joined(name, nodes)
                # Texts that open with the same role and are about as long are likely versions of each other.
                texts.series[name] = f"{SERIES}{texts[name][:12].hex()} {len(texts[name]).bit_length()}"
    if nodes:
        pieces = [name for name in nodes if len(name) == NAME_LENGTH]
        await store.apply([PutFields(key, texts.compressed(texts, {})), DropFields(key, pieces)], ttl)


def _joined(name: str, nodes: Mapping[str, bytes]) -> bytes:
    if (node := nodes[name]).startswith(LEAF):
        return node[1:]
    names = node[1:].decode(errors="replace")
    return b"".join(_joined(names[at : at + NAME_LENGTH], nodes) for at in range(0, len(names), NAME_LENGTH))


def _turns_of(lines: Mapping[str, bytes]) -> dict[str, bytes]:
    """Each line was a whole history, under the id of the request that ended it."""
    turns = []
    for id in sorted(lines):
        with suppress(ValueError, TypeError, AttributeError, KeyError):
            line = json.loads(lines[id])
            marks, texts, system = (tuple(line[name]) for name in ("marks", "texts", "system"))
            turns.append(
                LoggedTurn(
                    id, None, line["format"], None, 0, marks, texts, system, line["asked_from"], line["reply_from"]
                )
            )
    return {str(number): encode(turn) for number, turn in enumerate(turns)}
