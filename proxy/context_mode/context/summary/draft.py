"""What a model wrote when asked for a summary."""

from collections.abc import Sequence
from dataclasses import dataclass

from context_mode.context.errors import ContextModeError
from context_mode.context.message import Json


class RejectedDraft(ContextModeError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"the summary was rejected: {reason}")
        self.reason = reason


@dataclass(frozen=True, slots=True)
class Draft:
    goal: tuple[str, ...] = ()
    profile: tuple[str, ...] = ()
    facts: tuple[str, ...] = ()
    decisions: tuple[str, ...] = ()
    pending: tuple[str, ...] = ()
    nominated: tuple[str, ...] = ()


def read_draft(text: str, finish_reason: str | None, has_calls: bool, request: Sequence[Json]) -> Draft:
    if has_calls or finish_reason == "length" or not text.strip():
        raise RejectedDraft("empty")
    return Draft(facts=tuple(text.strip().splitlines()))
