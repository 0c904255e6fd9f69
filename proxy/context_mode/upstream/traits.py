"""Tells how a model treats its cache, its reasoning and its window, from its name and from LiteLLM's table."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from statistics import median_low
from typing import Literal

from propcache.api import cached_property

from context_mode.costs.prices import FAMILY_PRICES, FRESH, PRICE_KEYS, UNKNOWN_PRICES, PriceList, Prices
from context_mode.formats.events import as_count
from context_mode.formats.format import Dialect
from context_mode.formats.message import Json
from context_mode.upstream.providers import SELF_HOSTED, litellm_file
from context_mode.upstream.routes import Route

# The usual lifetime and the long one. OpenAI promises half an hour for the first, and may keep an entry longer.
MARKED_CACHE_SECONDS = {"anthropic": (300, 3600), "openai": (3600, 43200)}
OTHER_CACHE_SECONDS = 86400
# OpenAI's, and the commonest in the table.
USUAL_SHORTEST_CACHED = 1024

_KEPT_KEYS = re.compile(
    f"{PRICE_KEYS}|max_(?:in|out)put_tokens|litellm_provider|mode|supports_prompt_cache_breakpoint"
    "|prompt_cache_min_tokens|supports_(?:low_)?reasoning(?:_effort)?|default_reasoning_effort|thinking_always_on"
)
_BEDROCK_API = re.compile(r"^(?:bedrock/)?(?:converse|converse_like|invoke)/")
_CLAUDE = re.compile(r"claude-([a-z]+)-(?:(\d{1,2})(?:[.-](\d{1,2}))?(?!\d)|latest|preview)")
_GPT = re.compile(r"\bgpt-(\d{1,2})(?:\.(\d{1,2}))?(?!\d)")
# The first version of each family whose thinking is signed over all that came before it.
_FIRST_TO_BIND = {"fable": (5, 1), "mythos": (5, 2)}
_OTHERS_BIND_FROM = (5, 5)
_STOPS_AT_WINDOW_FROM = (4, 5)
_BREAKPOINTS_FROM = (5, 6)


@dataclass(frozen=True)
class Catalog:
    """Holds LiteLLM's table of windows and prices, which is read from its package without importing it."""

    entries: Mapping[str, Json]

    @classmethod
    @cache
    def read(cls) -> "Catalog":
        table = json.loads(litellm_file("model_prices_and_context_window_backup.json").read_bytes())
        kept = set(filter(_KEPT_KEYS.fullmatch, {key for entry in table.values() for key in entry}))
        entries = {name: {key: entry[key] for key in kept & entry.keys()} for name, entry in table.items()}
        return cls({name: entries.get(entry.get("alias_of", name), {}) for name, entry in table.items()})

    def entry(self, route: Route) -> Json:
        """Returns what the table says of the route's model, by its exact name or that of a fine-tuned model's base."""
        model = _BEDROCK_API.sub("", route.known_as)
        names = [f"{route.provider}/{model}", model, model.removeprefix("openai/").removeprefix("anthropic/")]
        names += [":".join(model.split(":")[:2])] if model.startswith("ft:") else []
        return next(filter(None, map(self.entries.get, names)), {})

    def usual_window(self, route: Route) -> int:
        """Returns the median window of a model that is listed only under its providers' names, or 0."""
        return median_low(self._windows_by_model.get(route.known_as.rpartition("/")[2].lower(), [0]))

    @cached_property
    def _windows_by_model(self) -> Mapping[str, list[int]]:
        windows = defaultdict(list)
        for name, entry in self.entries.items():
            if entry.get("litellm_provider") not in SELF_HOSTED and (tokens := as_count(entry.get("max_input_tokens"))):
                windows[name.rpartition("/")[2].lower()].append(tokens)
        return windows

    def chat_models(self, provider: str) -> list[str]:
        names = (
            name
            for name, of in self.entries.items()
            if (of.get("litellm_provider"), of.get("mode")) == (provider, "chat")
        )
        return sorted({name.removeprefix(f"{provider}/") for name in names})

    def price_list(self, route: Route) -> PriceList:
        """Returns the route's own prices if it has any, and otherwise the table's."""
        return PriceList(route.info if FRESH in route.info else {**self.entry(route), **route.info})

    def family_prices(self, route: Route) -> PriceList:
        """Returns the proportions of the prices of an unlisted model: those of the newest listed version before it."""
        family, version = _family_and_version(route.known_as.rpartition("/")[2])
        listed = ((*_family_and_version(name), name) for name, entry in self.entries.items() if FRESH in entry)
        if earlier := [(number, name) for kind, number, name in listed if kind == family and number <= version]:
            return PriceList(self.entries[name := max(earlier)[1]], in_dollars=False, borrowed_from=name)
        return FAMILY_PRICES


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
    most_output: int | None = None
    thinks: bool = False
    """It thinks unless told otherwise, and can be asked for low effort."""

    @property
    def prices(self) -> Prices | None:
        """Returns the relative prices of a short request, or None for a model that is free or has no known price."""
        return self.price_list.base


def traits_of(route: Route, catalog: Catalog) -> Traits:
    model, entry, prices = route.known_as.lower(), catalog.entry(route), catalog.price_list(route)
    if "claude" in model or (route.provider == "anthropic" and not route.relay):
        match = _CLAUDE.search(model)
        version = (float(match[2] or math.inf), int(match[3] or 0)) if match else (0, 0)
        binds = version >= _FIRST_TO_BIND.get(match[1] if match else "", _OTHERS_BIND_FROM)
        traits = Traits(
            "anthropic", binds, version >= _STOPS_AT_WINDOW_FROM, thinks=bool(entry.get("thinking_always_on"))
        )
        has_family = bool(match)
    else:
        match = _GPT.search(model)
        is_recent = bool(match and (int(match[1]), int(match[2] or 0)) >= _BREAKPOINTS_FROM)
        has_family = bool(entry.get("supports_prompt_cache_breakpoint")) if entry else is_recent
        thinks = (
            entry.get("supports_reasoning", has_family and not entry)
            and entry.get("default_reasoning_effort") != "none"
        )
        takes_low = entry.get("supports_low_reasoning_effort") is not False
        traits = Traits("openai" if has_family else None, is_recent, thinks=bool(thinks and takes_low))
    return replace(
        traits,
        price_list=catalog.family_prices(route) if has_family and not prices.is_known else prices,
        cache_seconds=MARKED_CACHE_SECONDS[traits.markers][0] if traits.markers else OTHER_CACHE_SECONDS,
        shortest_cached=entry.get("prompt_cache_min_tokens") or USUAL_SHORTEST_CACHED,
        most_output=as_count(entry.get("max_output_tokens")),
    )


def dialect_of(route: Route, traits: Traits, marks_cache: bool = False, keeps_cache_long: bool = False) -> Dialect:
    of_route = route.provider, route.known_as.lower(), route.relay, route.params
    return Dialect(*of_route, traits.markers, traits.binds_reasoning, marks_cache, keeps_cache_long)


def _family_and_version(model: str) -> tuple[str, list[int]]:
    """Splits `claude-opus-5-6` into `claude-opus-` and 5.6. A date is no part of the version."""
    return re.sub(r"\d+(?:[.-]\d+)*", "", model), [int(part) for part in re.findall(r"\d+", model) if len(part) <= 2]
