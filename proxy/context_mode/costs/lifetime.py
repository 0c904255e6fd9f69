"""Chooses between a provider's two cache lifetimes, from the pauses that a session has made.

The long lifetime costs more for each token written, and saves a rewrite after each pause that only it outlasts. A
session keeps the balance of the two. It changes lifetime only when its cache is being rewritten anyway.
"""

from dataclasses import dataclass

from context_mode.costs.prices import Prices


@dataclass(frozen=True)
class Lifetime:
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
