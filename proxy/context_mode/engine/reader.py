"""Reads requests into transcripts, reusing the messages that it has seen. Large ones are read off the event loop."""

import asyncio
import threading
from collections.abc import Hashable

from cachetools import LRUCache

from context_mode.context.message import Message
from context_mode.context.request import ChatRequest
from context_mode.context.tokens import Tokenizer
from context_mode.context.transcript import Transcript

# Room for two histories of two million tokens, or a thousand of five thousand.
REMEMBERED_CHARACTERS = 32_000_000
INLINE_BYTES = 2_000_000
INLINE_NEW_CHARACTERS = 30_000


class Reader:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._messages: LRUCache[Hashable, Message] = LRUCache(REMEMBERED_CHARACTERS, _weight)

    async def read(self, request: ChatRequest, tokenizer: Tokenizer, seed: str) -> Transcript:
        if len(request.raw or b"") > INLINE_BYTES:
            transcript = await asyncio.to_thread(Transcript.read, request.messages, tokenizer, seed, self)
        else:
            transcript = Transcript.read(request.messages, tokenizer, seed, self)
        new = [message for message in (*transcript.system, *transcript.messages) if message.is_new]
        if sum(map(_weight, new)) > INLINE_NEW_CHARACTERS:
            await asyncio.to_thread(lambda: [message.size(tokenizer) for message in new])
        return transcript

    def get(self, key: Hashable) -> Message | None:
        with self._lock:
            return self._messages.get(key)

    def __setitem__(self, key: Hashable, message: Message) -> None:
        if _weight(message) < REMEMBERED_CHARACTERS:
            with self._lock:
                self._messages[key] = message

    def clear(self) -> None:
        with self._lock:
            self._messages.clear()


def _weight(message: Message) -> int:
    return 300 + len(message.full_text) + len(message.reasoning)
