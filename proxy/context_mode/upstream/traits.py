"""Tells how a model treats its cache, its reasoning and its window, from its name and from LiteLLM's table."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from statistics import median_low
from typing import Literal

from context_mode.context.limits import Limits
from context_mode.costs.prices import FAMILY_PRICES, FRESH, PRICE_KEYS, UNKNOWN_PRICES, PriceList, Prices
from context_mode.formats.events import as_count
from context_mode.formats.format import Dialect
from context_mode.formats.message import Json
from context_mode.upstream.providers import OLLAMA, SELF_HOSTED, litellm_file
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
# OpenAI's models with these totals limit the prompt and the answer separately.
_SPLIT_TOTALS = (400_000, 1_050_000)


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

    def limits(self, route: Route) -> Limits:
        """Returns the listed window. A model that is listed only under its providers' names gets their median."""
        entry, model = self.entry(route), route.known_as.rpartition("/")[2].lower()
        namesakes = (each for name, each in self.entries.items() if name.rpartition("/")[2].lower() == model)
        hosted = (each for each in namesakes if each.get("litellm_provider") not in SELF_HOSTED)
        windows = [tokens for each in hosted if (tokens := as_count(each.get("max_input_tokens")))]
        tokens = as_count(entry.get("max_input_tokens")) or median_low(windows or [0])
        is_split = "gemini-" in model or tokens + (entry.get("max_output_tokens") or 0) in _SPLIT_TOTALS
        # For Ollama the table holds only the model's ceiling.
        return Limits(tokens, includes_output=not is_split) if tokens and route.provider not in OLLAMA else Limits()

    def chat_models(self, provider: str) -> list[str]:
        own = ((name, entry) for name, entry in self.entries.items() if entry.get("litellm_provider") == provider)
        return sorted({name.removeprefix(f"{provider}/") for name, entry in own if entry.get("mode") == "chat"})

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
    markers: Literal["anthropic", "openai"] | None
    if "claude" in model or (route.provider == "anthropic" and not route.relay):
        match = _CLAUDE.search(model)
        version = (float(match[2] or math.inf), int(match[3] or 0)) if match else (0, 0)
        markers, has_family, thinks = "anthropic", bool(match), entry.get("thinking_always_on")
        binds = version >= _FIRST_TO_BIND.get(match[1] if match else "", _OTHERS_BIND_FROM)
    else:
        version = (int(match[1]), int(match[2] or 0)) if (match := _GPT.search(model)) else (0, 0)
        binds = version >= _BREAKPOINTS_FROM
        has_family = bool(entry.get("supports_prompt_cache_breakpoint")) if entry else binds
        markers = "openai" if has_family else None
        reasons = entry.get("supports_reasoning") and entry.get("default_reasoning_effort") != "none"
        thinks = reasons and entry.get("supports_low_reasoning_effort") is not False if entry else has_family
    return Traits(
        markers=markers,
        binds_reasoning=binds,
        stops_at_window=markers == "anthropic" and version >= _STOPS_AT_WINDOW_FROM,
        price_list=catalog.family_prices(route) if has_family and not prices.is_known else prices,
        cache_seconds=MARKED_CACHE_SECONDS[markers][0] if markers else OTHER_CACHE_SECONDS,
        shortest_cached=entry.get("prompt_cache_min_tokens") or USUAL_SHORTEST_CACHED,
        most_output=as_count(entry.get("max_output_tokens")),
        thinks=bool(thinks),
    )


def dialect_of(route: Route, traits: Traits, marks_cache: bool = False, keeps_cache_long: bool = False) -> Dialect:
    of_route = route.provider, route.known_as.lower(), route.relay, route.params
    return Dialect(*of_route, traits.markers, traits.binds_reasoning, marks_cache, keeps_cache_long)


def _family_and_version(model: str) -> tuple[str, list[int]]:
    """Splits `claude-opus-5-6` into `claude-opus-` and 5.6. A date is no part of the version."""
    return re.sub(r"\d+(?:[.-]\d+)*", "", model), [int(part) for part in re.findall(r"\d+", model) if len(part) <= 2]
