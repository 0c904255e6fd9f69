"""Prices by step, tier and cache lifetime."""

from functools import cache

import pytest

from context_mode.costs.prices import FAMILY_PRICES, PriceList, Tier
from context_mode.formats.answer import Usage
from context_mode.upstream.routes import Route
from context_mode.upstream.traits import Catalog

PRICES = {
    "input_cost_per_token": 10,
    "input_cost_per_token_above_200k_tokens": 20,
    "output_cost_per_token": 50,
    "cache_read_input_token_cost": 1,
    "cache_creation_input_token_cost": 12.5,
    "cache_creation_input_token_cost_above_1hr": 20,
    "cache_creation_input_token_cost_above_1hr_above_200k_tokens": 40,
}
RANGES = [
    {"range": [0, 1000], "input_cost_per_token": 1, "output_cost_per_token": 2},
    {"range": [1000, 5000], "input_cost_per_token": 3, "output_cost_per_token": 4},
]
litellms_table = cache(Catalog.read)
CATALOG = Catalog({"acme/m": PRICES, "acme/ranged": {"tiered_pricing": RANGES}})


@pytest.mark.parametrize(
    ("info", "usage", "cost"),
    [
        ({}, Usage(100, 2, 60, 20), 20 * 10 + 60 * 1 + 20 * 12.5 + 2 * 50),
        ({}, Usage(200_001, 1), 200_001 * 20 + 50),
        ({}, Usage(100, 0, 0, 100, 30), 70 * 12.5 + 30 * 20),
        ({}, Usage(200_001, 0, 0, 1, 1), 200_000 * 20 + 40),
        ({}, Usage(150_000) + Usage(150_000), 300_000 * 10),
        ({"base_model": "ranged"}, Usage(1000, 10), 1000 + 10 * 2),
        ({"base_model": "ranged"}, Usage(1001, 10), 1001 * 3 + 10 * 4),
        ({"base_model": "ranged"}, Usage(9000), 9000 * 3),
        ({"input_cost_per_token": 3}, Usage(100, 2, 60, 20), 300),
        ({"input_cost_per_token": 0}, Usage(100), 0),
        ({"base_model": "unknown"}, Usage(100), None),
    ],
)
def test_cost_prices_reads_writes_and_long_prompts_with_the_routes_prices_first(info, usage, cost):
    assert CATALOG.price_list(Route("m", "m", "acme", info=info)).cost(usage) == cost


def listed(model, provider):
    return litellms_table().price_list(Route("m", model, provider))


def test_litellms_table_prices_a_cached_prompt_below_a_fresh_one():
    prices = listed("claude-sonnet-4-6", "anthropic")
    read, fresh, written = (prices.cost(Usage(1000, 0, *cache)) for cache in [(1000, 0), (0, 0), (0, 1000)])
    assert 0 < read < fresh < written < prices.cost(Usage(1000, 0, 0, 1000, 1000))


def test_litellms_table_prices_a_model_that_it_lists_only_by_range():
    prices = listed("qwen-flash", "dashscope")
    assert 0 < 3 * prices.cost(Usage(100_000)) < prices.cost(Usage(300_000))


@pytest.mark.parametrize(
    ("model", "size", "body", "lifetime", "read", "write"),
    [
        ("claude-opus-5-5", 50_000, {}, 300, 0.05, 1.25),
        ("claude-opus-5-5", 50_000, {}, 3600, 0.05, 2),
        ("claude-opus-5-5", 50_000, {"speed": "fast"}, 300, 0.1, 2.5),
        ("claude-haiku-5-5", 100_001, {}, 3600, 0.5, 10),
        ("gpt-5.6", 50_000, {"service_tier": "auto"}, 3600, 0.1, 1.25),
        ("gpt-5.6", 50_000, {"service_tier": ["odd"]}, 43200, 0.1, 2.5),
        ("gpt-5.6", 50_000, {"service_tier": "flex"}, None, 0.05, 0.625),
        ("gpt-5.6", 300_000, {"service_tier": "fast"}, None, 0.4, 5),
        ("gpt-5.4", 50_000, {}, 86400, 0.1, 1),
    ],
)
def test_relative_prices_follow_the_step_the_tier_and_the_lifetime(model, size, body, lifetime, read, write):
    prices = listed(model, "openai").relative(size, Tier.of(body), lifetime)
    assert (prices.read, prices.write) == pytest.approx((read, write))


def test_a_model_that_is_known_only_by_its_family_has_proportions_and_no_cost():
    assert FAMILY_PRICES.cost(Usage(100)) is None
    assert FAMILY_PRICES.relative_cost(Usage(100, 2, 60, 20, 10)) == 20 + 6 + 12.5 + 20 + 10


@pytest.mark.parametrize(
    ("model", "earlier"), [("claude-opus-5-9", "claude-opus-5-5"), ("gpt-5.9", "gpt-5.6"), ("claude-new-9", "")]
)
def test_an_unlisted_model_takes_the_proportions_of_the_version_before_it(model, earlier):
    listed = ("claude-opus-5", "claude-opus-5-5", "claude-opus-6", "claude-sonnet-5-8", "gpt-5.6", "gpt-5.8-mini")
    prices = Catalog(dict.fromkeys(listed, PRICES)).family_prices(Route("m", model, "anthropic"))
    assert (prices.borrowed_from, prices.cost(Usage(100)), prices.base.read) == (earlier, None, pytest.approx(0.1))


def test_a_free_model_has_no_relative_prices():
    assert PriceList({"input_cost_per_token": 0}).relative() is None
