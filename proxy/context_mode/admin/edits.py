"""Saves an operator's edits to a session. Every request reads them all, so one that is superseded is dropped."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from context_mode.admin.archive import Archive
from context_mode.admin.pin_rows import pin_rows, stated_pins
from context_mode.admin.session_state import SessionState
from context_mode.admin.session_types import Deleted, EditList, EditRow, PinRow, Restored, Summary
from context_mode.admin.text_limits import LONGEST_PIN, LONGEST_SUMMARY, checked_text
from context_mode.context.compaction import Compaction
from context_mode.context.compaction.steering import Edit, room_for_text
from context_mode.context.summary.corrections import amended, amendments_between
from context_mode.errors import NotFoundError, RequestError
from context_mode.formats.message import valid_text
from context_mode.jobs.computing import compute
from context_mode.sessions.keys import Part, session_key
from context_mode.sessions.records import Checkpoint, Conflict
from context_mode.sessions.session import new_id, session_of
from context_mode.storage.codec import encode
from context_mode.storage.store import Change, DropFields, PutFields

MOST_EDITS = 100
MOST_EDITS_ON_OTHER_BRANCHES = 20
MOST_EARLIER_AMENDMENTS = 20


class Edits:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive

    async def pin(self, session: str, text: str) -> PinRow:
        text, state = checked_text(text, "pin", LONGEST_PIN), await SessionState.load(self._archive, session)
        edited = await self._save(state, _with(state, _edit(state, "pin", text)))
        return next(pin for pin in await compute(pin_rows, edited) if pin.text == text)

    async def unpin(self, session: str, pin_id: str) -> Deleted:
        state = await SessionState.load(self._archive, session)
        stated = await compute(stated_pins, state)
        pins = (*filter(state.steering.allows, stated), *state.steering.pins)
        text = next((pin.text for pin in pins if pin.id == pin_id), None)
        if text is None:
            raise NotFoundError(f"The session {session!r} has no pin with the id {pin_id[:200]!r}.", code="no_pin")
        edited = _with(state, unpin := _edit(state, "unpin", text))
        # A pin that only the operator made leaves nothing to hold back.
        if all(pin.text != text for pin in (*stated, *(state.carried.pins if state.carried else ()))):
            edited.remove(unpin)
        await self._save(state, edited)
        return Deleted(pin_id)

    async def correct(self, session: str, text: str, edited_from: str | None = None) -> Summary:
        """Corrects the summary. If it is no longer `edited_from`, only what the operator changed is taken."""
        text, state = checked_text(text, "summary", LONGEST_SUMMARY), await SessionState.load(self._archive, session)
        edited = await self._save(state, await compute(_with_correction, state, text, edited_from))
        return Summary(await compute(lambda: edited.head.summary))

    async def withdraw_correction(self, session: str) -> Summary:
        state = await SessionState.load(self._archive, session)
        edited = await self._save(state, [edit for edit in state.edits if edit.action != "summary"])
        return Summary(await compute(lambda: edited.head.summary))

    async def adopt(self, session: str) -> EditList:
        """Moves the stranded edits to the branch that the user is on."""
        state = await SessionState.load(self._archive, session)
        stranded = state.stranded_edits
        moved = [_edit(state, edit.action, edit.text, edit.compaction) for edit in stranded]
        await self._save(state, [edit for edit in _with(state, *moved) if edit not in stranded])
        return EditList([EditRow(edit.action, edit.text) for edit in moved])

    async def plan_restore(self, checkpoint_id: str) -> Restored:
        """Returns what `restore` would answer, and changes nothing."""
        return await compute(_restoration, *await self._restorable(checkpoint_id))

    async def restore(self, checkpoint_id: str) -> Restored:
        state, checkpoint = await self._restorable(checkpoint_id)
        restored = await compute(_restoration, state, checkpoint)
        if restored.changes:
            await self._save(state, _with(state, _edit(state, "restore", checkpoint.id, checkpoint.before)))
        return restored

    async def _restorable(self, checkpoint_id: str) -> tuple[SessionState, Checkpoint]:
        checkpoint = await self._archive.checkpoint(checkpoint_id)
        state = await SessionState.load(self._archive, session_of(checkpoint_id))
        if not state.can_restore(checkpoint):
            raise RequestError(
                "This checkpoint cannot be restored, because it was imported or an earlier message has "
                "been edited since. A new conversation can still start from it, with X-Context-Resume.",
                code="checkpoint_not_on_line",
                status=409,
            )
        return state, checkpoint

    async def settle(self, conflict_id: str, stands: Literal["pin", "new"]) -> Conflict:
        """Pins the side that stands, and unpins the other."""
        conflict = await self._archive.record(Conflict, "conflict", conflict_id, Part.CONFLICTS)
        conflict = replace(conflict, stands=stands)
        winner, loser = (conflict.pin.text, conflict.against)[:: 1 if stands == "pin" else -1]
        state = await SessionState.load(self._archive, session_of(conflict_id))
        pin = _edit(state, "pin", checked_text(winner, "pin", LONGEST_PIN))
        settled = PutFields(session_key(state.session, Part.CONFLICTS), {conflict.id: encode(conflict)})
        await self._save(state, _with(state, _edit(state, "unpin", loser), pin), settled)
        return conflict

    async def _save(self, state: SessionState, edits: Sequence[Edit], *others: Change) -> SessionState:
        """Writes only the difference, so that two operators at work on one session keep each other's edits."""
        key, before, after = session_key(state.session, Part.ABOUT), _by_id(state.edits), _by_id(edits)
        added = {name: encode(edit) for name, edit in after.items() if name not in before}
        dropped = [name for name in before if name not in after]
        changes: list[Change] = [PutFields(key, added)] if added else []
        changes += [DropFields(key, dropped)] if dropped else []
        edited = replace(state, edits=edits)
        await self._archive.amend(
            state.session, state.latest, [*changes, *others, *await compute(_imported_with, edited)]
        )
        return edited


