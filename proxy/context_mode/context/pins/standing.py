"""The rules that are in force, as far as that can be told without a cut. A warm turn asks this, so it is quick."""

from collections.abc import Sequence

from context_mode.context.changes.statements import statements
from context_mode.context.changes.withdrawals import Said, withdrawals
from context_mode.context.pins.choosing import pin_of
from context_mode.context.pins.pin import Pin
from context_mode.context.pins.ranking import ranks_in
from context_mode.context.policy import PinSettings
from context_mode.context.transcript import Transcript
from context_mode.text.pauses import pausing


def rules_stated(transcript: Transcript, start: int, settings: PinSettings) -> list[Pin]:
    """The sentences from position `start` on that are worded like rules or preferences."""
    said = statements(transcript, range(start, len(transcript)))
    positions = dict.fromkeys(statement.position for statement in said)
    ranks = (rank for position in positions for rank in ranks_in(transcript.messages[position], settings))
    likely = ((each, rank) for each, rank in zip(said, ranks, strict=True) if rank.kind != "remark")
    return [pin_of(statement, rank, transcript) for statement, rank in pausing(likely)]


def still_standing(pins: Sequence[Pin], transcript: Transcript, since: int = 0) -> list[Pin]:
    """Without those that the user takes back from position `since` on. An operator's pin is not theirs to take."""
    gone = withdrawals([Said(pin.position, pin.text, pin.speaker) for pin in pins], transcript, since)
    return [pin for at, pin in enumerate(pins) if at not in gone or pin.source == "operator"]


def withdraws(transcript: Transcript, since: int, pins: Sequence[Pin]) -> bool:
    return len(still_standing(pins, transcript, since)) < len(pins)
