"""An upstream's response, holding only what may reach the client: no cookie, no account name and no key."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import AnyStr

from context_mode.formats.answer import Answer
from context_mode.formats.replies import Replies
from context_mode.upstream.overflow import Overflow as Overflow
from context_mode.upstream.overflow import error_of

JSON_TYPE: Mapping[str, str] = {"content-type": "application/json"}
STREAM_TYPE: Mapping[str, str] = {"content-type": "text/event-stream"}
_PASSED = frozenset(
    {"content-type", "content-disposition", "x-should-retry", "request-id", "x-request-id", "apim-request-id"}
    | {"openai-model", "openai-processing-ms", "openai-version", "openai-poll-after-ms"}
    | {"x-models-etag", "x-reasoning-included"}
)
_PASSED_PREFIXES = ("retry-after", "x-ratelimit", "ratelimit", "anthropic-ratelimit", "x-codex-")
# Servers that need no key are given words such as "none" or "sk-no-key-required", which an answer may well hold.
_SHORTEST_KEY_IN_ERROR = 7
_SHORTEST_KEY_IN_ANSWER = 20


@dataclass(slots=True)
class Reply:
    status: int
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""
    stream: AsyncIterator[bytes] | None = None
    """A model's stream yields whole events, and raises `UpstreamError` if it breaks off."""
    overflow: Overflow | None = None
    close: Callable[[], Awaitable[None]] | None = field(default=None, repr=False)
    refused: frozenset[str] = frozenset()
    """The proxy's additions that the server refused before it answered."""
    lacks_tools: bool = False
    """Some of the client's tools had no form that this server takes."""

    @property
    def stale_reasoning(self) -> bool:
        """Tells whether Anthropic refused a thinking block because what came before it has changed."""
        return self.status == 400 and is_stale_reasoning(self.body)

    @property
    def refuses_a_field(self) -> bool:
        """Tells whether the server may have objected to a field of the body."""
        return self.status in (400, 422) and not (self.overflow or self.stale_reasoning)

    def with_events(self, change: Callable[[bytes], bytes]) -> "Reply":
        """Returns the reply with `change` applied to each piece of its stream, if it has one."""
        changed = self.stream and (shown async for events in self.stream if (shown := change(events)))
        return replace(self, stream=changed)

    async def answer(self, replies: Replies) -> Answer:
        """Reads the reply to its end, and closes it."""
        try:
            if self.stream is None:
                return replies.answer_of(self.body)
            return replies.answer_of_stream(b"".join([events async for events in self.stream]))
        finally:
            await self.aclose()

    async def aclose(self) -> None:
        """Ends the upstream call, so that the model stops writing."""
        close, self.close = self.close, None
        if close:
            await close()


def is_stale_reasoning(error_body: bytes) -> bool:
    return "bound to a different conversation" in error_of(error_body)["message"]


def client_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for given, value in headers.items()
        if ((name := given.lower()) in _PASSED or name.startswith(_PASSED_PREFIXES)) and value.isascii()
    }


def scrub(data: AnyStr, keys: Iterable[str], shortest: int = _SHORTEST_KEY_IN_ERROR) -> AnyStr:
    for key in keys:
        if len(key) >= shortest:
            data = data.replace(key, "[key]") if isinstance(data, str) else data.replace(key.encode(), b"[key]")
    return data


def scrub_answer(data: bytes, keys: Iterable[str]) -> bytes:
    return scrub(data, keys, _SHORTEST_KEY_IN_ANSWER)
