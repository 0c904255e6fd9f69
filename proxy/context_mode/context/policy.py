"""Everything that an operator can set about a request's context. `policies/default.yaml` describes each key."""

from enum import StrEnum
from functools import cached_property  # noqa: TID251 - the only kind that pydantic knows
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from context_mode.context.agent.settings import AgentSettings
from context_mode.context.memory.settings import MemorySettings
from context_mode.context.pins.settings import PinSettings
from context_mode.context.recall.settings import RecallSettings
from context_mode.context.settings import AnyCase, Count, Seconds, Settings, Share, Texts, Tokens
from context_mode.context.summary.settings import SummarySettings
from context_mode.formats.message import digest_of

Positive = Annotated[int, Field(ge=1)]
WindowSize = Annotated[Tokens, Field(ge=512)]
DAY = 86400


class Mode(StrEnum):
    FULL = "full"
    COMPRESSED = "compressed"
    RETRIEVAL = "retrieval"
    HYBRID = "hybrid"
    OFF = "off"
    SHADOW = "shadow"

    @property
    def manages(self) -> bool:
        return self not in {Mode.OFF, Mode.SHADOW}

    @property
    def summarises(self) -> bool:
        return self in {Mode.COMPRESSED, Mode.HYBRID}

    @property
    def recalls(self) -> bool:
        return self in {Mode.RETRIEVAL, Mode.HYBRID}


class BudgetSettings(Settings):
    constraints: Share = 0.15
    memory: Share = 0.3
    working: Annotated[Share, Field(ge=0.1)] = 0.5
    output: Share = 0.05

    @model_validator(mode="after")
    def _within_the_window(self) -> Self:
        if (total := round(self.constraints + self.memory + self.working + self.output, 6)) > 1:
            raise ValueError(f"the four shares add up to {total:.0%}; lower one so that they make 100% or less")
        return self


class CompactionSettings(Settings):
    threshold: Annotated[Share, Field(ge=0.05)] = 0.7
    early: Annotated[Tokens, Field(ge=512)] | None = 64_000
    tail: Share = 0.1
    keep_last: Positive = 4
    min_turns: Count = 5
    after_turns: Positive | None = None
    after_messages: Positive | None = None
    oversized: Annotated[Literal["excerpt", "error"], AnyCase] = "excerpt"
    high_risk: Texts = ()


class FullSettings(Settings):
    watermark: Share = 0.85
    on_overflow: Annotated[Literal["hybrid", "compressed", "retrieval", "error"], AnyCase] = "hybrid"


class KnowledgeSettings(Settings):
    collections: Texts = ("default",)
    passages: Positive = 5
    max_tokens: Tokens = 2000
    promote_after: Positive | None = 3


class ConflictSettings(Settings):
    check: Annotated[Literal["cheap", "model", "off"], AnyCase] = "cheap"


class ShadowSettings(Settings):
    mode: Annotated[Literal["hybrid", "compressed", "retrieval", "full"], AnyCase] = "hybrid"
    calls_models: bool = False


class Policy(Settings):
    models: Texts = ()
    mode: Annotated[Mode, AnyCase] = Mode.HYBRID
    allow_mode_header: bool = True
    rules: Texts = ()
    window: WindowSize | None = None
    max_context: WindowSize | None = None
    cache_markers: bool = True
    cache_lifetime: Seconds | None = None
    client_compacts: bool | WindowSize | None = None
    fetch_urls: bool = False
    fallback_reply: str | None = None
    retention: Seconds = 30 * DAY
    checkpoints: Positive = 20
    budget: BudgetSettings = Field(default_factory=BudgetSettings)
    compaction: CompactionSettings = Field(default_factory=CompactionSettings)
    full: FullSettings = Field(default_factory=FullSettings)
    pins: PinSettings = Field(default_factory=PinSettings)
    summary: SummarySettings = Field(default_factory=SummarySettings)
    recall: RecallSettings = Field(default_factory=RecallSettings)
    memory: MemorySettings = Field(default_factory=MemorySettings)
    agent: AgentSettings = Field(default_factory=AgentSettings)
    knowledge: KnowledgeSettings = Field(default_factory=KnowledgeSettings)
    conflicts: ConflictSettings = Field(default_factory=ConflictSettings)
    shadow: ShadowSettings = Field(default_factory=ShadowSettings)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the settings that shape a head. Defaults stay out, so that a new key orphans nothing stored."""
        shaping = {"budget", "compaction", "pins", "summary", "agent"}
        timing = {"compaction": {"early"}}
        return digest_of(self.model_dump_json(include=shaping, exclude=timing, exclude_defaults=True))[:8]
