"""Brings what earlier releases stored up to date, once for each store. No other package knows an old layout.

A migration may be cut short, or run by several processes at once. So it writes the new before it drops the old, and
always writes the same. `tests/formats` runs them on every sample.
"""

import json
import time
from collections.abc import Mapping
from contextlib import suppress

from context_mode.sessions.histories import LoggedTurn
from context_mode.sessions.keys import Part, owner_of, session_key
from context_mode.sessions.scoped_store import Registration, registered
from context_mode.sessions.texts import DIGEST_LENGTH, SERIES, Texts
from context_mode.storage.store import Drop, DropFields, Put, PutFields, Store, encode

# A long text was a tree, whose root had its digest. A node was "=" and bytes, or "+" and the names of its children.
LEAF, BRANCH, NAME_LENGTH = b"=", b"+", 16
DONE = "migration:done:format-2"
OLD_KEYS = ("register:complete", "{deletions}:notices", "{deletions}:revision")


async def migrate_store(store: Store) -> None:
    """Registers the sessions of 426ec8d. Rewrites a5defe0's long texts and stored histories, and drops its notices."""
    if (await store.get([DONE]))[0]:
        return
    for key, ttl in (await store.scan("session:{")).items():
        session, _, part = key.removeprefix("session:{").rpartition("}:")
        # A session's tenant and person are named in its first part, or else in a checkpoint that outlived it.
        if part in (Part.ABOUT, Part.RESUMED) and not (await registered(store, session))[0].expires:
            # Another replica may have finished, and deleted the session, since the scan.
            if fields := await store.fields(key):
                await store.apply(Registration(_owner(fields), time.time() + (ttl or 0)).changes(session, {}), None)
        elif part == Part.TEXTS:
            await _join_pieces(store, key, ttl)
        elif part == "lines" and (turns := _turns_of(await store.fields(key))):
            await store.apply([PutFields(session_key(session, Part.HISTORY), turns), Drop(key)], ttl)
    await store.apply([*map(Drop, OLD_KEYS), Put(DONE, b"1")], None)


def _owner(fields: Mapping[str, bytes]) -> str:
    for data in fields.values():
        with suppress(ValueError, KeyError, TypeError):
            record = json.loads(data)
            return owner_of(record["tenant"], record["person"])
    return ""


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
    """Returns the fields of a log. Each line was a whole history, under the id of the request that ended it."""
    turns = []
    for id in sorted(lines):
        with suppress(ValueError, TypeError, AttributeError, KeyError):
            line = json.loads(lines[id])
            marks, texts, system = (tuple(line[name]) for name in ("marks", "texts", "system"))
            places = line["asked_from"], line["reply_from"]
            turns.append(LoggedTurn(id, None, line["format"], None, 0, marks, texts, system, *places))
    return {str(number): encode(turn) for number, turn in enumerate(turns)}
