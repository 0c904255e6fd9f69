"""Shares out a window. All sizes are in the proxy's own tokens; `Limits.ratio` converts them."""

import math
from dataclasses import dataclass

from context_mode.context.limits import Limits
from context_mode.context.policy import Mode, Policy
from context_mode.errors import ContextLengthError

UNBOUNDED = 10**9
# Chat templates frame messages in slightly different ways.
MARGIN = 0.01
SMALLEST_ROOM = 16
# Unless the policy caps it, a summary may have this many tokens and this share of the window.
USUAL_SUMMARY_TOKENS, SUMMARY_GROWTH = 2000, 0.015


@dataclass(frozen=True)
class Budget:
    policy: Policy
    window: int
    prompt: int
    """The most that a prompt may count."""
    fixed: int
    """The system text and the tools, which are never cut."""
    has_tools: bool = False

    @classmethod
    def of(
        cls, policy: Policy, limits: Limits, fixed: int, output: int | None, has_tools: bool = False, newest: int = 0
    ) -> "Budget":
        """Works out a request's budget. A long answer is given up before any of the `newest` message's tokens are."""
        window = int((limits.window or UNBOUNDED) / limits.ratio)
        usable = int(window * (1 - MARGIN))
        if fixed + SMALLEST_ROOM > usable:
            raise ContextLengthError(
                f"The system text and tools take about {math.ceil(fixed * limits.ratio)} tokens and are never cut, "
                f"which leaves no room in this model's window of {limits.window}. Shorten them or use a larger model.",
                param="messages",
            )
        reserve = math.ceil(output / limits.ratio) if output else int(window * policy.budget.output)
        half = (usable - fixed) // 2
        if limits.stops_at_window or (has_tools and reserve > half):
            # An agent asks for the most that a model can write, and a step seldom takes a tenth of it.
            reserve = min(reserve, max(window // 8, int(window * policy.budget.output)))
        reserve = min(reserve, half)
        if (beside_newest := usable - fixed - newest - window // 8) >= window * policy.budget.output:
            reserve = min(reserve, beside_newest)
        prompt = usable - (reserve if limits.includes_output else 0)
        if policy.max_context:
            # The cap saves money; it must not refuse what the model would take.
            cap = max(int(policy.max_context / limits.ratio), 2 * fixed)
            window, prompt = min(window, cap), min(prompt, cap)
        return cls(policy, window, prompt, fixed, has_tools)

    @property
    def room(self) -> int:
        return self.prompt - self.fixed

    def share(self, part: float) -> int:
        """Returns a share of the window, scaled down where system text and tools have taken more than their own."""
        return int(part * min(self.window, 1.5 * self.room))

    @property
    def pins(self) -> int:
        return self.share(self.policy.budget.constraints)

    @property
    def working(self) -> int:
        return self.share(self.policy.budget.working)

    @property
    def tail(self) -> int:
        """Returns the size that a compaction aims to leave."""
        return self.share(min(self.policy.compaction.tail, self.policy.compaction.threshold / 4))

    def memory(self, mode: Mode, is_agent: bool) -> int:
        """Returns the summary's room. It is small in a chat with recall, which answers questions better."""
        if not mode.summarises:
            return 0
        summary, part = self.policy.summary, self.policy.budget.memory
        if mode.recalls and not is_agent:
            part = min(part, summary.share_beside_recall)
        most = USUAL_SUMMARY_TOKENS + int(SUMMARY_GROWTH * self.window)
        return min(most if summary.max_tokens is None else summary.max_tokens, self.share(part))

    def recall(self, mode: Mode) -> int:
        """Returns the room that is kept free for recall once there is a cut."""
        if not mode.recalls:
            return 0
        reserve = self.policy.recall.reserve / (2 if self.has_tools else 1)
        return min(self.policy.recall.max_tokens, int(reserve * self.room))

    @property
    def threshold(self) -> int:
        """Returns the size past which a compaction is due. Large system text raises it, or every turn would be."""
        part = self.policy.compaction.threshold
        return min(self.prompt, max(int(part * self.window), self.fixed + int(part * self.room)))

    def trigger(self, mode: Mode) -> int:
        """Returns the size past which a compaction is due once there has been one, and recall needs its room."""
        return min(self.threshold, self.prompt - self.recall(mode))

    @property
    def watermark(self) -> int:
        return min(self.prompt, int(self.policy.full.watermark * self.window))


def output_that_fits(limits: Limits, prompt_tokens: int, asked: int) -> int:
    """Returns the request's own token limit, lowered where the prompt leaves less."""
    if limits.window is None or not limits.output_must_fit:
        return asked
    left = limits.window - math.ceil(prompt_tokens * limits.ratio)
    # Our count of the prompt may be low, most of all before the first answer has corrected it.
    doubt = max(int(limits.window * MARGIN), min(prompt_tokens, left) // 10)
    return asked if asked <= left else max(1, left - doubt)
