"""How a model treats its cache, its reasoning and its window. LiteLLM's table and the model's name tell."""

import math
import re
from dataclasses import dataclass, replace
from typing import Literal

from context_mode.costs.prices import UNKNOWN_PRICES, PriceList, Prices
from context_mode.formats.format import Dialect
from context_mode.formats.message import Json
from context_mode.upstream.catalog import Catalog
from context_mode.upstream.route import Route

Version = tuple[float, float]

_CLAUDE = re.compile(r"claude-([a-z]+)-(?:(\d{1,2})(?:[.-](\d{1,2}))?(?!\d)|latest|preview)")
_GPT = re.compile(r"\bgpt-(\d{1,2})(?:\.(\d{1,2}))?(?!\d)")
_NEWEST: Version = (math.inf, 0)
# The first version of each family whose thinking is signed over all that came before it.
_FIRST_TO_BIND = {"fable": (5, 1), "mythos": (5, 2)}
_OTHERS_BIND_FROM = (5, 5)
_STOPS_AT_WINDOW_FROM = (4, 5)
_BREAKPOINTS_FROM = (5, 6)

# The usual lifetime and the long one. OpenAI promises half an hour for the first, and may keep an entry longer.
MARKED_CACHE_SECONDS = {"anthropic": (300, 3600), "openai": (3600, 43200)}
OTHER_CACHE_SECONDS = 86400
# OpenAI's, and the commonest in the table.
USUAL_SHORTEST_CACHED = 1024


@dataclass(frozen=True)
class Traits:
    markers: Literal["anthropic", "openai"] | None = None
    """Whose markers say where the cache is written. None for a cache that needs none."""
    binds_reasoning: bool = False
    stops_at_window: bool = False
    price_list: PriceList = UNKNOWN_PRICES
    cache_seconds: float = OTHER_CACHE_SECONDS
    """After this long without a request, the cache is taken to be cold."""
    shortest_cached: int = USUAL_SHORTEST_CACHED
    thinks: bool = False
    """It thinks unless told otherwise, and can be asked for low effort."""

    @property
    def prices(self) -> Prices | None:
        """Returns the relative prices of a short request, or None for a model that is free or has no known price."""
        return self.price_list.base


def traits_of(route: Route, catalog: Catalog) -> Traits:
    family = _of_family(route, catalog)
    shortest_cached = catalog.shortest_cached(route) or USUAL_SHORTEST_CACHED
    return replace(family, shortest_cached=shortest_cached, thinks=_thinks(family, catalog.entry(route)))


def dialect_of(route: Route, traits: Traits, marks_cache: bool = False, keeps_cache_long: bool = False) -> Dialect:
    of_route = route.provider, route.known_as.lower(), route.relay, route.params
    return Dialect(*of_route, traits.markers, traits.binds_reasoning, marks_cache, keeps_cache_long)


def _thinks(family: Traits, entry: Json) -> bool:
    if not entry:
        return family.markers == "openai"
    if family.markers == "anthropic":
        return bool(entry.get("thinking_always_on"))
    takes_low = entry.get("supports_low_reasoning_effort") is not False
    return bool(entry.get("supports_reasoning")) and takes_low and entry.get("default_reasoning_effort") != "none"


def _of_family(route: Route, catalog: Catalog) -> Traits:
    model, prices = route.known_as.lower(), catalog.price_list(route)
    if "claude" in model or (route.provider == "anthropic" and not route.relay):
        family, version = _claude_version(model)
        prices = catalog.family_prices(route) if family and not prices.is_known else prices
        binds = version >= _FIRST_TO_BIND.get(family, _OTHERS_BIND_FROM)
        return Traits(
            "anthropic", binds, version >= _STOPS_AT_WINDOW_FROM, prices, MARKED_CACHE_SECONDS["anthropic"][0]
        )
    match = _GPT.search(model)
    is_recent = bool(match and (int(match[1]), int(match[2] or 0)) >= _BREAKPOINTS_FROM)
    listed = catalog.takes_breakpoints(route)
    if is_recent if listed is None else listed:
        prices = prices if prices.is_known else catalog.family_prices(route)
        return Traits("openai", is_recent, False, prices, MARKED_CACHE_SECONDS["openai"][0])
    return Traits(None, is_recent, False, prices)


def _claude_version(model: str) -> tuple[str, Version]:
    if not (match := _CLAUDE.search(model)):
        return "", (0, 0)
    return match[1], (int(match[2]), int(match[3] or 0)) if match[2] else _NEWEST
