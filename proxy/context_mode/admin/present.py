"""A session as it stands: its newest history, and what the next request on that line will be built from."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from propcache.api import cached_property

from context_mode.admin.archive import Archive
from context_mode.admin.session_types import Departure, FormerPin, PinRow, PinState
from context_mode.context.blocks import body_of
from context_mode.context.budget import Budget
from context_mode.context.calibration import Sample
from context_mode.context.changes.withdrawals import Said, withdrawals
from context_mode.context.compaction import Compaction
from context_mode.context.head import block_tokens
from context_mode.context.limits import Limits, stepped
from context_mode.context.pins.pin import Pin
from context_mode.context.pins.standing import rules_stated, still_standing
from context_mode.context.policy import Policy
from context_mode.context.render import rules_text
from context_mode.context.steering import Carried, Edit, Steering
from context_mode.context.tail import Tail
from context_mode.context.transcript import Transcript
from context_mode.errors import ContextLengthError, DamagedRecordError, NotFoundError
from context_mode.fallbacks import Fallbacks
from context_mode.sessions.keys import Part
from context_mode.sessions.records import UNSENT, Checkpoint, Conflict, Layers, RequestRecord, Tip
from context_mode.sessions.texts import load_texts
from context_mode.upstream.tokenizers import tokenizer_for


@dataclass(frozen=True)
class Present:
    """Its properties read the whole history, so they belong on a thread."""

    session: str
    tip: Tip
    policy: Policy
    edits: Sequence[Edit]
    checkpoints: Sequence[Checkpoint]
    transcript: Transcript
    window: int | None
    newest: RequestRecord | None
    """The newest request that has been answered, if it is on this line."""
    summary_sent: str
    carried: Carried | None
    damaged: bool
    is_trimmed: bool
    """Its client drops the start of the history."""

    def holds(self, length: int, prefix: str) -> bool:
        of_tip = {self.tip.answered, self.tip.anchor, (self.tip.length, self.tip.prefix)}
        return (length, prefix) in of_tip or self.transcript.holds(length, prefix)

    def place_for_edit(self, least: int) -> tuple[int, str]:
        """Before the user's newest message, which they may reword, but after the `least` messages that it is about."""
        tip, transcript = self.tip, self.transcript
        if self.is_trimmed and not least:
            return 0, transcript.prefixes[0]
        if not (tip.request and transcript.holds(tip.length, tip.prefix)):
            return tip.answered or tip.anchor or (tip.length, tip.prefix)
        length = min(max(least, transcript.question or 0), len(transcript))
        return length, transcript.prefixes[length]

    @property
    def stranded_edits(self) -> list[Edit]:
        """Those that hang on a branch that the user has left, unless a later one has taken their place."""
        edits = sorted(self.edits, key=lambda edit: edit.time)
        return [
            edit
            for at, edit in enumerate(edits)
            if edit.action != "restore"
            and not self.holds(edit.length, edit.prefix)
            and not any(later.supersedes(edit) for later in edits[at + 1 :])
        ]

    def fits(self, compaction: Compaction) -> bool:
        return self.layers(compaction).total <= self.budget.prompt

    def can_restore(self, checkpoint: Checkpoint) -> bool:
        return checkpoint.kind != "imported" and self.transcript.holds(checkpoint.length, checkpoint.prefix)

    @cached_property
    def steering(self) -> Steering:
        held = (edit for edit in self.edits if self.holds(edit.length, edit.prefix))
        from_the_start = [replace(edit, length=0, prefix=self.transcript.prefixes[0]) for edit in held]
        return Steering.of(self.transcript, from_the_start, self.carried)

    @cached_property
    def compaction(self) -> Compaction:
        restore, newest = self.steering.restore, self.newest
        if newest is None:
            return Compaction()
        is_next = restore and restore.time > newest.time and self.fits(restore.compaction)
        if restore and (is_next or restore.compaction.cut == newest.view.cut):
            return restore.compaction
        for checkpoint in reversed(self.checkpoints):
            made_it = checkpoint.kind == "compaction" and checkpoint.after.cut == newest.view.cut
            if made_it and self.can_restore(checkpoint):
                return checkpoint.after
        # Its checkpoint has been pushed out, or belongs to another session with the same history.
        # What was sent opens with the carried summary, which steering puts in again.
        own = self.summary_sent.removeprefix(self.steering.uncorrected(Compaction())).strip()
        return Compaction(cut=newest.view.cut, summary=own if newest.view.cut.at else "")

    @cached_property
    def fitted(self) -> Steering:
        """As much of the steering as this window has room for."""
        return self.steering.within(self.budget, self.transcript)

    @property
    def summary(self) -> str:
        """As the model gets it."""
        return self.fitted.head(self.compaction).summary

    @cached_property
    def budget(self) -> Budget:
        """For a next request that is like the newest, and sets no limit on its answer."""
        limits, fixed = Limits(self.window), block_tokens(rules_text(self.policy.rules), self.transcript.tokenizer)
        if newest := self.newest:
            fixed += max(0, newest.tokens_before - self.transcript.tokens(0, newest.view.length))
            sample = Sample(newest.layers.total, newest.spending.prompt_tokens)
            if newest.spending.reported and sample.is_telling(self.window):
                limits = Limits(self.window, ratio=stepped(sample.reported / sample.counted))
        with suppress(ContextLengthError):
            return Budget.of(self.policy, limits, fixed, None)
        return Budget.of(self.policy, limits, 0, None)

    def layers(self, compaction: Compaction) -> Layers:
        head = self.fitted.head(compaction)
        pins, summary, note = (block_tokens(text, self.transcript.tokenizer) for text in head.blocks)
        return Layers(self.budget.fixed + pins, summary + note, Tail.of(self.transcript, compaction.cut).tokens)

    @cached_property
    def stated(self) -> list[Pin]:
        """The pins of the history itself, before any edit: what the head quotes, and whatever else reads as a rule."""
        rules = rules_stated(self.transcript, 0, self.policy.pins)
        current = [pin for pin in (*rules, *self.compaction.pins) if pin.is_sentence]
        newest = {pin.text: pin for pin in sorted(current, key=_place)}
        return still_standing(sorted(newest.values(), key=_place), self.transcript)

    def pins(self) -> list[PinRow]:
        in_head = {pin.text for pin in self.fitted.head(self.compaction).pins}
        pinned_from = self.newest.view.pinned if self.newest and not self.compaction.length else ()
        cut = self.compaction.cut

        def row(pin: Pin) -> PinRow:
            state: PinState = (
                "pinned"
                if pin.text in in_head or pin.position in {*pinned_from, *self.compaction.quoted_whole}
                else "spare"
            )
            if pin.position >= cut.at or (pin.position in {cut.task, *cut.kept} and state == "spare"):
                state = "in_tail"
            position = pin.position if pin.position >= 0 else None
            about = (pin.speaker, pin.date, pin.context, pin.signals)
            return PinRow(pin.id, pin.text, pin.kind, pin.source, position, state, *about)

        return [row(pin) for pin in (*filter(self.steering.allows, self.stated), *self.steering.pins)]

    def as_it_stands(self, conflict: Conflict) -> Conflict:
        """An operator may have removed or added either side since."""
        has_pin, has_new = (text in self._in_force for text in (conflict.pin.text, conflict.against))
        if conflict.stands == "open":
            return conflict if has_pin else replace(conflict, stands="lapsed")
        if has_pin == has_new:
            return replace(conflict, stands="open" if has_pin else "lapsed")
        return replace(conflict, stands="pin" if has_pin else "new")

    @cached_property
    def _in_force(self) -> set[str]:
        return {pin.text for pin in (*filter(self.steering.allows, self.stated), *self.steering.pins)}

    def former_pins(self, conflicts: Sequence[Conflict]) -> list[FormerPin]:
        """Each sentence that is no longer quoted for a reason other than room, with that reason."""
        transcript = self.transcript
        former = {}
        inherited = self.carried.pins if self.carried else ()
        rules = [*inherited, *rules_stated(transcript, 0, self.policy.pins)]
        for at, by in withdrawals([Said(pin.position, pin.text, pin.speaker) for pin in rules], transcript).items():
            position = rules[at].position if rules[at].position >= 0 else None
            former[rules[at].text] = FormerPin(rules[at].text, position, "taken_back", by.of(transcript), by.position)
        winners = {each.pin.text: each.against for each in conflicts if each.stands == "new"}
        winners |= {each.against: each.pin.text for each in conflicts if each.stands == "pin"}
        positions = {pin.text: pin.position for pin in self.stated}
        for text in sorted(self.steering.removed):
            reason: Departure = "lost_conflict" if text in winners else "removed"
            former[text] = FormerPin(text, positions.get(text), reason, winners.get(text, ""))
        return [row for text, row in former.items() if text not in self._in_force]


