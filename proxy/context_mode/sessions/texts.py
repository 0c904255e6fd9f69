"""A session's texts, each stored once under its digest, so that storage grows in line with what is new.

The *chain* leads from each prefix hash to the one before it. A client that trims its history gives every message a new
prefix hash on every turn, so there one step stands for a whole *run* of messages, and names a text that lists them.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from context_mode.context.transcript import Transcript
from context_mode.errors import DamagedRecordError
from context_mode.formats.entries import entry_of
from context_mode.formats.message import SYSTEM_ROLES, Json, digest_of
from context_mode.jobs.computing import compute_if_slow
from context_mode.sessions.keys import Part, session_key
from context_mode.sessions.pieces import BRANCH, children_of, joined, split
from context_mode.storage.store import Change, PutFields, Store
from context_mode.text.pauses import pausing

DIGEST_LENGTH = 32
STEP_LENGTH = 2 * DIGEST_LENGTH
RUN = b"*"
SHORTEST_RUN = 8
SHORTEST_SPLIT = 1024
RECENT = 8


class Texts(dict[str, bytes]):
    """Those that are about to be stored."""

    def __init__(self) -> None:
        self._recurring: set[str] = set()

    def add(self, value: Any, *, recurs: bool = False) -> str:
        """The digest that `value` can be found under; nothing is stored for an empty one.

        One that `recurs` will come again with small changes, and is stored in pieces if it is long.
        """
        if not value:
            return ""
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        self[digest := digest_of(text)] = text.encode(errors="replace")
        if recurs and len(text) >= SHORTEST_SPLIT:
            self._recurring.add(digest)
        return digest

    def add_message(self, raw: Json, *, recurs: bool = False) -> str:
        return self.add(entry_of(raw).without_bulk(), recurs=recurs)

    def add_system(self, raw: Sequence[Json]) -> tuple[str, ...]:
        return tuple(self.add_message(each, recurs=True) for each in raw)

    def changes(self, session: str) -> list[Change]:
        return _putting(session, self._whole() | self._nodes(self._recurring))

    async def new_changes(self, store: Store, session: str) -> list[Change]:
        """Without the pieces that the session holds already. A branch is always written with its leaves."""
        key, fields = session_key(session, Part.TEXTS), self._whole()
        held = await store.fields(key, list(self._recurring)) if self._recurring else {}
        if unknown := self._recurring - held.keys():
            nodes = await compute_if_slow(self._nodes, unknown)
            branches = {name for name, node in nodes.items() if node.startswith(BRANCH)}
            for name in branches - (await store.fields(key, list(branches))).keys():
                fields |= {each: nodes[each] for each in (name, *children_of(nodes[name]))}
        return _putting(session, fields)

    def _whole(self) -> dict[str, bytes]:
        return {digest: data for digest, data in self.items() if digest not in self._recurring}

    def _nodes(self, digests: Iterable[str]) -> dict[str, bytes]:
        return {name: node for digest in digests for name, node in split(digest, self[digest]).items()}


def _putting(session: str, fields: Mapping[str, bytes]) -> list[Change]:
    return [PutFields(session_key(session, Part.TEXTS), fields)] if fields else []


async def stored_length(store: Store, session: str, transcript: Transcript) -> int:
    """How many of the transcript's messages the session holds already."""
    prefixes = transcript.prefixes
    for candidates in filter(None, (prefixes[1:][-RECENT:], prefixes[1:-RECENT])):
        if found := await store.fields(session_key(session, Part.CHAIN), candidates):
            return next(length for length in reversed(range(len(prefixes))) if prefixes[length] in found)
    return 0


def history_changes(session: str, transcript: Transcript, start: int, is_rewritten: bool = False) -> list[Change]:
    texts, prefixes, messages = Texts(), transcript.prefixes, transcript.messages
    digests = {
        at: texts.add_message(transcript.raw[at], recurs=messages[at].role in SYSTEM_ROLES or messages[at].lasting)
        for at in pausing(range(start, len(transcript)))
    }
    chain = {}
    if is_rewritten and (stop := transcript.answered) - start >= SHORTEST_RUN:
        listed = "".join(messages[at].digest + digests.pop(at) for at in range(start, stop))
        chain[prefixes[stop]] = (prefixes[start] + texts.add(listed, recurs=True)).encode() + RUN
    chain |= {prefixes[at + 1]: (prefixes[at] + digest).encode() for at, digest in digests.items()}
    return [*texts.changes(session), PutFields(session_key(session, Part.CHAIN), chain)] if chain else []


async def load_texts(store: Store, session: str, digests: Sequence[str]) -> dict[str, Any]:
    wanted = [digest for digest in dict.fromkeys(digests) if digest]
    found: dict[str, bytes] = {}
    names = wanted
    while names:
        found |= (nodes := await store.fields(session_key(session, Part.TEXTS), names))
        names = list({child for node in nodes.values() for child in children_of(node)} - found.keys())
    try:
        return {digest: json.loads(joined(digest, found)) for digest in wanted}
    except (KeyError, ValueError, RecursionError):
        raise DamagedRecordError("Some of this session's text is missing or damaged.") from None


async def load_history(store: Store, session: str, length: int, prefix: str) -> tuple[list[str], list[Json]]:
    """The prefix hashes that lead to `prefix`, and its `length` messages as the client sent them."""
    chain, prefixes, digests = await store.fields(session_key(session, Part.CHAIN)), [prefix], []
    for _ in range(length):
        if (stored := chain.get(prefixes[-1], b"")).endswith(RUN):
            listing = _listing_of(stored)
            chain |= dict(_steps_of(stored, (await load_texts(store, session, [listing])).get(listing)))
        step = chain.get(prefixes[-1], b"").decode(errors="replace")
        if len(step) != STEP_LENGTH:
            raise DamagedRecordError("Some of this session's messages were not recorded.")
        prefixes.append(step[:DIGEST_LENGTH])
        digests.append(step[DIGEST_LENGTH:])
    texts = await load_texts(store, session, digests)
    return prefixes[::-1], [texts[digest] for digest in reversed(digests)]


def without_runs(chain: Mapping[str, bytes], texts: Mapping[str, bytes]) -> dict[str, bytes]:
    """With a step for each message. A damaged run is left as it is."""
    steps = dict(chain)
    for step in pausing(chain.values()):
        if step.endswith(RUN):
            with suppress(KeyError, ValueError, RecursionError):
                steps.update(_steps_of(step, json.loads(joined(_listing_of(step), texts))))
    return steps


def _listing_of(run: bytes) -> str:
    return run[DIGEST_LENGTH:STEP_LENGTH].decode(errors="replace")


def _steps_of(run: bytes, listed: object) -> Iterator[tuple[str, bytes]]:
    """For each message, `listed` has the digest that its prefix hash is made from, then that of its text."""
    prefix, listed = run[:DIGEST_LENGTH].decode(errors="replace"), str(listed)
    for at in range(0, len(listed), STEP_LENGTH):
        step = prefix + listed[at + DIGEST_LENGTH : at + STEP_LENGTH]
        prefix = digest_of(prefix, listed[at : at + DIGEST_LENGTH])
        yield prefix, step.encode()
