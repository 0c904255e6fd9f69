"""The `summary` section of a policy."""

from typing import Annotated, Literal

from pydantic import Field

from context_mode.context.settings import AnyCase, Seconds, Settings, Share, Tokens


class SummarySettings(Settings):
    writer: Annotated[Literal["model", "extractive"], AnyCase] = "model"
    model: str | None = None
    max_tokens: Tokens | None = None
    share_beside_recall: Share = 0.08
    max_calls: Annotated[int, Field(ge=1)] | None = None
    deadline: Seconds = 15
