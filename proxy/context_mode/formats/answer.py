"""Describes what the model said and what it used, in terms that belong to no format."""

from dataclasses import dataclass, field
from typing import NamedTuple

from context_mode.formats.message import Json


@dataclass(frozen=True, slots=True)
class Usage:
    """Counts the billed tokens. `prompt_tokens` includes those read from the cache and those written to it."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    long_cache_write_tokens: int = 0
    """Those of `cache_write_tokens` that are kept for an hour, at a higher price."""
    is_sum: bool = False
    """The model ran several times, so `prompt_tokens` is the size of no one prompt."""
    context_tokens: int | None = None
    """The size of the last prompt of a sum, where it is known."""
    service_tier: str = ""
    """The tier that served it, where the reply says. It may be lower than the one that was asked for."""

    def __add__(self, later: "Usage") -> "Usage":
        return Usage(
            self.prompt_tokens + later.prompt_tokens,
            self.completion_tokens + later.completion_tokens,
            self.cached_tokens + later.cached_tokens,
            self.cache_write_tokens + later.cache_write_tokens,
            self.long_cache_write_tokens + later.long_cache_write_tokens,
            is_sum=True,
            context_tokens=later.context_tokens if later.is_sum else later.prompt_tokens,
            service_tier=later.service_tier,
        )


class ToolCall(NamedTuple):
    """Describes a call that the client is to carry out. `arguments` is JSON, or a custom tool's free text."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True, slots=True)
class Answer:
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    items: list[Json] = field(default_factory=list)
    """The reply as the client would append it to the history of its next request."""
    finish_reason: str | None = None
    """In the words of chat completions: `stop`, `tool_calls`, `length` or `content_filter`."""
    usage: Usage | None = None
    says_something: bool = False
    """It holds more than reasoning and white space: text, a call, a refusal, sound or a compaction."""
    id: str = ""
    """The id under which the provider holds it, in a format that has such ids."""
