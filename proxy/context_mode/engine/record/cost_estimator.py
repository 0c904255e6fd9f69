"""Prices a request twice: with the proxy and without it. One is what happened, and the other is an estimate.

For each conversation, the store remembers by their hashes which prefixes either way has left in the provider's cache.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cachetools import LRUCache

from context_mode.context.policy import DAY
from context_mode.costs.cache_model import CachedPrefix, CacheModel, Forecast, Outline
from context_mode.costs.client_compaction import ClientCompaction, compacts_itself, usual_window
from context_mode.costs.prices import Prices, Tier
from context_mode.engine.record.outlines import client_outline, proxy_outline
from context_mode.engine.turn import Prepared, Target, Turn
from context_mode.errors import DamagedRecordError
from context_mode.formats.answer import Answer, Usage
from context_mode.formats.entries import KnownMessages, read_message
from context_mode.formats.markers import asked_lifetime
from context_mode.formats.message import FRAMING_TOKENS, Json, digest_of
from context_mode.jobs.computing import compute_if_slow
from context_mode.sessions.records import Baseline, Spending
from context_mode.storage.codec import decode, encode
from context_mode.storage.store import Change, Put, Store, Timed
from context_mode.upstream.traits import MARKED_CACHE_SECONDS


@dataclass(frozen=True)
class Bill:
    """The usage of one request with the proxy and without it."""

    with_proxy: Usage
    without_proxy: Usage
    reported: bool = False
    baseline: Baseline = ""
    client_summary: Usage = field(default_factory=Usage)
    """The call that the client would first have made, to compact its own history."""
    changes: Sequence[Change] = ()
    """What the request has left in the provider's cache, to be stored with its record."""

    def spending(self, turn: Turn, target: Target) -> Spending:
        prices, tier, spent = target.traits.price_list, Tier.of(turn.request.body), self.with_proxy
        if served := spent.service_tier or self.without_proxy.service_tier:
            tier = tier._replace(service_tier=served)
        alone = (self.without_proxy, self.client_summary)
        return Spending(
            prompt_tokens=spent.prompt_tokens,
            cached_tokens=spent.cached_tokens,
            completion_tokens=spent.completion_tokens,
            reported=self.reported,
            cost=prices.cost(spent, tier),
            cost_without_proxy=sum(prices.cost(each, tier) or 0 for each in alone) if prices.in_dollars else None,
            relative_cost=prices.relative_cost(spent, tier),
            relative_cost_without_proxy=sum(prices.relative_cost(each, tier) for each in alone),
            prompt_tokens_without_proxy=sum(each.prompt_tokens for each in alone),
            baseline=self.baseline,
        )


@dataclass
class _Caches:
    """What one conversation has left in the provider's cache, and what it would have left the other way."""

    proxy: dict[str, CachedPrefix] = field(default_factory=dict)
    client: dict[str, CachedPrefix] = field(default_factory=dict)
    scale: float | None = None
    """It is fixed once the client would have compacted, so that its earlier compactions stay where they were."""


class _Forecasts(NamedTuple):
    proxy: Forecast
    client: Forecast
    shared: int
    """The size of the prefix that the two prompts have in common."""
    baseline: Baseline
    client_summary: Usage
    change: Change


def is_billed(answer: Answer, usage: Usage | None) -> bool:
    """Returns whether the provider charges for this answer. One that broke off is paid for, and a refusal is not."""
    return bool(answer.items or (usage and usage.prompt_tokens))


