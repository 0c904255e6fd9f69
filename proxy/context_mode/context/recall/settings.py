"""The `recall` section of a policy."""

from context_mode.context.settings import Count, Settings, Share, Texts, Tokens


class RecallSettings(Settings):
    max_tokens: Tokens = 4000
    reserve: Share = 0.3
    embedder: str = "local"
    tool: bool = False
    tool_rounds: Count = 3
    max_results: Count | None = None
    max_age_turns: Count | None = None
    fuzzy_threshold: Share = 0.72
    synonyms: tuple[Texts, ...] = ()
