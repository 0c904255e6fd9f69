"""An upstream's response, holding only what may reach the client: no cookie, no account name and no key."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import AnyStr

from context_mode.formats.answer import Answer
from context_mode.formats.events import as_count, as_object, decode_json
from context_mode.formats.format import Additions
from context_mode.formats.message import Json
from context_mode.formats.replies import Replies

# Some servers quote the request after the message, where it could say anything.
_READ = 2000
_STATUSES = frozenset({200, 400, 413, 422, 500})
_N = r"(\d{1,3}(?:,\d{3}){1,2}|\d{1,9})(?!\d)"
_ZHIPU_CODE = "1261"
_CODES = ("context_length_exceeded", "exceed_context_size_error", "model_context_window_exceeded", _ZHIPU_CODE)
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
_SENTENCE_END = re.compile(r"\.\s")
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


@dataclass(frozen=True, slots=True)
class Overflow:
    """Gives the window and the prompt's size in the server's own tokens, each only if it was stated exactly."""

    limit: int | None = None
    prompt_tokens: int | None = None


def error_of(body: bytes) -> Json:
    """Returns the error object, however it is wrapped. Its `message` is text."""
    value = decode_json(body)
    outer = as_object(value[0] if isinstance(value, list) and value else value)
    inner = outer.get("error") or outer.get("detail") or outer
    error = inner if isinstance(inner, dict) else {"message": inner}
    return error | {"message": str(error.get("message") or body[:_READ].decode(errors="replace"))}


def overflow_of(status: int, body: bytes) -> Overflow | None:
    """Reads an overflow from an error's body. Pass status 200 for an error that came inside a stream."""
    if status not in _STATUSES:
        return None
    error = error_of(body)
    # OpenRouter keeps the provider's own words in `metadata.raw`.
    text = f"{error['message'][:_READ]} {as_object(error.get('metadata')).get('raw', '')}"[:_READ].lower()
    labels = [str(error.get(key)).lower() for key in ("code", "type", "status")]
    if "429" in labels or _RATE_LIMIT.search(" ".join([text, *labels])):
        return None
    if not (_WORDING.search(text) or any(label in _CODES for label in labels) or _has_the_signs(text)):
        return None
    limit = as_count(error.get("n_ctx")) or _number(_LIMIT, text)
    return Overflow(limit, as_count(error.get("n_prompt_tokens")) or _number(_PROMPT, text))


def _has_the_signs(text: str) -> bool:
    sentences = (each for each in _SENTENCE_END.split(text) if not _ANOTHER_SIZE.search(each))
    return any(all(sign.search(sentence) for sign in _SIGNS) for sentence in sentences)


def _number(pattern: re.Pattern[str], text: str) -> int | None:
    match = pattern.search(text)
    return (int(match[match.lastindex or 0].replace(",", "")) or None) if match else None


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
        error = error_of(reply.body) if reply.refuses_a_field else None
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
