"""Decides whether a compaction that the window does not yet force would lower the bill.

It costs a rewrite of all that is kept, at the price of a cache write. Waiting costs a cache read of all that it would
drop, on every request. Nobody knows how long a session will go on, so the proxy waits until those reads have cost a
share of the rewrite. When the cache is cold, everything is written anyway, and a smaller prompt saves at once.
"""

from dataclasses import dataclass

from context_mode.context.boundaries import ends_task
from context_mode.context.transcript import Transcript
from context_mode.costs.prices import Prices

# The share of a rewrite that reads must have cost. A task may still need what it has read, so a cut there comes late.
WHEN_PERSON_SPEAKS = 0.2
INSIDE_TASK = 2.0
LEAST_GAIN = 0.2


@dataclass(frozen=True)
class Moment:
    """What is known of the provider's cache as a request arrives."""

    prices: Prices | None = None
    """None for a model that costs nothing, or whose prices are not known."""
    cold: bool = False

    def pays_because(self, transcript: Transcript, since: int, *, before: int, after: int) -> str | None:
        """Returns why a compaction pays now, if it does. The last was at `since`. Sizes are without system text."""
        if self.prices is None or before - after < LEAST_GAIN * before:
            return None
        if self.cold:
            return "the cache had gone cold"
        speaks = person_speaks(transcript)
        # A chat may come back to anything in it, and would then pay for it twice.
        if not (transcript.is_agentic or (speaks and ends_task(transcript, transcript.question or 0))):
            return None
        requests = (at for at in range(since, len(transcript)) if transcript.messages[at].role == "assistant")
        spent = self.prices.read * sum(max(0, before - transcript.tokens(at) - after) for at in requests)
        rewrite = (self.prices.write - self.prices.read) * after
        if spent < (WHEN_PERSON_SPEAKS if speaks else INSIDE_TASK) * rewrite:
            return None
        return "a task was finished" if speaks else "reading old steps had cost more than a rewrite"


def person_speaks(transcript: Transcript) -> bool:
    """Says whether the request brings a person's new words, and is not a step in a tool loop."""
    return transcript.question is not None and transcript.question >= transcript.answered