class CostEstimator:
    def __init__(self, store: Store, known: KnownMessages, client_limit: int | None = None) -> None:
        self._store = store
        self._known = known
        self._client_limit = client_limit
        self._models: LRUCache[str, CacheModel] = LRUCache(1024)
        # Conversations share their tools and system text.
        self._leads: LRUCache[tuple[object, ...], CachedPrefix] = LRUCache(4096)

    async def bill(self, turn: Turn, prepared: Prepared, body: Json, answer: Answer, billed: Usage | None) -> Bill:
        """Returns the usage either way. `body` is the proxy's, and `billed` is the usage of all its rounds."""
        target, is_shadow, is_answered = prepared.target, turn.options.shadow, is_billed(answer, billed)
        reported = billed if billed and billed.prompt_tokens else None
        output = await _output_tokens(turn, answer, reported) if is_answered else _last_reply_tokens(turn)
        # A transcript holds only part of what its client sent after compacting.
        is_sent_known = not (is_shadow and turn.given)
        model = self._models.get(target.route.identity) or _assumed_model(target)
        if reported and not reported.is_sum:
            reported = replace(reported, completion_tokens=output)
            if is_sent_known and not any(message.media_tokens for message in turn.transcript.messages):
                model = model.with_count(prepared.tokens_before if is_shadow else prepared.layers.total, reported)
                self._models[target.route.identity] = model

        usage = reported or Usage(round(prepared.tokens_before * model.scale), output)
        is_unchanged = not (prepared.prompt.changed or turn.given) and prepared.layers.total == prepared.tokens_before
        may_cache = (target.traits.prices or model.hit_rate) and usage.prompt_tokens >= model.minimum
        if is_unchanged and not (may_cache or usage.cached_tokens):
            return Bill(usage, usage, reported is not None)

        prompts = await self._forecasts(turn, prepared, body, model)
        sent = prompts.client if is_shadow else prompts.proxy
        if reported and not reported.is_sum:
            model = self._models[target.route.identity] = model.with_report(sent, reported)

        def usage_of(prompt: Forecast) -> Usage:
            if reported is None:
                return model.estimate(prompt, output)
            if prompt is sent:
                return reported
            if not reported.is_sum:
                return model.beside(sent, reported, prompt, prompts.shared, is_sent_known=is_sent_known)
            if prepared.offers_tool and not is_shadow:
                return model.estimate(prompt, output)
            return _with_first_round(reported, model.estimate(sent, 0), model.estimate(prompt, 0))

        alone, baseline, room = prompts.client, prompts.baseline, _prompt_room(turn, target)
        if room and alone.total * model.scale > room and not (baseline or (is_shadow and is_answered)):
            alone, baseline = model.cheaper_way_to_fit(alone, room, target.traits.prices or Prices()), "too_long"
        return Bill(
            usage_of(prompts.proxy),
            usage_of(alone),
            reported is not None,
            baseline,
            prompts.client_summary,
            [prompts.change],
        )

    async def _forecasts(self, turn: Turn, prepared: Prepared, body: Json, model: CacheModel) -> _Forecasts:
        target, is_shadow = prepared.target, turn.options.shadow
        markers = None if model.needs_no_markers else target.traits.markers
        ours = proxy_outline(turn, prepared, body, markers, self._known)
        whole = theirs = client_outline(turn, markers, self._known)
        key = f"cached:{digest_of(turn.session.id, target.route.identity, *turn.transcript.prefixes[1:2])}"
        caches, summary = await self._load(key), Usage()
        # In shadow mode the client does compact itself, and its requests show that.
        if compaction := None if is_shadow else self._client_compaction(turn, target):
            is_new = prepared.compacted and not (turn.session.latest or caches.client)
            theirs, summarised = compaction.applied_to(whole, caches.scale or model.scale, is_new=is_new)
            caches.scale = None if theirs is whole else caches.scale or model.scale
            for stretch in summarised:
                forecast = self._forecast(turn, target, stretch, dict(caches.client), is_clients=True)
                summary += model.estimate(replace(forecast, written_to=forecast.warm), round(compaction.summary))
        return _Forecasts(
            proxy=self._forecast(turn, target, ours, caches.proxy, is_clients=False),
            client=self._forecast(turn, target, theirs, caches.client, is_clients=True),
            shared=theirs.shared_with(ours) if is_shadow else ours.shared_with(theirs),
            baseline="" if theirs is whole else "client_compaction",
            client_summary=summary,
            change=Timed(Put(key, encode(caches)), min(DAY, turn.policy.retention)),
        )

    async def _load(self, key: str) -> _Caches:
        with suppress(DamagedRecordError):
            if stored := (await self._store.get([key]))[0]:
                return decode(_Caches, stored)
        return _Caches()

    def _forecast(
        self, turn: Turn, target: Target, prompt: Outline, cache: dict[str, CachedPrefix], *, is_clients: bool
    ) -> Forecast:
        """Looks the prompt up in `cache`, and leaves it there."""
        traits, lifetime = target.traits, turn.cache_seconds(target.traits)
        if is_clients and traits.markers:
            # The proxy may have chosen a longer lifetime than the client asks for.
            asked = asked_lifetime(turn.request.format, turn.request.body)
            lifetime = turn.policy.cache_lifetime or asked or MARKED_CACHE_SECONDS[traits.markers][0]
        lead = turn.options.tenant, target.route.identity, turn.options.shadow, is_clients, prompt.lead
        if shared := self._leads.get(lead):
            cache[prompt.lead] = max(shared, cache.get(prompt.lead, shared))
        forecast, left = prompt.sent_to(cache, turn.time, lifetime)
        cache.clear()
        cache.update(left)
        if prompt.lead in left:
            self._leads[lead] = left[prompt.lead]
        return forecast

    def _client_compaction(self, turn: Turn, target: Target) -> ClientCompaction | None:
        caller, model = turn.options.caller, target.route.known_as
        headers, setting = dict((*caller.labels, *caller.protocol)), turn.policy.client_compacts
        if not (compacts_itself(headers.get("user-agent", "")) if setting is None else setting):
            return None
        limit = self._client_limit if isinstance(setting, bool | None) else setting
        assumed = limit or usual_window(model, headers.get("anthropic-beta", ""))
        return ClientCompaction.usual(model, min(assumed, target.limits.window or assumed), limit)


