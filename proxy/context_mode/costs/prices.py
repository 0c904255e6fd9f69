"""Gives a model's prices, by the size of the prompt, the service tier and the lifetime of the cache."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from cachetools import LRUCache

from context_mode.formats.answer import Usage
from context_mode.formats.message import Json

# These are the keys of LiteLLM's table. A suffix gives the price past a step, in a service tier, or both.
FRESH, OUTPUT = "input_cost_per_token", "output_cost_per_token"
READ, WRITE = "cache_read_input_token_cost", "cache_creation_input_token_cost"
_LONG_WRITES = {3600.0: f"{WRITE}_above_1hr", 43200.0: f"{WRITE}_above_12hr"}
_RANGES, _MULTIPLIERS = "tiered_pricing", "provider_specific_entry"
PRICE_KEYS = rf"(?:{FRESH}|{OUTPUT}|{READ}|{WRITE})(?!.*_batches).*|{_RANGES}|{_MULTIPLIERS}"
_STEP = re.compile(rf"{FRESH}_above_(\d+)k_tokens")


@dataclass(frozen=True)
class Prices:
    """The price of each kind of token. The defaults are for a model of which nothing is known."""

    read: float = 1.0
    write: float = 1.0
    output: float = 4.0
    fresh: float = 1.0
    """A prompt token that is neither read from the cache nor written to it."""
    long_write: float = 2.0

    def cost(self, usage: Usage) -> float:
        return (
            max(usage.prompt_tokens - usage.cached_tokens - usage.cache_write_tokens, 0) * self.fresh
            + usage.cached_tokens * self.read
            + max(usage.cache_write_tokens - usage.long_cache_write_tokens, 0) * self.write
            + usage.long_cache_write_tokens * self.long_write
            + usage.completion_tokens * self.output
        )

    def times(self, factor: float) -> "Prices":
        return Prices(**{kind: price * factor for kind, price in vars(self).items()})


class Tier(NamedTuple):
    """The fields of a request that change its prices."""

    service_tier: str = ""
    speed: str = ""
    inference_geo: str = ""

    @classmethod
    def of(cls, body: Json) -> "Tier":
        return cls(*(value[:32] if isinstance(value := body.get(name), str) else "" for name in cls._fields))


STANDARD = Tier()


class PriceList:
    """All the prices of one model. `entry` has the keys of LiteLLM's table, and is empty if no price is known."""

    def __init__(self, entry: Mapping[str, Any], *, in_dollars: bool = True, borrowed_from: str = "") -> None:
        self.borrowed_from = borrowed_from
        """The earlier version whose prices stand in for those of a model that is not listed."""
        self._entry = entry
        self._ranges = sorted((each for each in entry.get(_RANGES) or () if "range" in each), key=_end_of_range)
        self._steps = sorted(1000 * int(step[1]) for key in entry if (step := _STEP.fullmatch(key)))
        self._limits = [*self._steps, *map(_end_of_range, self._ranges)]
        self._long_writes = [key for key in _LONG_WRITES.values() if key in entry] or [_LONG_WRITES[3600]]
        self._found: LRUCache[tuple[int, Tier], Prices] = LRUCache(32)
        self.is_known = FRESH in entry or bool(self._ranges)
        self.in_dollars = in_dollars and self.is_known
        self._unit = self.at(0).fresh
        self.base = self.relative()

    def at(self, prompt_tokens: int, tier: Tier = STANDARD) -> Prices:
        """Returns the prices of a request. The size of its prompt chooses one step for all its tokens."""
        key = sum(prompt_tokens > limit for limit in self._limits), tier
        if key not in self._found:
            self._found[key] = self._look_up(prompt_tokens, tier)
        return self._found[key]

    def relative(self, prompt_tokens: int = 0, tier: Tier = STANDARD, lifetime: float | None = None) -> Prices | None:
        """Returns the prices as multiples of an uncached token of a short, standard prompt, so that sizes compare.

        `write` is the price for the cache `lifetime`, in seconds. The result is None for a free or unknown model.
        """
        if not self._unit:
            return None
        prices = self.at(prompt_tokens, tier).times(1 / self._unit)
        is_long = _LONG_WRITES.get(lifetime or 0) in self._long_writes
        return replace(prices, write=prices.long_write) if is_long else prices

    def cost(self, usage: Usage, tier: Tier = STANDARD) -> float | None:
        """Returns the cost in US dollars, or None if the model has no listed price."""
        return self._cost(usage, tier) if self.in_dollars else None

    def relative_cost(self, usage: Usage, tier: Tier = STANDARD) -> float:
        """Returns the cost in uncached tokens of a short, standard prompt. It is 0 for a free or unknown model."""
        return self._cost(usage, tier) / self._unit if self._unit else 0

    def _cost(self, usage: Usage, tier: Tier) -> float:
        return self.at(usage.context_tokens or usage.prompt_tokens, tier).cost(usage)

    def _look_up(self, prompt_tokens: int, tier: Tier) -> Prices:
        in_range = next((each for each in self._ranges if prompt_tokens <= _end_of_range(each)), None)
        entry = {**self._entry, **(in_range or (self._ranges or [{}])[-1])}
        passed = [f"_above_{step // 1000}k_tokens" for step in self._steps if prompt_tokens > step]
        step, service = "".join(passed[-1:]), "_priority" if tier.service_tier == "fast" else f"_{tier.service_tier}"

        def price(key: str) -> float | None:
            keys = (key + step + service, key + step if step else "", key + service, key)
            return next((float(entry[each]) for each in keys if isinstance(entry.get(each), int | float)), None)

        fresh, read = price(FRESH) or 0, price(READ)
        write = price(WRITE) or fresh
        long_write = next(filter(None, map(price, self._long_writes)), 2 * fresh if write > fresh else write)
        prices = Prices(fresh if read is None else read, write, price(OUTPUT) or 0, fresh, long_write)
        multipliers = entry.get(_MULTIPLIERS) or {}
        return prices.times(multipliers.get(tier.speed, 1) * multipliers.get(tier.inference_geo, 1))


def _end_of_range(prices: Json) -> float:
    return float(prices["range"][1])


UNKNOWN_PRICES = PriceList({})
# The newest models are often newer than the table. Claude and GPT have kept close to these proportions.
FAMILY_PRICES = PriceList({FRESH: 1, READ: 0.1, WRITE: 1.25, OUTPUT: 5}, in_dollars=False)


@dataclass(frozen=True)
class Lifetime:
    """A session's choice between a provider's two cache lifetimes, which changes only when the cache is rewritten.

    The long one costs more for each token written, and saves a rewrite after each pause that only it outlasts.
    """

    is_long: bool = False
    balance: float = 0
    """What the long lifetime would have saved so far, in uncached tokens."""
    counted: int = 0
    """The size of the client's history when the balance was last worked out."""

    def after_rewrite(self, prices: Prices, history: int, rewritten: int, *, avoidable: bool) -> "Lifetime":
        """Returns the choice for a request that rewrites so many tokens. The long lifetime would avoid some such."""
        surcharge = prices.long_write - prices.write
        stake = surcharge * rewritten
        balance = self.balance - surcharge * max(history - self.counted, 0)
        # A long spell without pauses must not outweigh all that the session does later.
        balance = max(balance - (0 if avoidable else stake), -stake)
        balance += (prices.write - prices.read) * rewritten if avoidable else 0
        # One pause proves nothing, so the change waits until the pauses would also have paid for the change itself.
        return Lifetime(balance > (0 if self.is_long else stake), balance, history)
