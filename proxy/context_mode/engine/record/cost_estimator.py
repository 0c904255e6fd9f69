"""Prices a request twice: with the proxy and without it. One is what happened, and the other is an estimate.

For each conversation, the store remembers by their hashes which prefixes either way has left in the provider's cache.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from operator import sub

from cachetools import LRUCache

from context_mode.context.policy import DAY
from context_mode.costs.cache_model import LOOK_BACK, CacheContents, CachedPrefix, CacheModel, Forecast, Outline
from context_mode.costs.client_compaction import ClientCompaction, compacts_itself, usual_window
from context_mode.costs.prices import Prices, Tier
from context_mode.engine.turn import Prepared, Target, Turn
from context_mode.errors import DamagedRecordError
from context_mode.formats.answer import Answer, Usage
from context_mode.formats.entries import KnownMessages, read_message
from context_mode.formats.markers import breakpoint_stops, marker_stops
from context_mode.formats.message import FRAMING_TOKENS, SYSTEM_ROLES, Json, Message, digest_of
from context_mode.formats.request import Request
from context_mode.jobs import compute_if_slow
from context_mode.sessions.records import Baseline, Spending
from context_mode.storage.store import Change, Put, Timed, decode, encode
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

    proxy: CacheContents = field(default_factory=dict)
    client: CacheContents = field(default_factory=dict)
    scale: float | None = None
    """It is fixed once the client would have compacted, so that its earlier compactions stay where they were."""


def is_billed(answer: Answer, usage: Usage | None) -> bool:
    """Returns whether the provider charges for this answer. One that broke off is paid for, and a refusal is not."""
    return bool(answer.items or (usage and usage.prompt_tokens))


class CostEstimator:
    def __init__(self, known: KnownMessages, client_limit: int | None = None) -> None:
        self._known = known
        self._client_limit = client_limit
        self._models: LRUCache[str, CacheModel] = LRUCache(1024)
        # Conversations share their tools and system text.
        self._leads: LRUCache[tuple[object, ...], CachedPrefix] = LRUCache(4096)

    async def bill(self, turn: Turn, prepared: Prepared, body: Json, answer: Answer, billed: Usage | None) -> Bill:
        """Returns the usage either way. `body` is the proxy's, and `billed` is the usage of all its rounds."""
        target, is_shadow, traits = prepared.target, turn.options.shadow, prepared.target.traits
        output = await _output_tokens(turn, answer, billed)
        reported = billed if billed and billed.prompt_tokens else None
        evidence = replace(reported, completion_tokens=output) if reported and not reported.is_sum else None
        # A transcript holds only part of what its client sent after compacting.
        is_sent_known = not (is_shadow and turn.given)
        # A model with no price is taken to have no cache, until it reports a hit.
        assumed = CacheModel(traits.shortest_cached, target.limits.ratio, None if traits.prices else 0)
        model = self._models.get(target.route.identity, assumed)
        if evidence and is_sent_known and not any(message.media_tokens for message in turn.transcript.messages):
            model = model.with_count(prepared.tokens_before if is_shadow else prepared.layers.total, evidence)
            self._models[target.route.identity] = model

        usage = evidence or reported or Usage(round(prepared.tokens_before * model.scale), output)
        is_unchanged = not (prepared.prompt.changed or turn.given) and prepared.layers.total == prepared.tokens_before
        may_cache = (traits.prices or model.hit_rate) and usage.prompt_tokens >= model.minimum
        if is_unchanged and not (may_cache or usage.cached_tokens):
            return Bill(usage, usage, reported is not None)

        ours, theirs, shared, bill = await self._forecasts(turn, prepared, body, model)
        sent = theirs if is_shadow else ours
        if evidence:
            model = self._models[target.route.identity] = model.with_report(sent, evidence)

        def usage_of(prompt: Forecast) -> Usage:
            if reported and prompt is sent:
                return usage
            if evidence:
                return model.beside(sent, evidence, prompt, shared, is_sent_known=is_sent_known)
            if not reported or (prepared.offers_tool and not is_shadow):
                return model.estimate(prompt, output)
            return _with_first_round(reported, model.estimate(sent, 0), model.estimate(prompt, 0))

        window, baseline = target.limits.window, bill.baseline
        room = window and max(1, window - (turn.request.output_limit or 0) * target.limits.output_must_fit)
        if room and theirs.total * model.scale > room and not (baseline or (is_shadow and is_billed(answer, billed))):
            theirs, baseline = model.cheaper_way_to_fit(theirs, room, traits.prices or Prices()), "too_long"
        return Bill(usage_of(ours), usage_of(theirs), reported is not None, baseline, bill.client_summary, bill.changes)

    async def _forecasts(
        self, turn: Turn, prepared: Prepared, body: Json, model: CacheModel
    ) -> tuple[Forecast, Forecast, int, Bill]:
        """Returns the proxy's forecast, the client's, the size of their common prefix, and a bill without usage."""
        target, is_shadow, transcript = prepared.target, turn.options.shadow, turn.transcript
        markers = None if model.needs_no_markers else target.traits.markers
        read = partial(read_message, known=self._known)
        history = (
            transcript.messages[at] if at is not None and entry is transcript.raw[at] else read(entry)
            for at, entry in prepared.prompt.history
        )
        sent = Request(body, None, turn.request.format)
        ours = _outline(turn, sent, [*map(read, prepared.prompt.system), *history], markers)
        given = list(map(read, turn.given.messages)) if turn.given else [*transcript.system, *transcript.messages]
        whole = theirs = _outline(turn, turn.given or turn.request, given, markers)

        key = f"cached:{digest_of(turn.session.id, target.route.identity, *transcript.prefixes[1:2])}"
        caches, summary = _Caches(), Usage()
        with suppress(DamagedRecordError):
            caches = decode(_Caches, (await turn.store.get([key]))[0] or b"{}")
        # In shadow mode the client does compact itself, and its requests show that.
        if compaction := None if is_shadow else self._client_compaction(turn, target):
            is_new = prepared.compacted and not (turn.session.latest or caches.client)
            theirs, summarised = compaction.applied_to(whole, caches.scale or model.scale, is_new=is_new)
            caches.scale = None if theirs is whole else caches.scale or model.scale
            for stretch in summarised:
                forecast, _ = self._forecast(turn, target, stretch, caches.client, is_clients=True)
                summary += model.estimate(replace(forecast, written_to=forecast.warm), round(compaction.summary))
        proxy, caches.proxy = self._forecast(turn, target, ours, caches.proxy, is_clients=False)
        client, caches.client = self._forecast(turn, target, theirs, caches.client, is_clients=True)
        change = Timed(Put(key, encode(caches)), min(DAY, turn.policy.retention))
        bill = Bill(Usage(), Usage(), False, "" if theirs is whole else "client_compaction", summary, [change])
        return proxy, client, theirs.shared_with(ours) if is_shadow else ours.shared_with(theirs), bill

    def _forecast(
        self, turn: Turn, target: Target, prompt: Outline, cache: CacheContents, *, is_clients: bool
    ) -> tuple[Forecast, CacheContents]:
        """Returns what the prompt would find in `cache`, and what that would hold afterwards."""
        traits, lifetime = target.traits, turn.cache_seconds(target.traits)
        if is_clients and traits.markers:
            # The proxy may have chosen a longer lifetime than the client asks for.
            lifetime = turn.cache_seconds(replace(traits, cache_seconds=MARKED_CACHE_SECONDS[traits.markers][0]))
        lead = turn.options.tenant, target.route.identity, turn.options.shadow, is_clients, prompt.lead
        if shared := self._leads.get(lead):
            cache = {**cache, prompt.lead: max(shared, cache.get(prompt.lead, shared))}
        forecast, left = prompt.sent_to(cache, turn.time, lifetime)
        if prompt.lead in left:
            self._leads[lead] = left[prompt.lead]
        return forecast, left

    def _client_compaction(self, turn: Turn, target: Target) -> ClientCompaction | None:
        caller, model = turn.options.caller, target.route.known_as
        headers, setting = dict((*caller.labels, *caller.protocol)), turn.policy.client_compacts
        if not (compacts_itself(headers.get("user-agent", "")) if setting is None else setting):
            return None
        limit = self._client_limit if isinstance(setting, bool | None) else setting
        assumed = limit or usual_window(model, headers.get("anthropic-beta", ""))
        return ClientCompaction.usual(model, min(assumed, target.limits.window or assumed), limit)


