"""Lists a session's pins, those that are no longer quoted, and how each conflict stands."""

from collections.abc import Sequence
from dataclasses import replace

from context_mode.admin.copying import built_from
from context_mode.admin.session_state import SessionState
from context_mode.admin.session_types import Departure, FormerPin, PinRow, PinState
from context_mode.context.pins.changes import still_standing, withdrawals
from context_mode.context.pins.choosing import rules_stated
from context_mode.context.pins.pin import Pin
from context_mode.sessions.records import Conflict


def stated_pins(state: SessionState) -> list[Pin]:
    """Returns what the head quotes and what else reads as a rule, before any of the operator's edits."""
    rules = still_standing(rules_stated(state.transcript, 0, state.policy.pins), state.transcript)
    pins = sorted([*state.compaction.pins, *rules], key=lambda pin: (pin.position, pin.start))
    return list({pin.text: pin for pin in pins}.values())


def pin_rows(state: SessionState) -> list[PinRow]:
    def row(pin: Pin) -> PinRow:
        where: PinState = "spare"
        if pin.position >= 0 and state.compaction.cut.shows(pin.position):
            where = "in_tail"
        elif any(
            each.position == pin.position and (pin.text in each.text or not pin.is_sentence) for each in state.head.pins
        ):
            where = "pinned"
        return built_from(
            pin, PinRow, text=state.steering.without_removed(pin).text, position=_position(pin), state=where
        )

    pins = (*filter(state.steering.allows, stated_pins(state)), *state.steering.pins)
    return [row(pin) for pin in pins if pin.kind != "reply"]


def former_pins(state: SessionState, conflicts: Sequence[Conflict], in_force: set[str]) -> list[FormerPin]:
    """Returns each sentence that is no longer quoted for a reason other than room, with that reason."""
    transcript = state.transcript
    rules = [*(state.carried.pins if state.carried else ()), *rules_stated(transcript, 0, state.policy.pins)]
    taken_back = withdrawals(rules, transcript)
    former = {
        rules[at].text: FormerPin(rules[at].text, _position(rules[at]), "taken_back", by.of(transcript), by.position)
        for at, by in taken_back.items()
        if not any(rules[at].text in pin.text for pin in state.head.pins)
    }
    winners = {each.pin.text: each.against for each in conflicts if each.stands == "new"}
    winners |= {each.against: each.pin.text for each in conflicts if each.stands == "pin"}
    positions = {pin.text: _position(pin) for pin in (*state.compaction.pins, *rules)}
    for text in sorted(state.steering.removed):
        reason: Departure = "lost_conflict" if text in winners else "removed"
        former[text] = FormerPin(text, positions.get(text), reason, winners.get(text, ""))
    return [row for text, row in former.items() if text not in in_force]


def as_it_stands(conflict: Conflict, in_force: set[str]) -> Conflict:
    """Returns a conflict as it stands now, since an operator may have removed or added either side."""
    has_pin, has_new = conflict.pin.text in in_force, conflict.against in in_force
    if conflict.stands == "open" or has_pin == has_new:
        return replace(conflict, stands="open" if has_pin else "lapsed")
    return replace(conflict, stands="pin" if has_pin else "new")


def _position(pin: Pin) -> int | None:
    return pin.position if pin.position >= 0 else None
