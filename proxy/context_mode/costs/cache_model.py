"""Models a provider's prompt cache, to price a prompt that was not sent, or whose usage was not reported.

A request has two prompts: the client's and the proxy's. One is sent, and what the provider reports of it is the
evidence for the other: how it counts tokens, whether it caches at all, and whether it had a hit this time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from itertools import accumulate
from typing import NamedTuple

from propcache.api import cached_property

from context_mode.costs.prices import Prices
from context_mode.formats.answer import Usage
from context_mode.formats.message import digest_of

# A cache finds an earlier write this far before a marker: 20 blocks at Anthropic, and 20 exchanges at OpenAI.
LOOK_BACK = {"anthropic": 20, "openai": 40, None: 24}
# Caches are read in blocks, so a hit may fall this short of the prefix that was shared.
BLOCK_TOKENS = 128
# Outside these, a reported size is of something else than our prompt.
PLAUSIBLE_SCALES = (0.5, 4.0)
# Below this, the chat template's own tokens drown the tokenizer's difference.
SMALLEST_SAMPLE = 300
NEWEST_WEIGHT = 0.25
PREFIXES_REMEMBERED = 16


class CachedPrefix(NamedTuple):
    lead: str
    """The digest of the tools and system text that it came with."""
    expires: float


CacheContents = Mapping[str, CachedPrefix]
"""The prefixes that one conversation has left in a cache, by name, with the newest last."""


@dataclass(frozen=True)
class Forecast:
    """What a working cache would do with a prompt. Each field is a size in the proxy's own tokens."""

    total: int
    lead: int
    """The tools and the system text."""
    warm: int
    """The longest prefix that should still be in the cache."""
    known: int
    """The longest prefix that was ever written, with whatever lead."""
    written_to: int
    kept_long_to: int = 0
    has_markers: bool = False


@dataclass(frozen=True)
class Outline:
    """A prompt as a cache sees it. A *stop* is a number of messages, counted from the end of the lead."""

    lead: str
    lead_tokens: int
    digests: Sequence[str]
    sizes: Sequence[int]
    requests: Sequence[int]
    """The stops at which the conversation's earlier requests ended."""
    markers: Mapping[int, bool] | None = None
    """The stops at which the cache is written, each with whether for long. None for a cache that needs no markers."""
    look_back: int = LOOK_BACK[None]

    @cached_property
    def offsets(self) -> Sequence[int]:
        return list(accumulate(self.sizes, initial=self.lead_tokens))

    @property
    def total(self) -> int:
        return self.offsets[-1]

    def between(self, start: int, stop: int, summary_tokens: int) -> "Outline":
        """Returns the prompt up to `stop`, with one summary in place of the messages before `start`, if any."""
        shift, summary = max(0, start - 1), [digest_of("summary", self.digests[start - 1])] if start else []
        markers = {at and max(1, min(at, stop) - shift): is_long for at, is_long in (self.markers or {}).items()}
        return replace(
            self,
            digests=[*summary, *self.digests[start:stop]],
            sizes=[*[summary_tokens] * len(summary), *self.sizes[start:stop]],
            requests=[at - shift for at in self.requests if start <= at <= stop],
            markers=self.markers and markers,
        )

    def shared_with(self, other: "Outline") -> int:
        """Returns the size of the longest prefix that both have, and at which `other` could be cached."""
        if self.lead != other.lead:
            return 0
        pairs = enumerate(zip(self.digests, other.digests, strict=False))
        differing = (at for at, (one, two) in pairs if one != two or self.sizes[at] != other.sizes[at])
        same = next(differing, min(len(self.digests), len(other.digests)))
        stops = [same] if other.markers is None else other.markers
        return max((self.offsets[stop] for stop in stops if stop <= same), default=0)

    def sent_to(self, cache: CacheContents, now: float, lifetime: float) -> tuple[Forecast, CacheContents]:
        """Returns what this prompt would find in the cache, and what the cache would hold afterwards."""
        end, names = len(self.sizes), self._names()
        found = {stop: cache[name] for stop, name in names.items() if name in cache}
        warm = [stop for stop, prefix in found.items() if prefix.lead == self.lead and now <= prefix.expires]
        # A cache without markers holds every prefix. The next request may take back its last few messages.
        markers = dict.fromkeys((0, *range(max(0, end - 3), end + 1)), False) if self.markers is None else self.markers
        forecast = Forecast(
            total=self.total,
            lead=self.lead_tokens,
            warm=self._longest(warm),
            known=self._longest(list(found)),
            written_to=self._longest(list(markers)),
            kept_long_to=self._longest([stop for stop, is_long in markers.items() if is_long]),
            has_markers=self.markers is not None,
        )
        renewed = CachedPrefix(self.lead, round(now + lifetime))
        written = {names[stop]: renewed for stop in sorted({*markers, *warm[-1:]})}
        older = [(name, prefix) for name, prefix in cache.items() if name not in written]
        return forecast, dict([*older, *written.items()][-PREFIXES_REMEMBERED:])

    def _longest(self, stops: Sequence[int]) -> int:
        return self.offsets[max(stops)] if stops else 0

    def _names(self) -> Mapping[int, str]:
        """Names each prefix that could be read. A history's name leaves the lead out, since some providers do."""
        ends = self.markers if self.markers is not None else (0, *self.requests[-1:], len(self.sizes))
        stops = sorted({stop for end in ends for stop in range(max(0, end - self.look_back), end + 1)})
        names, running, start = {}, blake2b(digest_size=6), 0
        for stop in stops:
            running.update("".join(self.digests[start:stop]).encode())
            names[stop] = f"{running.hexdigest()}{self.offsets[stop] - self.lead_tokens}" if stop else self.lead
            start = stop
        return names


