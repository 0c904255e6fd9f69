"""A cost in uncached prompt tokens. It needs only the proportions of a model's prices, which its family tells."""

from context_mode.context.payback import Prices
from context_mode.formats.replies.answer import Usage

# Anthropic's one-hour write costs twice a fresh token, against 1.25 times for the usual one.
LONG_WRITE_PREMIUM = 0.75


def relative_cost(usage: Usage, prices: Prices) -> float:
    fresh = max(usage.prompt_tokens - usage.cached_tokens - usage.cache_write_tokens, 0)
    cache = usage.cached_tokens * prices.read + usage.cache_write_tokens * prices.write
    return fresh + cache + usage.long_cache_write_tokens * LONG_WRITE_PREMIUM + usage.completion_tokens * prices.output
