"""Records the histories that a session's client sent, on every branch, for the operator to look at.

The *chain* leads from a prefix hash to the one before it and to the text of the message between. Many messages that
come at once take one step, which names a text that lists them.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from context_mode.context.transcript import Transcript
from context_mode.errors import DamagedRecordError
from context_mode.formats.message import SYSTEM_ROLES, Json, digest_of
from context_mode.sessions.keys import Part, session_key
from context_mode.sessions.texts import DIGEST_LENGTH, Texts, load_texts, text_in
from context_mode.storage.store import PutFields, Store
from context_mode.text.pauses import pausing

STEP_LENGTH = 2 * DIGEST_LENGTH
LISTED = b"*"
SHORTEST_LIST = 8
RECENT = 8


async def recorded_length(store: Store, session: str, transcript: Transcript) -> int:
    """Returns how many of the transcript's messages the session holds already."""
    prefixes = transcript.prefixes
    for candidates in filter(None, (prefixes[1:][-RECENT:], prefixes[1:-RECENT])):
        if found := await store.fields(session_key(session, Part.CHAIN), candidates):
            return next(length for length in reversed(range(len(prefixes))) if prefixes[length] in found)
    return 0


def chain_change(session: str, transcript: Transcript, start: int, texts: Texts) -> PutFields:
    """Returns the change that records the messages from `start` on, and adds their texts to `texts`."""
    prefixes, messages, steps = transcript.prefixes, transcript.messages, {}
    digests = {
        at: texts.add_message(transcript.raw[at], "note" * (messages[at].role in SYSTEM_ROLES or messages[at].lasting))
        for at in pausing(range(start, len(transcript)))
    }
    if (stop := transcript.answered) - start >= SHORTEST_LIST:
        listed = "".join(messages[at].digest + digests.pop(at) for at in range(start, stop))
        steps[prefixes[stop]] = (prefixes[start] + texts.add(listed, "messages")).encode() + LISTED
    steps |= {prefixes[at + 1]: (prefixes[at] + digest).encode() for at, digest in digests.items()}
    return PutFields(session_key(session, Part.CHAIN), steps)


async def load_history(store: Store, session: str, length: int, prefix: str) -> tuple[list[str], list[Json]]:
    """Returns the prefix hashes that lead to `prefix`, and its `length` messages as the client sent them."""
    chain, prefixes, digests = await store.fields(session_key(session, Part.CHAIN)), [prefix], []
    for _ in range(length):
        if (stored := chain.get(prefixes[-1], b"")).endswith(LISTED):
            listing = _text_of(stored)
            chain |= dict(_listed_steps(stored, (await load_texts(store, session, [listing])).get(listing)))
        if len(step := chain.get(prefixes[-1], b"")) != STEP_LENGTH:
            raise DamagedRecordError("Some of this session's messages were not recorded.")
        prefixes.append(_previous(step))
        digests.append(_text_of(step))
    texts = await load_texts(store, session, digests)
    return prefixes[::-1], [texts[digest] for digest in reversed(digests)]


def all_steps(chain: Mapping[str, bytes], texts: Mapping[str, bytes]) -> dict[str, tuple[str, str]]:
    """Returns, for every message's prefix hash, the one before it and its text's digest. It passes over damage."""
    steps = dict(chain)
    for step in pausing(chain.values()):
        if step.endswith(LISTED):
            with suppress(DamagedRecordError):
                steps.update(_listed_steps(step, text_in(texts, _text_of(step))))
    return {prefix: (_previous(step), _text_of(step)) for prefix, step in steps.items()}


def _previous(step: bytes) -> str:
    return step[:DIGEST_LENGTH].decode(errors="replace")


def _text_of(step: bytes) -> str:
    return step[DIGEST_LENGTH:STEP_LENGTH].decode(errors="replace")


def _listed_steps(step: bytes, listing: object) -> Iterator[tuple[str, bytes]]:
    """For each message, a listing has the digest that its prefix hash is made from, then that of its text."""
    prefix, listed = _previous(step), str(listing)
    for at in range(0, len(listed), STEP_LENGTH):
        single = prefix + listed[at + DIGEST_LENGTH : at + STEP_LENGTH]
        prefix = digest_of(prefix, listed[at : at + DIGEST_LENGTH])
        yield prefix, single.encode()