@dataclass(frozen=True)
class CacheModel:
    """How one model's provider counts and caches, as far as its reports have shown."""

    minimum: int
    """The shortest prefix that it caches."""
    scale: float = 1.0
    """Its tokens for each of ours."""
    hit_rate: float | None = None
    """How often it read a prefix that it had been sent before. None until it has had the chance."""
    needs_no_markers: bool = False
    bills_writes: bool | None = None

    def estimate(self, prompt: Forecast, completion_tokens: int) -> Usage:
        """Returns the usage of a prompt for which there is no report to go by."""
        return self._usage(prompt, self._likely(prompt.warm), completion_tokens)

    def beside(
        self, sent: Forecast, reported: Usage, other: Forecast, shared: int, *, is_sent_known: bool = True
    ) -> Usage:
        """Returns what `other` would have used in place of `sent`. Both begin with the same `shared` tokens.

        Unless `is_sent_known` in full, the size that was reported for it says nothing of how `other` is counted.
        """
        if other == sent:
            return reported
        exact = replace(self, scale=self._scale_of(sent.total, reported))
        read, history = reported.cached_tokens / exact.scale, sent.known - sent.lead
        is_telling = history > 2 * BLOCK_TOKENS and (read or sent.known >= self.minimum)
        was_hit, was_due = read > sent.lead + history / 2, sent.warm > sent.lead + history / 2
        if is_telling and was_hit:
            # A hit that was not due shows that the cache lasts longer, or overlooks a changed lead.
            cached = other.warm - max(0, sent.warm - read) if was_due else other.known - max(0, sent.known - read)
        elif is_telling and was_due:
            cached = min(read, other.warm)
        else:
            cached = self._likely(other.warm)
        # Another conversation may have left the prefix that both share, unless `sent` asked for a longer lifetime.
        if not (sent.warm and other.known and not other.warm and sent.kept_long_to and not other.kept_long_to):
            cached = max(cached, min(read, shared))
        return (exact if is_sent_known else self)._usage(other, max(0, cached), reported.completion_tokens)

    def cheaper_way_to_fit(self, prompt: Forecast, window: int, prices: Prices) -> Forecast:
        """Returns `prompt` whole, as for a larger window, or cut to `window`, whichever is cheaper once cached."""
        size, lead = round(window / self.scale), prompt.lead
        # A client that drops its oldest messages keeps only the lead cached.
        cut = replace(prompt, total=size, warm=min(prompt.warm, lead), known=min(prompt.known, lead))
        cut = replace(cut, written_to=min(prompt.written_to, size), kept_long_to=min(prompt.kept_long_to, size))
        whole_cost = prices.cost(self.estimate(replace(prompt, warm=prompt.total), 0))
        return cut if prices.cost(self.estimate(replace(cut, warm=lead), 0)) < whole_cost else prompt

    def with_count(self, tokens: int, reported: Usage) -> "CacheModel":
        """Learns how the provider counts from its report on a prompt of `tokens`."""
        return replace(self, scale=self._scale_of(tokens, reported)) if tokens >= SMALLEST_SAMPLE else self

    def with_report(self, sent: Forecast, reported: Usage) -> "CacheModel":
        """Learns how the provider caches from its report on `sent`."""
        model, read, written = self, reported.cached_tokens, reported.cache_write_tokens
        expected = sent.warm * self.scale
        # A miss of the lead alone says little: another conversation wrote it, or its client has just compacted.
        if read or (sent.warm > sent.lead and expected >= self.minimum + BLOCK_TOKENS):
            hit = float(read >= expected / 2)
            earlier = self.hit_rate or hit
            model = replace(model, hit_rate=earlier + NEWEST_WEIGHT * (hit - earlier))
        if 0 < read < self.minimum:
            model = replace(model, minimum=read)
        if not sent.written_to:
            return replace(model, needs_no_markers=self.needs_no_markers or read > 0)
        if written or sent.written_to * self.scale - read >= self.minimum + BLOCK_TOKENS:
            return replace(model, bills_writes=written > 0)
        return model

    def _scale_of(self, tokens: int, reported: Usage) -> float:
        scale = reported.prompt_tokens / tokens
        return scale if PLAUSIBLE_SCALES[0] <= scale <= PLAUSIBLE_SCALES[1] else self.scale

    def _likely(self, prefix: int) -> float:
        if prefix * self.scale < self.minimum:
            return 0
        return prefix * (1 if self.hit_rate is None else self.hit_rate)

    def _usage(self, prompt: Forecast, cached: float, completion_tokens: int) -> Usage:
        cached = min(cached, prompt.written_to)
        bills_writes = prompt.has_markers if self.bills_writes is None else self.bills_writes
        written = prompt.written_to - cached if bills_writes and prompt.written_to * self.scale >= self.minimum else 0
        return Usage(
            prompt_tokens=round(prompt.total * self.scale),
            completion_tokens=completion_tokens,
            cached_tokens=round(cached * self.scale),
            cache_write_tokens=round(written * self.scale),
            long_cache_write_tokens=round(min(written, max(0, prompt.kept_long_to - cached)) * self.scale),
        )