def _assumed_model(target: Target) -> CacheModel:
    """A model with no price is taken to have no cache, until it reports a hit."""
    return CacheModel(target.traits.shortest_cached, target.limits.ratio, None if target.traits.prices else 0)


def _prompt_room(turn: Turn, target: Target) -> int | None:
    limits = target.limits
    return limits.window and max(1, limits.window - (turn.request.output_limit or 0) * limits.output_must_fit)


async def _output_tokens(turn: Turn, answer: Answer, reported: Usage | None) -> int:
    """Counts the reply unless the provider did. A stream that is cut short has reported only its first word."""
    given = reported.completion_tokens if reported else 0
    if (reported and answer.finish_reason) or not answer.items:
        return given
    reply = [read_message(entry) for entry in turn.request.format.entries_of_reply(answer.items)]
    tokenizer = turn.transcript.tokenizer
    counted = await compute_if_slow(lambda: sum(message.size(tokenizer) - FRAMING_TOKENS for message in reply))
    return max(given, counted)


def _last_reply_tokens(turn: Turn) -> int:
    """Guesses the length of an answer that never came here."""
    replies = (message for message in reversed(turn.transcript.messages) if message.role == "assistant")
    return next((reply.size(turn.transcript.tokenizer) - FRAMING_TOKENS for reply in replies), 0)


def _with_first_round(reported: Usage, sent: Usage, other: Usage) -> Usage:
    """Swaps the first round of a sum. The provider ran tools of its own, as it would have for either prompt."""
    return replace(
        reported,
        prompt_tokens=max(0, reported.prompt_tokens + other.prompt_tokens - sent.prompt_tokens),
        cached_tokens=max(0, reported.cached_tokens + other.cached_tokens - sent.cached_tokens),
        cache_write_tokens=max(0, reported.cache_write_tokens + other.cache_write_tokens - sent.cache_write_tokens),
    )