def _place(pin: Pin) -> tuple[int, int]:
    return pin.position, pin.start


async def present_of(archive: Archive, session: str) -> Present:
    tip, faults = await archive.tip(session), Fallbacks()
    about, checkpoints, newest, carried, counters = await asyncio.gather(
        archive.session(session, faults),
        archive.records(Checkpoint, session, Part.CHECKPOINTS),
        _newest_request(archive, session, tip, faults),
        _carried(archive, tip),
        archive.counters(session),
    )
    transcript, summary = await _history(archive, session, tip, newest, faults), ""
    window = newest.window if newest else archive.window(tip.policy)
    if newest and transcript.holds(newest.view.length, newest.view.prefix):
        with faults.on_failure():
            blocks = await load_texts(archive.store, session, [newest.view.summary])
            summary = body_of("conversation_summary", blocks.get(newest.view.summary, ""))
    else:
        newest = None
    policy = archive.policy(tip.policy)
    return Present(
        session=session,
        tip=tip,
        policy=policy,
        edits=about.edits,
        checkpoints=checkpoints,
        transcript=transcript,
        window=window,
        newest=newest,
        summary_sent=summary,
        carried=carried,
        damaged=bool(faults),
        is_trimmed="trimmed" in counters,
    )


async def _newest_request(archive: Archive, session: str, tip: Tip, faults: Fallbacks) -> RequestRecord | None:
    with suppress(NotFoundError), faults.on_failure():
        record = await archive.record(RequestRecord, "request", tip.request, Part.REQUESTS)
        if record.route != UNSENT:
            return record
    records = await archive.records(RequestRecord, session, Part.REQUESTS)
    return next((record for record in reversed(records) if not record.side and record.route != UNSENT), None)


async def _history(
    archive: Archive, session: str, tip: Tip, newest: RequestRecord | None, faults: Fallbacks
) -> Transcript:
    """The tip's messages are stored only once it has been answered. An imported checkpoint has no history."""
    if tip.request:
        with suppress(DamagedRecordError):
            return await archive.history(session, tip.length, tip.prefix, tip.model)
    if newest:
        with faults.on_failure():
            return await archive.history(session, newest.view.length, newest.view.prefix, tip.model)
    return Transcript.read([], tokenizer_for(tip.model))


async def _carried(archive: Archive, tip: Tip) -> Carried | None:
    with suppress(NotFoundError, DamagedRecordError):
        return (await archive.checkpoint(tip.resume)).carried if tip.resume else None
    return None
