"""Models a client that compacts its own history, as coding agents do.

Behind the proxy such a client never reaches its limit, so it sends a history that it could not have sent alone. Its
cost without the proxy is that of the shorter history, and of the summaries that it would have paid for.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

from context_mode.costs.cache_model import Outline

_SELF_COMPACTING = re.compile(r"claude-(?:cli|code)|codex|opencode", re.IGNORECASE)
# Claude Code gives these models their long window only when it is asked to, and then it says so in a header.
_OLDER_CLAUDE = re.compile(r"claude-(?:3|[a-z]+-4(?:[.-][0-6](?!\d)|-\d{8}|$))")
OLDER_CLAUDE_WINDOW, CLAUDE_WINDOW, CLAUDE_RESERVE = 200_000, 1_000_000, 33_000
CODEX_WINDOW, CODEX_SHARE = 258_400, 0.92
# These are typical of recorded sessions.
CLAUDE_KEPT_TOKENS, CLAUDE_SUMMARY_TOKENS = 15_000, 5000
CODEX_KEPT_TOKENS, CODEX_SUMMARY_TOKENS = 3000, 2000


def compacts_itself(user_agent: str) -> bool:
    return bool(_SELF_COMPACTING.match(user_agent))


def usual_window(model: str, betas: str = "") -> int:
    """Returns the window that Claude Code assumes for a Claude model, and that Codex assumes for any other."""
    if "claude" not in model.lower():
        return CODEX_WINDOW
    return OLDER_CLAUDE_WINDOW if _OLDER_CLAUDE.search(model.lower()) and "context-1m" not in betas else CLAUDE_WINDOW


def claude_code_limit(window: int) -> int:
    return max(window - CLAUDE_RESERVE, window * 2 // 3)


@dataclass(frozen=True)
class ClientCompaction:
    """When a client compacts and what is left afterwards, in the provider's tokens."""

    limit: float
    kept: float
    """What stands in for the history: the summary, and the files and messages that the client attaches again."""
    summary: float
    """The length of the reply that holds the summary."""

    @classmethod
    def usual(cls, model: str, window: int, limit: int | None = None) -> "ClientCompaction":
        """Returns the habits of Claude Code for a Claude model, and those of Codex for any other."""
        if "claude" in model.lower():
            own_limit, kept, summary = claude_code_limit(window), CLAUDE_KEPT_TOKENS, CLAUDE_SUMMARY_TOKENS
        else:
            own_limit, kept, summary = round(CODEX_SHARE * window), CODEX_KEPT_TOKENS, CODEX_SUMMARY_TOKENS
        limit = min(limit, window) if limit else own_limit
        return cls(limit, min(kept, limit / 10), min(summary, limit / 20))

    def applied_to(self, prompt: Outline, scale: float, *, is_new: bool = False) -> tuple[Outline, list[Outline]]:
        """Returns the prompt that the client would send, and those that it would have summarised for this request.

        If the whole history `is_new`, no earlier request has been charged for its summaries, so this one has them all.
        """
        limit, kept = self.limit / scale, round(self.kept / scale)
        if prompt.total < limit:
            return prompt, []
        # A lead that nearly fills the window must not cause a compaction at every request.
        room = max(limit - prompt.lead_tokens, 2 * kept)
        cuts, end = [0], len(prompt.sizes)
        for stop in (*prompt.requests, end):
            if (kept if cuts[-1] else 0) + prompt.offsets[stop] - prompt.offsets[cuts[-1]] >= room:
                cuts.append(stop)
        summarised = [prompt.between(start, stop, kept) for start, stop in pairwise(cuts) if is_new or stop == end]
        return prompt.between(cuts[-1], end, kept) if cuts[-1] else prompt, summarised
