"""Chooses how long a session's prompt is cached. The choice is stored only at a pause or a compaction."""

from dataclasses import replace

from context_mode.costs.prices import Lifetime, Tier
from context_mode.engine.turn import Prepared, Target, Turn
from context_mode.formats.markers import named_lifetimes
from context_mode.formats.message import digest_of
from context_mode.storage.store import Put, encode
from context_mode.upstream.additions import with_additions
from context_mode.upstream.routes import Route
from context_mode.upstream.traits import MARKED_CACHE_SECONDS, Traits


def lifetime_key(turn: Turn, route: Route, traits: Traits) -> str | None:
    """Returns where the choice is stored, or None if there is none to make. A subscriber does not pay by the token."""
    is_ours = traits.markers and turn.policy.cache_markers and not turn.policy.cache_lifetime
    if is_ours and turn.session.latest and not turn.session.side and not turn.options.caller.is_subscriber(route):
        return f"cache-lifetime:{digest_of(turn.session.id, route.identity)}"
    return None


def with_lifetime(turn: Turn, target: Target, lifetime: Lifetime) -> Target:
    """Puts a choice in force. The long lifetime needs a client that names none, and a server that takes it."""
    request, target = turn.request, replace(target, lifetime=lifetime)
    if lifetime.is_long:
        additions = target.additions(turn, rewritten=False, stable=len(request.messages))
        is_asked = "ttl" in with_additions(request.body, additions, target.refused)[1]
        lifetime = replace(lifetime, is_long=is_asked and not named_lifetimes(request.format, request.body))
    seconds = MARKED_CACHE_SECONDS[str(target.traits.markers)][lifetime.is_long]
    return replace(target, lifetime=lifetime, traits=replace(target.traits, cache_seconds=seconds))


async def with_chosen_lifetime(turn: Turn, prepared: Prepared) -> Prepared:
    """Weighs the two lifetimes again, if the request follows a pause or a compaction."""
    target, latest, size = prepared.target, turn.session.latest, prepared.layers.total
    if not (latest and (key := lifetime_key(turn, target.route, target.traits))):
        return prepared
    short, long = MARKED_CACHE_SECONDS[str(target.traits.markers)]
    idle = turn.time - latest.time if turn.session.continues else 0
    prices = target.traits.price_list.relative(size, Tier.of(turn.request.body))
    if prices and (idle > short or prepared.compacted):
        rewritten = size if idle > short else size - prepared.layers.constraints
        avoidable = short < idle <= long
        chosen = target.lifetime.after_rewrite(prices, prepared.tokens_before, rewritten, avoidable=avoidable)
        with turn.fallbacks.on_failure():
            await turn.store.apply([Put(key, encode(chosen))], turn.policy.retention)
            return replace(prepared, target=with_lifetime(turn, target, chosen))
    return prepared
