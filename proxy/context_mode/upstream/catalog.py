"""LiteLLM's table of windows and prices, read from its package without importing it or fetching anything."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Any

from propcache.api import cached_property

from context_mode.context.payback import Prices
from context_mode.formats.events import as_count
from context_mode.formats.message import Json
from context_mode.formats.replies.answer import Usage
from context_mode.upstream.providers import SELF_HOSTED, litellm_file
from context_mode.upstream.route import Route

_FRESH, _OUTPUT = "input_cost_per_token", "output_cost_per_token"
_READ, _WRITE = "cache_read_input_token_cost", "cache_creation_input_token_cost"
# Anthropic's longer lifetime, and OpenAI's.
_LONG_WRITES = (f"{_WRITE}_above_1hr", f"{_WRITE}_above_12hr")
_PRICES = "|".join((_FRESH, _OUTPUT, _READ, _WRITE, *_LONG_WRITES))
_BREAKPOINTS = "supports_prompt_cache_breakpoint"
_SHORTEST_CACHED = "prompt_cache_min_tokens"
_THINKING = "supports_(?:low_)?reasoning(?:_effort)?|default_reasoning_effort|thinking_always_on"
_FACTS = f"max_(?:in|out)put_tokens|litellm_provider|mode|tiered_pricing|{_BREAKPOINTS}|{_SHORTEST_CACHED}|{_THINKING}"
_KEPT = re.compile(rf"(?:{_PRICES})(?:_above_\d+k_tokens)?|{_FACTS}")
_BEDROCK_API = re.compile(r"^(?:bedrock/)?(?:converse|converse_like|invoke)/")
_TIER = re.compile(rf"{_FRESH}(_above_(\d+)k_tokens)")


@dataclass(frozen=True)
class Catalog:
    entries: Mapping[str, Json]

    @classmethod
    def read(cls) -> "Catalog":
        table = json.loads(litellm_file("model_prices_and_context_window_backup.json").read_bytes())
        kept = set(filter(_KEPT.fullmatch, {key for entry in table.values() for key in entry}))
        entries = {name: {key: entry[key] for key in kept & entry.keys()} for name, entry in table.items()}
        return cls({name: entries.get(entry.get("alias_of", name), {}) for name, entry in table.items()})

    def entry(self, route: Route) -> Json:
        """Only a model's exact name counts: a guessed price is worse than none."""
        model = _BEDROCK_API.sub("", route.known_as)
        names = [f"{route.provider}/{model}", model, model.removeprefix("openai/").removeprefix("anthropic/")]
        if model.startswith("ft:"):
            names.append(":".join(model.split(":")[:2]))
        return next((entry for name in names if (entry := self.entries.get(name))), {})

    def usual_window(self, route: Route) -> int | None:
        """For a model that is listed only under its providers' names: the middle of the windows that they give it."""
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

    def cost(self, route: Route, usage: Usage) -> float | None:
        """In US dollars. The size of the prompt chooses one tier for the whole request."""
        prices = self._prices(route, usage.context_tokens or usage.prompt_tokens)
        if _FRESH not in prices:
            return None
        fresh = prices[_FRESH]
        write = prices.get(_WRITE) or fresh
        long_write = next(filter(None, map(prices.get, _LONG_WRITES)), write)
        return float(
            max(usage.prompt_tokens - usage.cached_tokens - usage.cache_write_tokens, 0) * fresh
            + usage.cached_tokens * prices.get(_READ, fresh)
            + max(usage.cache_write_tokens - usage.long_cache_write_tokens, 0) * write
            + usage.long_cache_write_tokens * long_write
            + usage.completion_tokens * prices.get(_OUTPUT, 0)
        )

    def relative_prices(self, route: Route) -> Prices | None:
        """None for a model that is free, or has no known price."""
        prices = self._prices(route, 0)
        if not (fresh := prices.get(_FRESH)):
            return None
        return Prices(
            read=prices.get(_READ, fresh) / fresh,
            write=(prices.get(_WRITE) or fresh) / fresh,
            output=prices.get(_OUTPUT, 0) / fresh,
        )

    def shortest_cached(self, route: Route) -> int | None:
        return self.entry(route).get(_SHORTEST_CACHED)

    def takes_breakpoints(self, route: Route) -> bool | None:
        """None for a model that the table does not list."""
        entry = {**self.entry(route), **route.info}
        return bool(entry.get(_BREAKPOINTS)) if _BREAKPOINTS in entry or "litellm_provider" in entry else None

    def _prices(self, route: Route, prompt_tokens: int) -> Mapping[str, Any]:
        """The route's own prices are never mixed with the table's."""
        listed = {} if _FRESH in route.info else self.entry(route)
        prices = {**listed, **_in_range(listed.get("tiered_pricing") or (), prompt_tokens), **route.info}
        tiers = ((int(tier[2]) * 1000, tier[1]) for key in prices if (tier := _TIER.fullmatch(key)))
        _, suffix = max((tier for tier in tiers if prompt_tokens > tier[0]), default=(0, ""))
        return prices | {key.removesuffix(suffix): price for key, price in prices.items() if key.endswith(suffix)}


def _in_range(tiers: Sequence[Json], prompt_tokens: int) -> Json:
    """The table's other way to state tiers. A prompt beyond them all takes the last."""
    ordered = sorted((tier for tier in tiers if "range" in tier), key=lambda tier: tier["range"][1])
    return next((tier for tier in ordered if prompt_tokens <= tier["range"][1]), ordered[-1] if ordered else {})