def _outline(turn: Turn, request: Request, messages: Sequence[Message], markers: str | None) -> Outline:
    """Describes a prompt to the model of the cache. `markers` says whose cache markers count."""
    tokenizer = turn.transcript.tokenizer
    start = next((at for at, message in enumerate(messages) if message.role not in SYSTEM_ROLES), len(messages))
    system, history, stops = messages[:start], messages[start:], None
    if markers:
        found = (marker_stops if markers == "anthropic" else breakpoint_stops)(request.format, request.body)
        stops = {min(max(0, stop - start), len(history)): is_long for stop, is_long in found.items()}
    replies = [message.role == "assistant" for message in history]
    # The client's own history is the long one, and its transcript has already added up its sizes.
    offsets = turn.transcript.offsets if request is turn.request and len(history) == len(turn.transcript) else ()
    return Outline(
        lead=digest_of(*request.schemas, *(message.digest for message in system))[:12],
        lead_tokens=request.schema_tokens(tokenizer) + sum(message.size(tokenizer) for message in system),
        digests=[message.digest for message in history],
        sizes=list(map(sub, offsets[1:], offsets)) if offsets else [message.size(tokenizer) for message in history],
        requests=[at for at in range(1, len(history)) if replies[at] and not replies[at - 1]],
        markers=stops,
        look_back=LOOK_BACK[markers],
    )


async def _output_tokens(turn: Turn, answer: Answer, billed: Usage | None) -> int:
    """Counts the reply unless the provider did. One that never came here is taken to be as long as the last."""
    given = billed.completion_tokens if billed and billed.prompt_tokens else 0
    if billed and billed.prompt_tokens and (answer.finish_reason or not answer.items):
        return given
    earlier = (message for message in reversed(turn.transcript.messages) if message.role == "assistant")
    entries = turn.request.format.entries_of_reply(answer.items) if answer.items else []
    reply = list(map(read_message, entries) if entries else islice(earlier, 1))
    # A stream that is cut short has reported only its first word.
    size = await compute_if_slow(lambda: sum(each.size(turn.transcript.tokenizer) - FRAMING_TOKENS for each in reply))
    return max(given, size)


def _with_first_round(reported: Usage, sent: Usage, other: Usage) -> Usage:
    """Swaps the first round of a sum. The provider ran tools of its own, as it would have for either prompt."""
    return replace(
        reported,
        prompt_tokens=max(0, reported.prompt_tokens + other.prompt_tokens - sent.prompt_tokens),
        cached_tokens=max(0, reported.cached_tokens + other.cached_tokens - sent.cached_tokens),
        cache_write_tokens=max(0, reported.cache_write_tokens + other.cache_write_tokens - sent.cache_write_tokens),
    )
