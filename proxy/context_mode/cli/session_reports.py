"""Prints the admin API's answers about sessions as lines for a terminal."""

from collections.abc import Iterator

from context_mode.admin.session_types import (
    CheckpointDetail,
    CheckpointRow,
    ConflictList,
    FormerPin,
    PinRow,
    Restored,
    SessionDetail,
    SessionPage,
)
from context_mode.cli.printing import counted, opening, section, table, when
from context_mode.cli.request_reports import material, message
from context_mode.cli.totals import totals

STANDINGS = {"open": "open", "pin": "pin stands", "new": "new stands", "lapsed": "neither stands"}
PIN_STATES = {"pinned": "pinned", "in_tail": "still in its message", "spare": "no room, not sent"}
DEPARTURES = {
    "taken_back": "the user took it back",
    "removed": "an operator removed it",
    "lost_conflict": "an operator settled a conflict for the other side",
}


def session_list(page: SessionPage) -> Iterator[str]:
    rows = (
        (
            *(row.id, when(row.time), row.user, row.mode, row.turns, row.tokens),
            *(row.totals.compactions, "(damaged)" if row.damaged else row.found or row.title),
        )
        for row in page.sessions
    )
    headings = ("session", "last used", "user", "mode", "turns", "tokens", "compactions", "opening")
    yield from table(headings, rows, "No sessions.")
    if page.next_offset is not None:
        yield f"For more, add --offset {page.next_offset}."


def session(detail: SessionDetail) -> Iterator[str]:
    yield f"{detail.id}: {detail.title}"
    about = ("tenant", "credential", "user", "project", "model", "mode", "policy", "window", "resumed_from")
    yield ", ".join(f"{name.replace('_', ' ')} {value}" for name in about if (value := getattr(detail, name)))
    yield f"{counted(detail.turns, 'turn')}, {counted(detail.tokens, 'token')}, last used {when(detail.time)}"
    yield from totals(detail.totals)
    if detail.damaged:
        yield "Some of this session's records are damaged, so what follows may be incomplete."
    if stranded := detail.stranded_edits:
        lines = [f"{edit.action}: {opening(edit.text)}" for edit in stranded]
        yield from section("Edits on a branch that the user has left; `sessions adopt` applies them here", lines)
    pins = ((pin.id, pin.source, PIN_STATES[pin.state], pin.text) for pin in detail.pins)
    yield from section("Pins", table(("pin", "from", "state", "text"), pins, "None."))
    if detail.former_pins:
        yield from section("No longer quoted", (line for pin in detail.former_pins for line in _former_pin(pin)))
    yield from material(detail.material)
    if detail.working_state:
        yield from section("Working state", [detail.working_state])
    yield from section("Summary" + " (corrected)" * detail.summary_corrected, [detail.summary or "None."])
    headings = ("checkpoint", "time", "folded", "before", "after", "reason")
    yield from section("Checkpoints", table(headings, map(_checkpoint_row, detail.checkpoints), "None."))
    if detail.conflicts:
        yield from section("Conflicts", conflicts(detail))


def _former_pin(pin: FormerPin) -> Iterator[str]:
    yield " ".join(pin.text.split())
    where = "" if pin.by_position is None else f" in message {pin.by_position + 1}"
    yield f"  {DEPARTURES[pin.reason]}{where}" + (f": {' '.join(pin.by.split())}" if pin.by else "")


def _checkpoint_row(row: CheckpointRow) -> tuple[object, ...]:
    note = " (restored)" if row.restored else "" if row.restorable else " (resume only)"
    sizes = (row.folded_messages, row.tokens_before, row.tokens_after)
    return row.id, when(row.time), *sizes, row.reason + note


def conflicts(answer: ConflictList | SessionDetail) -> Iterator[str]:
    for conflict in answer.conflicts:
        times = f", broken in {conflict.times:,} replies" if conflict.times > 1 else ""
        yield f"{conflict.id} ({STANDINGS[conflict.stands]}{times})"
        yield f"  pin: {' '.join(conflict.pin.text.split())}"
        yield f"  new: {' '.join(conflict.against.split())} ({conflict.source}, message {conflict.position + 1})"
    if not answer.conflicts:
        yield "No conflicts."


def checkpoint(detail: CheckpointDetail) -> Iterator[str]:
    yield f"{detail.id}: {detail.reason}, {when(detail.time)}"
    for name, stage in (("Before", detail.before), ("After", detail.after)):
        lines = [f"instructions and pins: {counted(stage.layers.constraints, 'token')}"]
        lines += [f"  - {pin.text}" for pin in stage.pins]
        lines.append(f"summary: {counted(stage.layers.memory, 'token')}")
        lines += [f"  {line}" for line in (*stage.summary.splitlines(), *stage.working_state.splitlines())]
        lines.append(f"recent messages: {counted(stage.layers.tail, 'token')}, from message {stage.cut + 1}")
        yield from section(f"{name}: {counted(stage.tokens, 'token')}", lines)
    folded = (line for said in detail.folded for line in message(said))
    yield from section(f"Folded: {counted(len(detail.folded), 'message')}", folded)


def resumable(detail: CheckpointDetail) -> Iterator[str]:
    pins, summary = counted(len(detail.carried.pins), "pin"), detail.carried.summary
    yield f"The checkpoint carries {pins} and {'a' if summary else 'no'} summary. To start a conversation from it, send"
    yield f"X-Context-Resume: {detail.id}"
    if detail.user:
        yield f"X-Context-User: {detail.user}"


def restored(answer: Restored) -> Iterator[str]:
    yield f"{'Restored' if answer.fits and answer.changes else 'Not restored'}. {answer.message}"


def pinned(pin: PinRow) -> Iterator[str]:
    yield f"Pinned as {pin.id}."
    if pin.state == "spare":
        yield "It is past the room that added pins have in this window, and will not be sent. Shorten or remove one."
