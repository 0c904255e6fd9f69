"""Saves an operator's edits to a session. Every request reads them all, so one that is superseded is dropped."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from context_mode.admin.admin import LONGEST_PIN, Admin, checked_text
from context_mode.admin.session_state import SessionState
from context_mode.admin.session_types import Deleted, EditList, EditRow, PinRow, Restored, Summary
from context_mode.context.compaction import Compaction
from context_mode.context.compaction.edits import Edit, room_for_text
from context_mode.context.summary.corrections import amended, amendments_between
from context_mode.errors import NotFoundError, RequestError
from context_mode.formats.message import valid_text
from context_mode.jobs import compute
from context_mode.sessions.keys import Part, new_id, session_key, session_of
from context_mode.sessions.records import Checkpoint, Conflict
from context_mode.storage.store import Change, DropFields, PutFields, encode

LONGEST_SUMMARY = 40_000
MOST_EDITS = 100
MOST_EDITS_ON_OTHER_BRANCHES = 20
MOST_EARLIER_AMENDMENTS = 20

Action = Literal["pin", "unpin", "summary", "restore"]


async def add_pin(admin: Admin, session: str, text: str) -> PinRow:
    """Adds a pin, which the session's next request will have."""
    text, state = checked_text(text, "pin", LONGEST_PIN), await SessionState.load(admin, session)
    edited = await _save(admin, state, _edits_with(state, _edit(state, "pin", text)))
    return next(pin for pin in await compute(edited.pin_rows) if pin.text == text)


async def remove_pin(admin: Admin, session: str, pin: str) -> Deleted:
    """Removes a pin, whether an operator added it or the conversation stated it."""
    state = await SessionState.load(admin, session)
    text = next((each.text for each in await compute(lambda: state.pins) if each.id == pin), None)
    if text is None:
        raise NotFoundError(f"The session {session!r} has no pin with the id {pin[:200]!r}.", code="no_pin")
    edited = _edits_with(state, unpin := _edit(state, "unpin", text))
    # A pin that only the operator made leaves nothing to hold back.
    if all(each.text != text for each in (*state.stated_pins, *(state.carried.pins if state.carried else ()))):
        edited.remove(unpin)
    await _save(admin, state, edited)
    return Deleted(pin)


async def correct_summary(admin: Admin, session: str, text: str, edited_from: str | None) -> Summary:
    """Corrects the summary. With `edited_from`, only the changes from that text are applied."""
    text, state = checked_text(text, "summary", LONGEST_SUMMARY), await SessionState.load(admin, session)
    edited = await _save(admin, state, await compute(_with_correction, state, text, edited_from))
    return Summary(await compute(lambda: edited.head.summary))


async def withdraw_correction(admin: Admin, session: str) -> Summary:
    """Goes back to the summary that the proxy wrote."""
    state = await SessionState.load(admin, session)
    edited = await _save(admin, state, [edit for edit in state.edits if edit.action != "summary"])
    return Summary(await compute(lambda: edited.head.summary))


async def adopt_edits(admin: Admin, session: str) -> EditList:
    """Applies the edits that were made on a branch that the user has left."""
    state = await SessionState.load(admin, session)
    stranded = state.stranded_edits
    moved = [_edit(state, edit.action, edit.text, edit.compaction) for edit in stranded]
    await _save(admin, state, [edit for edit in _edits_with(state, *moved) if edit not in stranded])
    return EditList([EditRow(edit.action, edit.text) for edit in moved])


async def settle_conflict(admin: Admin, id: str, stands: Literal["pin", "new"]) -> Conflict:
    """Pins the side that stands, and unpins the other."""
    conflict = replace(await admin.record(Conflict, "conflict", id, Part.CONFLICTS), stands=stands)
    winner, loser = (conflict.pin.text, conflict.against) if stands == "pin" else (conflict.against, conflict.pin.text)
    state = await SessionState.load(admin, session_of(id))
    pin = _edit(state, "pin", checked_text(winner, "pin", LONGEST_PIN))
    settled = PutFields(session_key(state.session, Part.CONFLICTS), {id: encode(conflict)})
    await _save(admin, state, _edits_with(state, _edit(state, "unpin", loser), pin), settled)
    return conflict


async def plan_restore(admin: Admin, id: str) -> Restored:
    """Says what a restore would do, and changes nothing."""
    return await compute(_restoration, await admin.checkpoint(id), await SessionState.load(admin, session_of(id)))


async def restore_checkpoint(admin: Admin, id: str) -> Restored:
    """Undoes a compaction and all later ones, for as long as the messages fit."""
    checkpoint, state = await admin.checkpoint(id), await SessionState.load(admin, session_of(id))
    if (restored := await compute(_restoration, checkpoint, state)).changes:
        await _save(admin, state, _edits_with(state, _edit(state, "restore", id, checkpoint.before)))
    return restored