def _imported_with(edited: SessionState) -> list[Change]:
    """Writes the edits into an imported checkpoint, since the only requests that its session has are resumed ones."""
    if not (checkpoint := next((each for each in edited.checkpoints if each.kind == "imported"), None)):
        return []
    carried = edited.steering.carried(Compaction(), edited.transcript, edited.policy.pins)
    stored = {checkpoint.id: encode(replace(checkpoint, carried=carried, as_imported=edited.carried))}
    return [PutFields(session_key(edited.session, part), stored) for part in (Part.CHECKPOINTS, Part.RESUMED)]


def _by_id(edits: Sequence[Edit]) -> dict[str, Edit]:
    return {edit.id: edit for edit in edits}


def _edit(
    state: SessionState,
    action: Literal["pin", "unpin", "summary", "restore"],
    text: str,
    compaction: Compaction | None = None,
) -> Edit:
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


def _with(state: SessionState, *new: Edit) -> list[Edit]:
    here, elsewhere = list[Edit](), list[Edit]()
    for edit in sorted(state.edits, key=lambda edit: edit.time):
        if not state.holds(edit):
            elsewhere.append(edit)
        elif not any(later.supersedes(edit) for later in new):
            here.append(edit)
    if sum(edit.action in ("pin", "unpin") for edit in (*here, *new)) > MOST_EDITS:
        raise RequestError(
            f"A session takes {MOST_EDITS} added and removed pins. Remove one that you added, "
            "or put rules that every session needs in a policy.",
            code="too_many_pins",
            status=409,
        )
    return [*elsewhere[-MOST_EDITS_ON_OTHER_BRANCHES:], *here, *new]


def _with_correction(state: SessionState, text: str, edited_from: str | None) -> list[Edit]:
    edited_from = edited_from and valid_text(edited_from[:LONGEST_SUMMARY]).replace("\r\n", "\n")
    if edited_from is not None and edited_from != state.head.summary:
        text = amended(state.head.summary, amendments_between(edited_from, text))
    original = state.fitted.uncorrected(state.compaction)
    correction = _edit(state, "summary", text, Compaction(cut=state.compaction.cut, summary=original))
    if before := state.steering.correction:
        # The summary may have been written again since, and then no longer shows what was corrected in it.
        earlier = (*before.earlier, *(before.amendments if before.compaction.summary != original else ()))
        correction = replace(correction, earlier=earlier[-MOST_EARLIER_AMENDMENTS:])
    added, room = correction.added_tokens(state.transcript.tokenizer), room_for_text(state.budget)
    if added > room:
        problem = f"What you wrote or changed takes {added:,} tokens, and this window has room for {room:,}."
        raise RequestError(f"{problem} Shorten it.", code="text_too_long", param="text")
    return [edit for edit in _with(state, correction) if edit is not correction or text != original or edit.earlier]


def _restoration(state: SessionState, checkpoint: Checkpoint) -> Restored:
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
