"""Finds sentences that contradict a pin."""

from collections.abc import Sequence

from context_mode.context.message import Json
from context_mode.context.pins.pin import Pin


def contradictions(text: str, pins: Sequence[Pin]) -> list[tuple[Pin, str]]:
    return []


def conflict_question(text: str, pins: Sequence[Pin]) -> list[Json]:
    return [{"role": "user", "content": text}]


def read_conflict_reply(reply: str, text: str, pins: Sequence[Pin]) -> list[tuple[Pin, str]]:
    return []
