"""Prices a request twice: as it was sent, and as it would have been sent the other way.

The store remembers, by their hashes alone, which prefixes each way has left in the provider's cache.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum, auto

from cachetools import TTLCache

from context_mode.context.policy import DAY
from context_mode.costs.cache_model import REACH, Cache, Forecast, Habits, Outline, Written
from context_mode.costs.prices import Tier
from context_mode.engine.turn import Prepared, Target, Turn
from context_mode.fallbacks import Fallbacks
from context_mode.formats.answer import Answer, Usage
from context_mode.formats.entries import KnownMessages, read_message
from context_mode.formats.markers import breakpoint_stops, marker_stops
from context_mode.formats.message import FRAMING_TOKENS, SYSTEM_ROLES, Json, Message, digest_of
from context_mode.formats.request import Request
from context_mode.jobs.computing import compute_if_slow
from context_mode.sessions.records import Spending
from context_mode.storage.codec import decode, encode
from context_mode.storage.store import Put, Store

HABIT_SECONDS = 30 * DAY
HABIT_REREAD_SECONDS = 60


class Way(StrEnum):
    """Each would have filled the cache with prefixes of its own."""

    CLIENT = auto()
    PROXY = auto()
    SHADOW = auto()


@dataclass(frozen=True)
class _Prompt:
    way: Way
    outline: Outline
    cache_seconds: float


@dataclass(frozen=True)
class Bill:
    """One of the two is what happened. None is a prompt that was not answered."""

    with_proxy: Usage | None = None
    without_proxy: Usage | None = None
    reported: bool = False


def is_billed(answer: Answer, usage: Usage | None) -> bool:
    """An answer that broke off is paid for, and a refusal is not."""
    return bool(answer.items or (usage and usage.prompt_tokens))


class CostEstimator:
    def __init__(self, store: Store, known: KnownMessages) -> None:
        self._store = store
        self._known = known
        self._habits: TTLCache[str, Habits] = TTLCache(1024, HABIT_REREAD_SECONDS)

    async def bill(self, turn: Turn, prepared: Prepared, body: Json, answer: Answer, billed: Usage | None) -> Bill:
        """For a request that the model answered. `body` is the proxy's, and `billed` the usage of all its rounds."""
        reported = billed if billed and billed.prompt_tokens else None
        output = await self._output_tokens(turn, answer, reported)
        cache = await self._cache(prepared.target)
        ours, theirs = self._proxys(turn, prepared, body, cache), self._clients(turn, prepared.target, cache)
        sent, other = (theirs, ours) if turn.options.shadow else (ours, theirs)
        sent_forecast, other_forecast = await self._forecasts(turn, prepared.target, sent, other)
        if reported is None:
            usages = cache.estimate(sent_forecast, output), cache.estimate(other_forecast, output)
        elif reported.is_sum:
            estimate = cache.estimate(other_forecast, output)
            if turn.options.shadow or not prepared.frame.offers_tool:
                estimate = _moved(reported, cache.estimate(sent_forecast, 0), estimate)
            usages = reported, estimate
        else:
            reported = replace(reported, completion_tokens=output)
            has_media = any(message.media_tokens for message in sent.outline.messages)
            taught = cache.taught(sent_forecast, reported, is_counted_exactly=not has_media)
            await self._keep(prepared.target, cache.habits, taught.habits)
            shared = sent.outline.shared_with(other.outline)
            usages = reported, taught.beside(sent_forecast, reported, other_forecast, shared)
        with_proxy, without_proxy = reversed(usages) if turn.options.shadow else usages
        return Bill(with_proxy, without_proxy, reported is not None)

    async def bill_rescue(self, turn: Turn, prepared: Prepared, body: Json) -> Bill:
        """The model refused the client's prompt, so nobody knows how long its answer to the proxy's would have been."""
        cache = await self._cache(prepared.target)
        (forecast,) = await self._forecasts(turn, prepared.target, self._proxys(turn, prepared, body, cache))
        return Bill(cache.estimate(forecast, 0))

    def spending(
        self, turn: Turn, target: Target, spent: Usage | None, unaided: Usage | None, *, reported: bool
    ) -> Spending:
        if spent is None or unaided is None:
            return Spending()
        prices, tier = target.traits.price_list, Tier.of(turn.request.body)
        return Spending(
            prompt_tokens=spent.prompt_tokens,
            cached_tokens=spent.cached_tokens,
            completion_tokens=spent.completion_tokens,
            reported=reported,
            cost=prices.cost(spent, tier),
            cost_without_proxy=prices.cost(unaided, tier),
            relative_cost=prices.relative_cost(spent, tier),
            relative_cost_without_proxy=prices.relative_cost(unaided, tier),
            prompt_tokens_without_proxy=unaided.prompt_tokens,
        )

    async def _output_tokens(self, turn: Turn, answer: Answer, reported: Usage | None) -> int:
        """A stream that is cut short has reported, at most, the size of its first word."""
        given = reported.completion_tokens if reported else 0
        if (reported and answer.finish_reason) or not answer.items:
            return given
        reply = [read_message(entry) for entry in turn.request.format.entries_of_reply(answer.items)]
        tokenizer = turn.transcript.tokenizer
        counted = await compute_if_slow(lambda: sum(message.size(tokenizer) - FRAMING_TOKENS for message in reply))
        return max(given, counted)

    async def _cache(self, target: Target) -> Cache:
        key = _habits_key(target)
        if key not in self._habits:
            with Fallbacks().on_failure():
                if stored := (await self._store.get([key]))[0]:
                    self._habits[key] = decode(Habits, stored)
        return Cache(self._habits.get(key) or Habits(scale=target.limits.ratio), target.traits.shortest_cached)

    async def _keep(self, target: Target, before: Habits, after: Habits) -> None:
        self._habits[_habits_key(target)] = after
        if after.roughly != before.roughly:
            await self._store.apply([Put(_habits_key(target), encode(after))], HABIT_SECONDS)

    def _proxys(self, turn: Turn, prepared: Prepared, body: Json, cache: Cache) -> _Prompt:
        transcript, prompt = turn.transcript, prepared.prompt
        history = (
            transcript.messages[at] if at is not None and entry is transcript.raw[at] else self._read(entry)
            for at, entry in prompt.history
        )
        messages = [*map(self._read, prompt.system), *history]
        way = Way.SHADOW if turn.options.shadow else Way.PROXY
        return _prompt(way, turn, prepared.target, Request(body, None, turn.request.format), messages, cache)

    def _clients(self, turn: Turn, target: Target, cache: Cache) -> _Prompt:
        transcript, given = turn.transcript, turn.given or turn.request
        messages = list(map(self._read, given.messages)) if turn.given else [*transcript.system, *transcript.messages]
        return _prompt(Way.CLIENT, turn, target, given, messages, cache)

    def _read(self, entry: Json) -> Message:
        return read_message(entry, self._known)

    async def _forecasts(self, turn: Turn, target: Target, *prompts: _Prompt) -> list[Forecast]:
        """Each prompt is looked up in the cache of its way, and then left there."""
        if target.traits.prices is None:
            return [Forecast.of(prompt.outline, {}) for prompt in prompts]
        keys = [_keys(turn, target, prompt) for prompt in prompts]
        wanted = [key for of_prompt in keys for key in of_prompt.values()]
        stored = dict(zip(wanted, await self._store.get(wanted), strict=True))
        forecasts, writes = [], []
        for prompt, of_prompt in zip(prompts, keys, strict=True):
            found = {stop: _written(data, turn.time) for stop, key in of_prompt.items() if (data := stored[key])}
            forecasts.append(Forecast.of(prompt.outline, found))
            value = f"{prompt.outline.lead} {turn.time + prompt.cache_seconds:.0f}".encode()
            writes += [Put(of_prompt[stop], value) for stop in prompt.outline.written_after(found)]
        await self._store.apply(writes, min(DAY, turn.policy.retention))
        return forecasts


