"""The `recall` section of a policy."""

from context_mode.context.settings import Count, Settings, Share, Texts, Tokens


class RecallSettings(Settings):
    max_tokens: Tokens = 4000
    """The most that one question may recall. Most questions get a part of it, or nothing."""
    reserve: Share = 0.3
    """The share of the window that the tail leaves free for recall."""
    embedder: str = "local"
    tool: bool = False
    """Whether the model may search the history itself, up to `tool_rounds` times for each request."""
    tool_rounds: Count = 3
    max_results: Count | None = None
    """A correction does not count apart from what it corrects."""
    max_age_turns: Count | None = None
    fuzzy_threshold: Share = 0.72
    """How like a known name or word an unknown one must be to stand for it. At 1 there are no near misses."""
    synonyms: tuple[Texts, ...] = ()
    """Groups of names for one thing."""
