"""An operator's edits to a session. Every request reads them all, so one that is superseded is dropped."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from context_mode.admin.archive import Archive
from context_mode.admin.checkpoint_types import Restored
from context_mode.admin.present import Present, present_of
from context_mode.admin.session_types import Deleted, EditList, EditRow, PinRow, Summary
from context_mode.admin.wording import LONGEST_PIN, LONGEST_SUMMARY, checked_text
from context_mode.context.compaction import Compaction
from context_mode.context.steering import Edit, room_for_text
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


class Edits:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive

    async def pin(self, session: str, text: str) -> PinRow:
        text, present = checked_text(text, "pin", LONGEST_PIN), await present_of(self._archive, session)
        edited = await self._save(present, _with(present, _edit(present, "pin", text)))
        return next(pin for pin in await compute(edited.pins) if pin.text == text)

    async def unpin(self, session: str, pin_id: str) -> Deleted:
        present = await present_of(self._archive, session)
        text = next((pin.text for pin in await compute(present.pins) if pin.id == pin_id), None)
        if text is None:
            raise NotFoundError(f"The session {session!r} has no pin with the id {pin_id[:200]!r}.", code="no_pin")
        edited = _with(present, unpin := _edit(present, "unpin", text))
        # A pin that only the operator made leaves nothing to hold back.
        if all(pin.text != text for pin in (*present.stated, *(present.carried.pins if present.carried else ()))):
            edited.remove(unpin)
        await self._save(present, edited)
        return Deleted(pin_id)

    async def correct(self, session: str, text: str, edited_from: str | None = None) -> Summary:
        """If the summary is no longer `edited_from`, only what the operator changed is taken from `text`."""
        text, present = checked_text(text, "summary", LONGEST_SUMMARY), await present_of(self._archive, session)
        edited = await self._save(present, await compute(_with_correction, present, text, edited_from))
        return Summary(await compute(lambda: edited.summary))

    async def withdraw_correction(self, session: str) -> Summary:
        present = await present_of(self._archive, session)
        edited = await self._save(present, [edit for edit in present.edits if edit.action != "summary"])
        return Summary(await compute(lambda: edited.summary))

    async def adopt(self, session: str) -> EditList:
        """Moves the stranded edits to the session's present line."""
        present = await present_of(self._archive, session)
        stranded = present.stranded_edits
        moved = [_edit(present, edit.action, edit.text, edit.compaction) for edit in stranded]
        await self._save(present, [edit for edit in _with(present, *moved) if edit not in stranded])
        return EditList([EditRow(edit.action, edit.text) for edit in moved])

    async def plan_restore(self, checkpoint_id: str) -> Restored:
        """What `restore` would answer. It changes nothing."""
        return await compute(_restoration, *await self._restorable(checkpoint_id))

    async def restore(self, checkpoint_id: str) -> Restored:
        present, checkpoint = await self._restorable(checkpoint_id)
        restored = await compute(_restoration, present, checkpoint)
        if restored.changes:
            await self._save(present, _with(present, _edit(present, "restore", checkpoint.id, checkpoint.before)))
        return restored

    async def _restorable(self, checkpoint_id: str) -> tuple[Present, Checkpoint]:
        checkpoint = await self._archive.checkpoint(checkpoint_id)
        present = await present_of(self._archive, session_of(checkpoint_id))
        if not present.can_restore(checkpoint):
            raise RequestError(
                "This checkpoint is not on the session's present line: it was imported, or an earlier message has "
                "been edited since. A new conversation can still start from it, with X-Context-Resume.",
                code="checkpoint_not_on_line",
                status=409,
            )
        return present, checkpoint

    async def settle(self, conflict_id: str, stands: Literal["pin", "new"]) -> Conflict:
        """The side that stands is pinned, and the other is unpinned."""
        conflict = await self._archive.record(Conflict, "conflict", conflict_id, Part.CONFLICTS)
        conflict = replace(conflict, stands=stands)
        winner, loser = (conflict.pin.text, conflict.against)[:: 1 if stands == "pin" else -1]
        present = await present_of(self._archive, session_of(conflict_id))
        pin = _edit(present, "pin", checked_text(winner, "pin", LONGEST_PIN))
        settled = PutFields(session_key(present.session, Part.CONFLICTS), {conflict.id: encode(conflict)})
        await self._save(present, _with(present, _edit(present, "unpin", loser), pin), settled)
        return conflict

    async def _save(self, present: Present, edits: Sequence[Edit], *others: Change) -> Present:
        """Writes only the difference, so that two operators at work on one session keep each other's edits."""
        key, before, after = session_key(present.session, Part.ABOUT), _by_id(present.edits), _by_id(edits)
        added = {name: encode(edit) for name, edit in after.items() if name not in before}
        dropped = [name for name in before if name not in after]
        changes: list[Change] = [PutFields(key, added)] if added else []
        changes += [DropFields(key, dropped)] if dropped else []
        await self._archive.amend(present.session, present.tip, [*changes, *others])
        return replace(present, edits=edits)


def _by_id(edits: Sequence[Edit]) -> dict[str, Edit]:
    return {edit.id: edit for edit in edits}


def _edit(
    present: Present,
    action: Literal["pin", "unpin", "summary", "restore"],
    text: str,
    compaction: Compaction | None = None,
) -> Edit:
    """The text of a restore is the id of its checkpoint."""
    compaction = compaction or Compaction()
    length, prefix = present.place_for_edit(max(compaction.length, compaction.cut.at))
    return Edit(new_id(present.session), time.time(), length, prefix, action, text, compaction, present.tip.turns)


def _with(present: Present, *new: Edit) -> list[Edit]:
    here, elsewhere = list[Edit](), list[Edit]()
    for edit in sorted(present.edits, key=lambda edit: edit.time):
        if not present.holds(edit.length, edit.prefix):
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


def _with_correction(present: Present, text: str, edited_from: str | None) -> list[Edit]:
    edited_from = edited_from and valid_text(edited_from[:LONGEST_SUMMARY]).replace("\r\n", "\n")
    if edited_from is not None and edited_from != present.summary:
        text = amended(present.summary, amendments_between(edited_from, text))
    original = present.fitted.uncorrected(present.compaction)
    correction = _edit(present, "summary", text, Compaction(cut=present.compaction.cut, summary=original))
    added, room = correction.added_tokens(present.transcript.tokenizer), room_for_text(present.budget)
    if added > room:
        problem = f"What you wrote or changed takes {added:,} tokens, and this window has room for {room:,}."
        raise RequestError(f"{problem} Shorten it.", code="text_too_long", param="text")
    return [edit for edit in _with(present, correction) if edit is not correction or text != original]


def _restoration(present: Present, checkpoint: Checkpoint) -> Restored:
    now, then = present.compaction.cut, checkpoint.before.cut
    tokens, fits = present.layers(checkpoint.before).total, present.fits(checkpoint.before)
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
            f"{present.budget.prompt:,}. They stay folded, and the next request only gets a fresh summary."
        )
    return Restored(checkpoint.id, present.session, fits, tokens, present.window, message, changes=now != then)
