"""Keeps what is known of each model: its limits as stated and as its answers correct them, and what it has refused.

Replicas share what is learned. Tenants do not, so that no caller can teach another a wrong value.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from cachetools import LRUCache

from context_mode.context.limits import AGREEING_SAMPLES, Limits, Sample, Script, ratio_after, script_of, window_after
from context_mode.costs.prices import Lifetime
from context_mode.engine.models.lifetimes import lifetime_key, with_lifetime
from context_mode.engine.turn import Prepared, Target, Turn
from context_mode.fallbacks import Fallback
from context_mode.formats.answer import Usage
from context_mode.formats.message import Json, digest_of
from context_mode.sessions.keys import DEFAULT_TENANT
from context_mode.storage.store import Put, Store, decode, encode
from context_mode.upstream.gateway import Gateway
from context_mode.upstream.routes import Route
from context_mode.upstream.traits import Traits

# A server may come back with a larger window, and then only forgetting finds that out.
LEARNED_SECONDS = 86400
# A refusal may have had another cause, and to try again costs only a refused request.
REFUSED_SECONDS = 3600


@dataclass(frozen=True)
class Learned:
    window: int | None = None
    includes_output: bool = False
    ratios: dict[Script, float] = field(default_factory=dict)
    output_must_fit: bool = False
    binds_reasoning: bool = False
    media_bytes: int | None = None
    samples: dict[Script, tuple[Sample, ...]] = field(default_factory=dict)
    """The last usage figures, since the first that disagreed with the rest of this."""
    refused: dict[str, float] = field(default_factory=dict)
    """By format and name, when each of the proxy's additions was refused."""


class KnownModels:
    """Makes a route's `Target`, and learns from the answers that it gets."""

    def __init__(self, store: Store, gateway: Gateway, configured: int | None) -> None:
        self._store, self._gateway, self._configured = store, gateway, configured
        self._last_read: LRUCache[str, Learned] = LRUCache(1024)

    async def target(self, turn: Turn, route: Route, *, own_model: bool = True) -> Target:
        """Returns what is known of the route's model. A policy's window is meant only for the request's own."""
        limits = Limits((turn.policy.window if own_model else route.window) or self._configured)
        limits = limits if limits.window else await self._gateway.windows.limits(route, turn.options.caller)
        traits = self._gateway.traits(route)
        stated = replace(limits, stops_at_window=traits.stops_at_window)
        learned, lifetime = await self._read(turn, route, traits)
        limits = Limits(
            window=min(filter(None, (stated.window, learned.window)), default=None),
            includes_output=stated.includes_output or learned.includes_output,
            ratio=learned.ratios.get(script_of(turn.transcript), 1.0) if learned.ratios else 1.0,
            stops_at_window=stated.stops_at_window and not learned.output_must_fit,
            media_bytes=learned.media_bytes,
        )
        traits = replace(traits, binds_reasoning=True) if learned.binds_reasoning else traits
        target = Target(route, limits, stated, traits, refused=self.refused(turn, route))
        return with_lifetime(turn, target, lifetime) if lifetime else target

    def refused(self, turn: Turn, route: Route) -> frozenset[str]:
        """Returns the additions that the server has lately refused in the request's format."""
        since, prefix = turn.time - REFUSED_SECONDS, f"{turn.request.format.name}:"
        times = self._learned(turn, route).refused
        return frozenset(name.removeprefix(prefix) for name, time in times.items() if time > since)

    async def note_refused(self, turn: Turn, route: Route, additions: frozenset[str]) -> None:
        if additions:
            turn.fallbacks.add(Fallback.ADDITION_REFUSED)
            refused = {f"{turn.request.format.name}:{name}": turn.time for name in additions}
            await self._share(turn, route, refused=self._learned(turn, route).refused | refused)

    async def learn_from_usage(self, turn: Turn, prepared: Prepared, usage: Usage | None) -> None:
        route, limits = prepared.target.route, prepared.target.limits
        sample = Sample(prepared.layers.total, usage.prompt_tokens if usage and not usage.is_sum else 0)
        # A provider that bills refuses what it cannot take, so its low figure has another cause.
        if not sample.is_telling(limits.window) or (sample.was_cut and prepared.target.traits.prices):
            return
        script, learned, surprises = script_of(turn.transcript), self._learned(turn, route), sample.surprises(limits)
        if not (surprises or learned.samples.get(script)) or prepared.has_media:
            return
        samples = (*learned.samples.get(script, ()), sample)[-AGREEING_SAMPLES:] if surprises else ()
        ratios = learned.ratios | {script: ratio_after(samples, learned.ratios.get(script, 1.0))}
        window = window_after(samples) or learned.window
        await self._share(turn, route, window=window, ratios=ratios, samples=learned.samples | {script: samples})

    async def learn(self, turn: Turn, believed: Target, found: Target) -> None:
        """Shares what `found` knows that `believed` did not."""
        known, limits, learned = believed.limits, found.limits, self._learned(turn, believed.route)
        news: Json = {
            "window": limits.window != known.window and limits.window,
            "includes_output": limits.includes_output and not known.includes_output,
            "output_must_fit": known.stops_at_window and not limits.stops_at_window,
            "ratios": limits.ratio != known.ratio and learned.ratios | {script_of(turn.transcript): limits.ratio},
            "binds_reasoning": found.traits.binds_reasoning and not believed.traits.binds_reasoning,
            "media_bytes": limits.media_bytes != known.media_bytes and limits.media_bytes,
        }
        if news := {name: value for name, value in news.items() if value}:
            await self._share(turn, believed.route, **news)

    def _learned(self, turn: Turn, route: Route) -> Learned:
        return self._last_read.get(_key(turn, route)) or Learned()

    async def _share(self, turn: Turn, route: Route, **changes: Any) -> None:
        self._last_read[key := _key(turn, route)] = learned = replace(self._learned(turn, route), **changes)
        with turn.fallbacks.on_failure():
            await self._store.apply([Put(key, encode(learned))], LEARNED_SECONDS)

    async def _read(self, turn: Turn, route: Route, traits: Traits) -> tuple[Learned, Lifetime | None]:
        key, lifetime = _key(turn, route), None
        with turn.fallbacks.on_failure():
            stored, *chosen = await self._store.get(list(filter(None, [key, lifetime_key(turn, route, traits)])))
            self._last_read[key] = decode(Learned, stored) if stored else Learned()
            lifetime = decode(Lifetime, chosen[0]) if chosen and chosen[0] else None
        return self._last_read.get(key) or Learned(), lifetime


def _key(turn: Turn, route: Route) -> str:
    tenant = turn.options.tenant
    return f"limits:{route.identity}" if tenant == DEFAULT_TENANT else f"limits-of:{digest_of(tenant)}:{route.identity}"
