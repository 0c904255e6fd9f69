"""Holds an upstream's response, without what may not reach the client."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from context_mode.formats.answer import Answer
from context_mode.formats.replies import Replies
from context_mode.upstream.refusals import Overflow, error_of

JSON_TYPE: Mapping[str, str] = {"content-type": "application/json"}
STREAM_TYPE: Mapping[str, str] = {"content-type": "text/event-stream"}
# Servers that need no key are given words such as "none" or "sk-no-key-required", which an answer may well hold.
_SHORTEST_KEY_IN_ERROR = 7
_SHORTEST_KEY_IN_ANSWER = 20

# These say nothing of an account but its rate limits.
_HARMLESS_HEADER = re.compile(
    r"content-(?:type|disposition)|x-should-retry|(?:x-|apim-)?request-id|x-models-etag|x-reasoning-included"
    r"|openai-(?:model|processing-ms|version|poll-after-ms)|x-litellm-call-id|helicone-id|x-portkey-trace-id"
    r"|(?:retry-after|(?:x-|anthropic-)?ratelimit|x-codex-).*"
)
# The exceptions are about the connection, the bytes of the body, the upstream's own site, or another context-mode.
_END_TO_END_HEADER = re.compile(
    r"(?!(?:connection|keep-alive|trailer|transfer-encoding|upgrade|date|server|etag|(?:repr-)?digest|set-cookie|alt-svc"
    r"|strict-transport-security|(?:content-(?!type|disposition)|proxy-|access-control-|x-context-).*)$).*"
)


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
        return self.status == 400 and "bound to a different conversation" in error_of(self.body)["message"]

    def with_events(self, change: Callable[[bytes], bytes]) -> "Reply":
        """Returns the reply with `change` applied to each piece of its stream, if it has one."""
        return replace(self, stream=self.stream and (shown async for data in self.stream if (shown := change(data))))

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


def client_headers(headers: Mapping[str, str], is_callers_account: bool = False) -> dict[str, str]:
    """Returns the headers that go back to the client. Any might tell of the account, so only its owner gets all."""
    passes = (_END_TO_END_HEADER if is_callers_account else _HARMLESS_HEADER).fullmatch
    hop_by_hop = headers.get("connection", "").lower().replace(",", " ").split()
    lowered = ((name.lower(), value) for name, value in headers.items())
    return {name: value for name, value in lowered if passes(name) and value.isascii() and name not in hop_by_hop}


def scrub(data: bytes, keys: Iterable[str], is_error: bool = False) -> bytes:
    """Replaces each key in the data with a note."""
    for key in keys:
        if len(key) >= (_SHORTEST_KEY_IN_ERROR if is_error else _SHORTEST_KEY_IN_ANSWER):
            data = data.replace(key.encode(), b"[key]")
    return data