def _prompt(way: Way, turn: Turn, target: Target, request: Request, messages: list[Message], cache: Cache) -> _Prompt:
    tokenizer = turn.transcript.tokenizer
    kind = None if cache.habits.needs_no_markers else target.traits.markers
    marks = None
    if kind:
        stops_in = marker_stops if kind == "anthropic" else breakpoint_stops
        marks = {min(stop, len(messages)): is_long for stop, is_long in stops_in(request.format, request.body).items()}
    sizes = [request.schema_tokens(tokenizer), *(message.size(tokenizer) for message in messages)]
    system = next((at for at, message in enumerate(messages) if message.role not in SYSTEM_ROLES), len(messages))
    outline = Outline(request.schemas, messages, sizes, system, marks, REACH[kind])
    return _Prompt(way, outline, turn.cache_seconds(target.traits))


def _keys(turn: Turn, target: Target, prompt: _Prompt) -> Mapping[int, str]:
    owner = digest_of(turn.options.tenant, target.route.identity)[:16]
    return {stop: f"cached:{owner}:{prompt.way}:{name}" for stop, name in prompt.outline.names.items()}


def _written(data: bytes, now: float) -> Written:
    lead, _, warm_until = data.decode(errors="replace").partition(" ")
    return Written(lead, warm_until.isdecimal() and now <= int(warm_until))


def _habits_key(target: Target) -> str:
    return f"habits:{target.route.identity}"


def _moved(reported: Usage, sent: Usage, other: Usage) -> Usage:
    """The provider ran tools of its own, as it would have for either prompt. Only the first round differs."""
    return replace(
        reported,
        prompt_tokens=max(0, reported.prompt_tokens + other.prompt_tokens - sent.prompt_tokens),
        cached_tokens=max(0, reported.cached_tokens + other.cached_tokens - sent.cached_tokens),
        cache_write_tokens=max(0, reported.cache_write_tokens + other.cache_write_tokens - sent.cache_write_tokens),
    )
