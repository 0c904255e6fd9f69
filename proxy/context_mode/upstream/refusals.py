"""Reads what a server's refusal says, and above all whether the prompt did not fit."""

import re
from typing import NamedTuple

from context_mode.formats.events import as_count, as_object, decode_json
from context_mode.formats.message import Json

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