async def _save(admin: Admin, state: SessionState, edits: Sequence[Edit], *others: Change) -> SessionState:
    """Writes only the difference, so that two operators at work on one session keep each other's edits."""
    key, edited = session_key(state.session, Part.ABOUT), replace(state, edits=edits)
    added = {edit.id: encode(edit) for edit in edits if edit not in state.edits}
    dropped = [edit.id for edit in state.edits if edit not in edits]
    changes: list[Change] = [PutFields(key, added)] if added else []
    changes += [DropFields(key, dropped)] if dropped else []
    await admin.amend(state.session, state.latest, [*changes, *others, *await compute(_changes_to_import, edited)])
    return edited


def _changes_to_import(edited: SessionState) -> list[Change]:
    """Writes the edits into an imported checkpoint, since the only requests that its session has are resumed ones."""
    if not (checkpoint := next((each for each in edited.checkpoints if each.kind == "imported"), None)):
        return []
    carried = edited.operator_edits.carried(Compaction(), edited.transcript, edited.policy.pins)
    stored = {checkpoint.id: encode(replace(checkpoint, carried=carried, as_imported=edited.carried))}
    return [PutFields(session_key(edited.session, part), stored) for part in (Part.CHECKPOINTS, Part.RESUMED)]


def _edit(state: SessionState, action: Action, text: str, compaction: Compaction | None = None) -> Edit:
    """Makes an edit on the branch that the user is on. The text of a restore is the id of its checkpoint."""
    compaction = compaction or Compaction()
    length, prefix = _place_for_edit(state, max(compaction.length, compaction.cut.at))
    return Edit(new_id(state.session), time.time(), length, prefix, action, text, compaction, len(state.transcript))


def _place_for_edit(state: SessionState, least: int) -> tuple[int, str]:
    """Returns a prefix that ends before the user's newest message, which they may reword, but has `least` messages."""
    latest, transcript = state.latest, state.transcript
    if latest.trimmed and not least:
        return 0, transcript.prefixes[0]
    if not (latest.request and transcript.holds(latest.length, latest.prefix)):
        return latest.answered or latest.anchor or (latest.length, latest.prefix)
    length = min(max(least, transcript.question or 0), len(transcript))
    return length, transcript.prefixes[length]


def _edits_with(state: SessionState, *new: Edit) -> list[Edit]:
    """Returns the session's edits with the new ones, and without those that they supersede."""
    edits = sorted(state.edits, key=lambda edit: edit.time)
    elsewhere = [edit for edit in edits if not state.holds(edit)]
    here = [edit for edit in edits if state.holds(edit) and not any(later.supersedes(edit) for later in new)]
    if sum(edit.action in ("pin", "unpin") for edit in (*here, *new)) > MOST_EDITS:
        problem = f"A session takes {MOST_EDITS} added and removed pins."
        advice = "Remove one that you added, or put rules that every session needs in a policy."
        raise RequestError(f"{problem} {advice}", code="too_many_pins", status=409)
    return [*elsewhere[-MOST_EDITS_ON_OTHER_BRANCHES:], *here, *new]


def _with_correction(state: SessionState, text: str, edited_from: str | None) -> list[Edit]:
    edited_from = edited_from and valid_text(edited_from[:LONGEST_SUMMARY]).replace("\r\n", "\n")
    if edited_from is not None and edited_from != state.head.summary:
        text = amended(state.head.summary, amendments_between(edited_from, text))
    original = state.fitted.uncorrected(state.compaction)
    correction = _edit(state, "summary", text, Compaction(cut=state.compaction.cut, summary=original))
    if before := state.operator_edits.correction:
        # The summary may have been written again since, and then no longer shows what was corrected in it.
        earlier = (*before.earlier, *(before.amendments if before.compaction.summary != original else ()))
        correction = replace(correction, earlier=earlier[-MOST_EARLIER_AMENDMENTS:])
    added, room = correction.added_tokens(state.transcript.tokenizer), room_for_text(state.budget)
    if added > room:
        problem = f"What you wrote or changed takes {added:,} tokens, and this window has room for {room:,}."
        raise RequestError(f"{problem} Shorten it.", code="text_too_long", param="text")
    return [
        edit for edit in _edits_with(state, correction) if edit is not correction or text != original or edit.earlier
    ]


def _restoration(checkpoint: Checkpoint, state: SessionState) -> Restored:
    if not state.can_restore(checkpoint):
        problem = "This checkpoint cannot be restored, because it was imported or an earlier message was edited since."
        advice = "A new conversation can still start from it, with X-Context-Resume."
        raise RequestError(f"{problem} {advice}", code="checkpoint_not_on_line", status=409)
    now, then = state.compaction.cut, checkpoint.before.cut
    tokens, fits = state.layers(checkpoint.before).total, state.fits(checkpoint.before)
    if now == then:
        why = "Taking a checkpoint folds nothing, and the" if checkpoint.kind == "manual" else "The"
        message = f"{why} session already stands as it did then. There is nothing to restore."
    elif fits:
        message = (
            f"The next request has everything from message {then.at + 1} on word for word, for as long as they fit. "
            "Pins and corrections that an operator made stay."
        )
    else:
        message = (
            f"With the folded messages the request takes {tokens:,} tokens, and there is room for "
            f"{state.budget.prompt:,}. They stay folded, and the next request only gets a fresh summary."
        )
    return Restored(checkpoint.id, state.session, fits, tokens, state.window, message, changes=now != then)
