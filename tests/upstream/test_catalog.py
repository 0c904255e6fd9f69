import pytest

from context_mode.formats.replies.answer import Usage
from context_mode.upstream.catalog import Catalog
from context_mode.upstream.routes import Route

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
    assert CATALOG.cost(Route("m", "m", "acme", info=info), usage) == cost


def test_litellms_table_prices_a_cached_prompt_below_a_fresh_one():
    catalog, route = Catalog.read(), Route("m", "claude-sonnet-4-6", "anthropic")
    read, fresh, written = (catalog.cost(route, Usage(1000, 0, *cache)) for cache in [(1000, 0), (0, 0), (0, 1000)])
    assert 0 < read < fresh < written < catalog.cost(route, Usage(1000, 0, 0, 1000, 1000))


def test_litellms_table_prices_a_model_that_it_lists_only_by_range():
    catalog, route = Catalog.read(), Route("m", "qwen-flash", "dashscope")
    assert 0 < 3 * catalog.cost(route, Usage(100_000)) < catalog.cost(route, Usage(300_000))
