"""Reads LiteLLM's table of windows and prices from its package, without importing it or fetching anything."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from statistics import median_low

from propcache.api import cached_property

from context_mode.costs.prices import FAMILY_PRICES, FRESH, PRICE_KEYS, PriceList
from context_mode.formats.events import as_count
from context_mode.formats.message import Json
from context_mode.upstream.providers import SELF_HOSTED, litellm_file
from context_mode.upstream.route import Route

_BREAKPOINTS = "supports_prompt_cache_breakpoint"
_SHORTEST_CACHED = "prompt_cache_min_tokens"
_THINKING = "supports_(?:low_)?reasoning(?:_effort)?|default_reasoning_effort|thinking_always_on"
_FACTS = f"max_(?:in|out)put_tokens|litellm_provider|mode|{_BREAKPOINTS}|{_SHORTEST_CACHED}|{_THINKING}"
_KEPT = re.compile(f"{PRICE_KEYS}|{_FACTS}")
_VERSION = re.compile(r"\d+(?:[.-]\d+)*")
_BEDROCK_API = re.compile(r"^(?:bedrock/)?(?:converse|converse_like|invoke)/")


@dataclass(frozen=True)
class Catalog:
    entries: Mapping[str, Json]

    @classmethod
    @cache
    def read(cls) -> "Catalog":
        table = json.loads(litellm_file("model_prices_and_context_window_backup.json").read_bytes())
        kept = set(filter(_KEPT.fullmatch, {key for entry in table.values() for key in entry}))
        entries = {name: {key: entry[key] for key in kept & entry.keys()} for name, entry in table.items()}
        return cls({name: entries.get(entry.get("alias_of", name), {}) for name, entry in table.items()})

    def entry(self, route: Route) -> Json:
        """Returns what the table says of the route's model, by its exact name."""
        model = _BEDROCK_API.sub("", route.known_as)
        names = [f"{route.provider}/{model}", model, model.removeprefix("openai/").removeprefix("anthropic/")]
        if model.startswith("ft:"):
            names.append(":".join(model.split(":")[:2]))
        return next((entry for name in names if (entry := self.entries.get(name))), {})

    def usual_window(self, route: Route) -> int | None:
        """Returns the median window of a model that is listed only under its providers' names."""
        windows = self._windows_by_model.get(route.known_as.rpartition("/")[2].lower())
        return median_low(windows) if windows else None

    @cached_property
    def _windows_by_model(self) -> Mapping[str, list[int]]:
        windows = defaultdict(list)
        for name, entry in self.entries.items():
            if entry.get("litellm_provider") not in SELF_HOSTED and (tokens := as_count(entry.get("max_input_tokens"))):
                windows[name.rpartition("/")[2].lower()].append(tokens)
        return dict(windows)

    def chat_models(self, provider: str) -> list[str]:
        entries = self.entries.items()
        names = (name for name, of in entries if of.get("litellm_provider") == provider and of.get("mode") == "chat")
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

    def shortest_cached(self, route: Route) -> int | None:
        return self.entry(route).get(_SHORTEST_CACHED)

    def takes_breakpoints(self, route: Route) -> bool | None:
        """Returns whether the model takes cache breakpoints, or None if the table does not list it."""
        entry = {**self.entry(route), **route.info}
        return bool(entry.get(_BREAKPOINTS)) if _BREAKPOINTS in entry or "litellm_provider" in entry else None


def _family_and_version(model: str) -> tuple[str, list[int]]:
    """Splits `claude-opus-5-6` into `claude-opus-` and 5.6. A date is no part of the version."""
    return _VERSION.sub("", model), [int(part) for part in re.findall(r"\d+", model) if len(part) <= 2]
