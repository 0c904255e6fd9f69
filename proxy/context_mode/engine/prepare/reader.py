"""Reads requests into transcripts, reusing the messages that it has seen. Large ones are read off the event loop."""

import threading
from collections.abc import Hashable, Sequence
from operator import itemgetter

from cachetools import LRUCache

from context_mode.context.transcript import Transcript, leading_system_count
from context_mode.formats.entries import read_message
from context_mode.formats.message import Json, Message
from context_mode.formats.request import Request
from context_mode.jobs.computing import SharedWork, compute, compute_if_slow
from context_mode.text.tokens import Tokenizer

# Room for two histories of two million tokens, or a thousand of five thousand.
REMEMBERED_CHARACTERS = 32_000_000
RECENT_BYTES = 16_000_000
SHORT_HISTORY = 32
REFERENCE_BYTES = 100
SHORT_TOKENS = 2000
INLINE_BYTES = 2_000_000


class Reader:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._shared = SharedWork()
        self._messages: LRUCache[Hashable, Message] = LRUCache(REMEMBERED_CHARACTERS, _weight)
        self._recent: LRUCache[Hashable, tuple[Transcript, int]] = LRUCache(RECENT_BYTES, itemgetter(1))

    async def read(self, request: Request, tokenizer: Tokenizer, seed: str, *, is_ours: bool = False) -> Transcript:
        """Returns a request's transcript. `is_ours` says that its messages are from a stored history."""
        raw = request.messages
        # Those of a stored history are held elsewhere, so only the references to them count here.
        size = REFERENCE_BYTES * len(raw) if is_ours else len(request.raw or b"")
        # Only messages that we parsed ourselves are sure not to change. A short history is as quick to hash.
        is_long = len(raw) > SHORT_HISTORY or is_ours
        line = (seed, tokenizer, _opening(raw, is_ours)) if 0 < size < RECENT_BYTES and is_long else None
        async with self._shared.after_first((seed, tokenizer, size, len(raw))):
            earlier, _ = self._recent.get(line) or (Transcript.read([], tokenizer, seed), 0)
            run = compute if size > INLINE_BYTES else compute_if_slow
            transcript = await run(self._counted, earlier, raw)
            if line:
                self._recent[line] = transcript, size
        return transcript

    def _counted(self, earlier: Transcript, raw: Sequence[Json]) -> Transcript:
        transcript = earlier.revised(raw, self)
        # Every later step asks for these, and would work them out on the event loop.
        _ = transcript.system_tokens, transcript.offsets, transcript.question
        # A short request needs these only once it has been answered.
        if transcript.tokens() > SHORT_TOKENS:
            _ = transcript.turns
        return transcript

    def get(self, key: Hashable) -> Message | None:
        with self._lock:
            return self._messages.get(key)

    def __setitem__(self, key: Hashable, message: Message) -> None:
        if _weight(message) < REMEMBERED_CHARACTERS:
            with self._lock:
                self._messages[key] = message

    def clear(self) -> None:
        self._recent.clear()
        with self._lock:
            self._messages.clear()


def _opening(raw: Sequence[Json], is_ours: bool) -> int:
    """A hint at which conversation this is. A wrong one costs only time."""
    start = leading_system_count(raw)
    if is_ours:
        return id(raw[start]) if start < len(raw) else 0
    return hash(tuple(read_message(entry).digest for entry in raw[start : start + 4]))


def _weight(message: Message) -> int:
    return 300 + len(message.full_text) + len(message.reasoning) + len(message.markup)
