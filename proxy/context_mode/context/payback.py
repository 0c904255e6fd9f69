"""Whether a compaction that the window does not yet force would lower the bill.

It costs a summary, and a rewrite of all that is kept. It saves a cache read of the folded messages on each later
request. A conversation is as likely as not to go on for as many requests as it has had, and only half of those are
counted on.
"""

from dataclasses import dataclass

from context_mode.context.boundaries import ends_task
from context_mode.context.transcript import Transcript
from context_mode.costs.prices import Prices
from context_mode.formats.message import RESULT_ROLES

# The summariser is sent no more of one tool result than about this.
SUMMARISED_RESULT_TOKENS = 400


@dataclass(frozen=True)
class Moment:
    """What is known of the provider's cache as a request arrives."""

    prices: Prices | None = None
    """None for a model that costs nothing, or whose prices are not known."""
    cold: bool = False

    def cheap_because(self, transcript: Transcript) -> str | None:
        if self.prices is None:
            return None
        if self.cold:
            return "the cache had gone cold"
        question = transcript.question
        is_new = question is not None and question >= transcript.answered
        return "a task was finished" if is_new and question and ends_task(transcript, question) else None

    def pays(self, transcript: Transcript, folded: range, *, before: int, after: int, summary: int) -> bool:
        """`before` and `after` are the sizes of head and tail. `summary` is 0 if no model is paid to write one."""
        prices = self.prices or Prices()
        later_requests = sum(message.role == "assistant" for message in transcript.messages) / 2
        saving = (prices.write if self.cold else prices.read) * before + later_requests * prices.read * (before - after)
        cost = prices.write * after
        if summary:
            cost += sum(_summarised_tokens(transcript, at) for at in folded) + prices.output * summary
        return saving > cost


def _summarised_tokens(transcript: Transcript, position: int) -> int:
    size = transcript.tokens(position, position + 1)
    return min(size, SUMMARISED_RESULT_TOKENS) if transcript.messages[position].role in RESULT_ROLES else size
