"""A model of a provider's prompt cache, to price a prompt that was not sent, or whose usage was not reported.

A request has two prompts: the client's and the proxy's. One is sent, and what the provider says of it is the evidence
for the other: how it counts, whether it caches at all, and whether it had a hit this time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from itertools import accumulate
from typing import NamedTuple

from propcache.api import cached_property

from context_mode.formats.answer import Usage
from context_mode.formats.message import Message, digest_of

# A cache finds an earlier write this far before a marker: 20 blocks at Anthropic, and 20 exchanges at OpenAI.
REACH = {"anthropic": 20, "openai": 40, None: 24}
# Caches are read in blocks, so a hit may fall this short of the prefix that was shared.
BLOCK_TOKENS = 128
# Outside these, a reported size is of something else than our prompt.
PLAUSIBLE_SCALES = (0.5, 4.0)
NEWEST_WEIGHT = 0.25
# Below this, the chat template's own tokens drown the tokenizer's difference.
SMALLEST_SAMPLE = 300


@dataclass(frozen=True)
class Habits:
    """What one model's reports have shown. It stands in where a request brings no evidence of its own."""

    scale: float = 1.0
    """Its tokens for each of ours."""
    hit_rate: float | None = None
    """How often it read a prefix that it had been sent before. None until it has had the chance."""
    shortest: int | None = None
    """The shortest prefix that it has read, if that is below its stated minimum."""
    needs_no_markers: bool = False
    bills_writes: bool | None = None

    @property
    def roughly(self) -> "Habits":
        """The scale moves a little with every request."""
        return replace(self, scale=round(self.scale, 2))


class Written(NamedTuple):
    """A prefix that was sent before."""

    lead: str
    """The digest of the tools and system text that it came with."""
    is_warm: bool


@dataclass(frozen=True)
class Outline:
    """A prompt as a cache sees it. A *stop* is a count of its messages."""

    schemas: Sequence[str]
    messages: Sequence[Message]
    sizes: Sequence[int]
    """The size of the tools, then that of each message."""
    system: int
    """The stop after the leading system text."""
    marks: Mapping[int, bool] | None = None
    """The stops at which the cache is written, each with whether for long. None for a cache of any prefix."""
    reach: int = REACH[None]

    @cached_property
    def offsets(self) -> Sequence[int]:
        return list(accumulate(self.sizes))

    @cached_property
    def lead(self) -> str:
        return digest_of(*self.schemas, *(message.digest for message in self.messages[: self.system]))

    @cached_property
    def names(self) -> Mapping[int, str]:
        """A name for each prefix that could be read. That of a history leaves the lead out, since some providers do."""
        ends = self.marks if self.marks is not None else (self.system, self._last_reply, len(self.messages))
        stops = {stop for end in ends for stop in range(max(self.system, end - self.reach), end + 1)}
        names = {self.system: self.lead} if self.system in stops else {}
        running = blake2b(digest_size=16)
        start = self.system
        for stop in sorted(stops - {self.system}):
            pairs = zip(self.messages[start:stop], self.sizes[start + 1 : stop + 1], strict=True)
            running.update("".join(f"{message.digest}{size} " for message, size in pairs).encode())
            names[stop] = running.hexdigest()
            start = stop
        return names

    @property
    def _last_reply(self) -> int:
        """Where the request before this one ended."""
        return next((at for at in reversed(range(len(self.messages))) if self.messages[at].role == "assistant"), 0)

    def written_after(self, found: Mapping[int, Written]) -> list[int]:
        """The stops that this request leaves in the cache. One that it reads is kept for longer."""
        read = max((stop for stop, was in found.items() if was == (self.lead, True)), default=-1)
        new = (stop for stop in self.names if (stop > read if self.marks is None else stop in self.marks))
        return sorted({*new, read, *([self.system] if self.marks is None else [])} & self.names.keys())

    def shared_with(self, other: "Outline") -> int:
        """The size of the longest prefix that both have, and at which `other` could be cached."""
        if self.schemas != other.schemas:
            return 0
        pairs = enumerate(zip(self.messages, other.messages, strict=False))
        differing = (at for at, (one, two) in pairs if one is not two and one.key != two.key)
        same = next(differing, min(len(self.messages), len(other.messages)))
        stops = [same] if other.marks is None else other.marks
        return max((self.offsets[stop] for stop in stops if stop <= same), default=0)


