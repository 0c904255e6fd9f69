"""Holds an upstream's response, without what may not reach the client, and reads what a refusal says."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from context_mode.formats.answer import Answer
from context_mode.formats.events import as_count, as_object, decode_json
from context_mode.formats.format import Additions
from context_mode.formats.message import Json
from context_mode.formats.replies import Replies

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

# Only this much of an error is read. Some servers go on to quote the request, which could say anything.
_READ = 2000
_N = r"(\d{1,3}(?:,\d{3}){1,2}|\d{1,9})(?!\d)"
# The last code is Zhipu's.
_CODES = ("context_length_exceeded", "exceed_context_size_error", "model_context_window_exceeded", "1261")
_RATE_LIMIT = re.compile(r"rate.?limit|per (?:min|hour|day)|\b[tr]p[md]\b|quota|throttl|resource.exhausted")
_WORDING = re.compile(
    r"maximum context length|exceeds? the configured limit|context length is only|maximum model length"
    r"|exceed(?:s|ed)? (?:the |this )?(?:model's )?(?:available |maximum )?context (?:window|size|length|limit)"
    r"|(?:prompt|input) is too long|exceeds the maximum number of tokens allowed|maximum prompt length"
    r"|longer than the model's context length|context (?:window|length|size) (?:has been |was )?exceeded"
    r"|exceeded model token limit|`inputs` tokens \+ `max_new_tokens`"
)
# Any other server's wording: a sentence that names the prompt, a size and an excess, and nothing else that has a size.
_SIGNS = (
    re.compile(r"\b(?:input|prompt|context|conversation|messages|sequence|total)\b"),
    re.compile(r"\b(?:length|tokens?|window|context|long)\b"),
    re.compile(r"exceed|overflow|too (?:long|large|many)|(?:great|long|larg)er than|over the|range of input|not fit"),
)
_ANOTHER_SIZE = re.compile(
    r"\w\[\d|\b(?:bytes?|[km]b|images?|files?|audio|pages?|array|string|tools?|stop|timeout|deadline)\b"
)
_LIMIT = re.compile(
    rf"(?:context length is(?: only)?|configured limit of|model length of|prompt length is|token limit:) {_N}"
    rf"|(?:tokens allowed|context size|context length|model length) \(?{_N}"
    rf"|{_N} maximum|\d \+ \d+ > {_N}|must be <= {_N}"
    rf"|allowed length \(?{_N}|\[\d, ?{_N}\]|n_ctx: ?{_N}|context length of (?:only )?{_N}|limit of {_N} tokens"
)
# "You requested N tokens" counts the answer too, and "at least N" is a lower bound: neither is here.
_PROMPT = re.compile(
    rf"(?:messages resulted in|prompt is too long:|prompt contains|request contains|context limit:) {_N}"
    rf"|(?:input token count|prompt \(length|the input) \(?{_N}"
    rf"|\({_N} in (?:the messages|your prompt)|request has {_N} input tokens|request \({_N} tokens\)"
)


class Overflow(NamedTuple):
    """Gives the window and the prompt's size in the server's own tokens, each only if it was stated exactly."""

    limit: int | None = None
    prompt_tokens: int | None = None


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
    for key in keys:
        if len(key) >= (_SHORTEST_KEY_IN_ERROR if is_error else _SHORTEST_KEY_IN_ANSWER):
            data = data.replace(key.encode(), b"[key]")
    return data


def error_of(body: bytes) -> Json:
    """Returns the error object, however it is wrapped. Its `message` is text."""
    value = decode_json(body)
    outer = as_object(value[0] if isinstance(value, list) and value else value)
    inner = outer.get("error") or outer.get("detail") or outer
    error = inner if isinstance(inner, dict) else {"message": inner}
    return error | {"message": str(error.get("message") or body[:_READ].decode(errors="replace"))}


def overflow_of(status: int, body: bytes) -> Overflow | None:
    """Reads an overflow, and never a rate limit, from an error's body. Status 200 is for an error inside a stream."""
    if status not in (200, 400, 413, 422, 500):
        return None
    error = error_of(body)
    # OpenRouter keeps the provider's own words in `metadata.raw`.
    text = f"{error['message'][:_READ]} {as_object(error.get('metadata')).get('raw', '')}"[:_READ].lower()
    labels = [str(error.get(key)).lower() for key in ("code", "type", "status")]
    sentences = (each for each in re.split(r"\.\s", text) if not _ANOTHER_SIZE.search(each))
    has_signs = any(all(sign.search(sentence) for sign in _SIGNS) for sentence in sentences)
    is_rate_limit = "429" in labels or _RATE_LIMIT.search(" ".join([text, *labels]))
    if is_rate_limit or not (has_signs or _WORDING.search(text) or any(label in _CODES for label in labels)):
        return None

    def number(key: str, pattern: re.Pattern[str]) -> int | None:
        match = pattern.search(text)
        return as_count(error.get(key)) or (match and int(match[match.lastindex or 0].replace(",", ""))) or None

    return Overflow(number("n_ctx", _LIMIT), number("n_prompt_tokens", _PROMPT))


def with_additions(body: Json, additions: Additions, left_out: Collection[str]) -> tuple[Json, list[str]]:
    """Returns the body, and the names of the additions that changed it."""
    made = []
    for name, add in additions.items():
        if name not in left_out and (changed := add(body)) is not body:
            body = changed
            made.append(name)
    return body, made


async def send_with_additions(
    body: Json, additions: Additions, refused: Collection[str], send: Callable[[Json], Awaitable[Reply]]
) -> tuple[Json, Reply]:
    """Returns the body that was sent last, and the reply, whose `refused` names what the server would not take.

    Not every server names the field that it refuses, so additions are taken out one at a time, a named one first.
    One is blamed only if the refusal changed when it was taken out, and the request was answered in the end.
    """
    left_out, blamed = set(refused), set[str]()
    name = refusal = ""
    unexplained: Reply | None = None
    while True:
        sent, made = with_additions(body, additions, left_out)
        reply = await send(sent)
        refuses_a_field = reply.status in (400, 422) and not (reply.overflow or reply.stale_reasoning)
        error = error_of(reply.body) if refuses_a_field else None
        earlier, refusal = refusal, f"{error['message'][:2000]} {error.get('param')}" if error else ""
        if name and refusal != earlier and (name in earlier or not error):
            blamed.add(name)
        if not error:
            reply.refused |= blamed if reply.status == 200 else set()
            return sent, reply
        if not made:
            # The fault is the client's own, and the first refusal that was not about an addition says best what it is.
            return sent, unexplained or reply
        named = [each for each in made if each in refusal]
        left_out.add(name := (named or made)[-1])
        unexplained = unexplained or (None if named else reply)
