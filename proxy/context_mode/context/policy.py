"""Holds all that an operator can set about a request's context. `policies/default.yaml` describes each key."""

from enum import StrEnum
from functools import cached_property  # noqa: TID251 - the only kind that pydantic knows
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from context_mode.context.settings import AnyCase, Count, Seconds, Settings, Share, Texts, Tokens, Zero
from context_mode.formats.message import digest_of

Positive = Annotated[int, Field(ge=1)]
WindowSize = Annotated[Tokens, Field(ge=512)]
DAY = 86400

_QUESTION_TOOLS = """
    AskUserQuestion ask_user ask_human human ask_followup_question question request_user_input ExitPlanMode
"""
_APPROVAL_TOOLS = """
    bash shell shell_command exec exec_command execute_bash execute_command run_shell_command terminal
    apply_diff apply_patch edit edit_file MultiEdit NotebookEdit insert_content replace replace_in_file
    search_and_replace str_replace_editor write write_file write_to_file
"""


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


class PinSettings(Settings):
    cues: Texts = ()


class SummarySettings(Settings):
    writer: Annotated[Literal["model", "extractive"], AnyCase] = "model"
    model: str | None = None
    max_tokens: Tokens | None = None
    share_beside_recall: Share = 0.08
    max_calls: Positive | None = None
    deadline: Seconds = 15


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


class MemorySettings(Settings):
    across_conversations: bool = False
    whole_history: bool = False
    retention: Seconds = 365 * DAY
    max_tokens: Tokens = 4000
    embedder: str = "local"


class AgentSettings(Settings):
    """Names the tools through which a person speaks. Any other result is only data."""

    question_tools: Texts = tuple(_QUESTION_TOOLS.split())
    completion_tools: Texts = ("attempt_completion", "plan_mode_respond")
    approval_tools: Texts = tuple(_APPROVAL_TOOLS.split())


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
    retention: Seconds | Zero = 30 * DAY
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

    @field_validator("memory")
    @classmethod
    def _off_without_retention(cls, memory: MemorySettings, others: ValidationInfo) -> MemorySettings:
        """Turns memory off under `retention: 0`, which stores no text, also in the policies that inherit it."""
        off = {"across_conversations": False, "whole_history": False}
        return memory.model_copy(update=off) if others.data.get("retention") == 0 else memory

    @cached_property
    def fingerprint(self) -> str:
        """Digests the settings that shape a head. Defaults stay out, so that a new key orphans nothing stored."""
        shaping = {"budget", "compaction", "pins", "summary", "agent"}
        timing = {"compaction": {"early"}}
        return digest_of(self.model_dump_json(include=shaping, exclude=timing, exclude_defaults=True))[:8]