@dataclass(frozen=True)
class Forecast:
    """What a working cache would do with a prompt, in our own tokens."""

    total: int
    lead: int
    sure: int
    """The longest prefix that is warm."""
    despite_lead: int
    """The same, if a change to the tools or the system text goes unnoticed."""
    possible: int
    """The longest that was ever written."""
    written_to: int
    kept_long_to: int
    is_marked: bool

    @classmethod
    def of(cls, outline: Outline, found: Mapping[int, Written]) -> "Forecast":
        offsets = outline.offsets
        marks = {len(outline.messages): False} if outline.marks is None else outline.marks
        warm = {stop: was.lead for stop, was in found.items() if was.is_warm}
        return cls(
            total=offsets[-1],
            lead=offsets[outline.system],
            sure=max((offsets[stop] for stop, lead in warm.items() if lead == outline.lead), default=0),
            despite_lead=max((offsets[stop] for stop in warm), default=0),
            possible=max((offsets[stop] for stop in found), default=0),
            written_to=max((offsets[stop] for stop in marks), default=0),
            kept_long_to=max((offsets[stop] for stop, is_long in marks.items() if is_long), default=0),
            is_marked=outline.marks is not None,
        )


@dataclass(frozen=True)
class Cache:
    habits: Habits
    stated_minimum: int

    @property
    def minimum(self) -> int:
        return min(self.stated_minimum, self.habits.shortest or self.stated_minimum)

    def estimate(self, prompt: Forecast, completion_tokens: int) -> Usage:
        """With no report to go by."""
        return self._usage(prompt, self._likely(prompt.sure), completion_tokens)

    def beside(self, sent: Forecast, reported: Usage, other: Forecast, shared: int) -> Usage:
        """What `other` would have used, had it gone in place of `sent`. Both begin with the same `shared` tokens."""
        if other == sent:
            return reported
        exact = replace(self, habits=replace(self.habits, scale=self._scale_of(sent, reported)))
        read = reported.cached_tokens / exact.habits.scale
        history = sent.possible - sent.lead
        if history > 2 * BLOCK_TOKENS and (read or sent.possible >= self.minimum):
            shortfall = sent.possible - read
            cached = other.possible - shortfall if shortfall < history / 2 and other.possible else 0
        else:
            cached = self._likely(other.despite_lead if read and read >= 0.9 * sent.lead else other.sure)
        return exact._usage(other, max(cached, min(read, shared)), reported.completion_tokens)

    def taught(self, sent: Forecast, reported: Usage, *, is_counted_exactly: bool) -> "Cache":
        habits, read, written = self.habits, reported.cached_tokens, reported.cache_write_tokens
        if is_counted_exactly and sent.total >= SMALLEST_SAMPLE:
            habits = replace(habits, scale=self._scale_of(sent, reported))
        expected = sent.sure * habits.scale
        if expected and (read or expected >= self.minimum + BLOCK_TOKENS):
            hit = float(read >= expected / 2)
            earlier = hit if habits.hit_rate is None else habits.hit_rate
            habits = replace(habits, hit_rate=round(earlier + NEWEST_WEIGHT * (hit - earlier), 4))
        if 0 < read < self.minimum:
            habits = replace(habits, shortest=read)
        if not sent.written_to:
            habits = replace(habits, needs_no_markers=habits.needs_no_markers or read > 0)
        elif written or sent.written_to * habits.scale - read >= self.stated_minimum + BLOCK_TOKENS:
            habits = replace(habits, bills_writes=written > 0)
        return replace(self, habits=habits)

    def _scale_of(self, sent: Forecast, reported: Usage) -> float:
        scale = reported.prompt_tokens / sent.total
        return scale if PLAUSIBLE_SCALES[0] <= scale <= PLAUSIBLE_SCALES[1] else self.habits.scale

    def _likely(self, prefix: int) -> float:
        if prefix * self.habits.scale < self.minimum:
            return 0
        return prefix * (1 if self.habits.hit_rate is None else self.habits.hit_rate)

    def _usage(self, prompt: Forecast, cached: float, completion_tokens: int) -> Usage:
        scale, bills_writes = self.habits.scale, self.habits.bills_writes
        cached = min(cached, prompt.written_to)
        is_written = prompt.is_marked if bills_writes is None else bills_writes
        written = prompt.written_to - cached if is_written and prompt.written_to * scale >= self.minimum else 0
        kept_long = min(written, max(0, prompt.kept_long_to - cached))
        return Usage(
            prompt_tokens=round(prompt.total * scale),
            completion_tokens=completion_tokens,
            cached_tokens=round(cached * scale),
            cache_write_tokens=round(written * scale),
            long_cache_write_tokens=round(kept_long * scale),
        )
