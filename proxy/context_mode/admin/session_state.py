"""Works out how a session stands from what the engine recorded: its checkpoints, edits and newest request."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from propcache.api import cached_property

from context_mode.admin.admin import Admin, built_from
from context_mode.admin.session_types import FormerPin, PinRow
from context_mode.context.budget import Budget
from context_mode.context.compaction import Compaction, Head
from context_mode.context.compaction.edits import Carried, Edit, OperatorEdits
from context_mode.context.limits import Limits
from context_mode.context.pins.changes import still_standing, withdrawals
from context_mode.context.pins.choosing import rules_stated
from context_mode.context.pins.pin import Pin
from context_mode.context.policy import Policy
from context_mode.context.prompt.tail import Tail
from context_mode.context.transcript import Transcript
from context_mode.errors import DamagedRecordError, NotFoundError
from context_mode.fallbacks import Fallbacks
from context_mode.sessions.finder import Session
from context_mode.sessions.keys import Part, session_key
from context_mode.sessions.records import UNSENT, Checkpoint, Conflict, LatestRequest, Layers, RequestRecord
from context_mode.upstream.tokenizers import tokenizer_for


@dataclass(frozen=True)
class SessionState:
    """What the session's next request will be built from. Use it on a thread, since it reads the whole history."""

    session: str
    latest: LatestRequest
    policy: Policy
    edits: Sequence[Edit]
    checkpoints: Sequence[Checkpoint]
    transcript: Transcript
    window: int | None
    last_sent: RequestRecord | None
    """The newest request that was sent to a model."""
    carried: Carried | None
    damaged: bool

    @classmethod
    async def load(cls, admin: Admin, session: str) -> "SessionState":
        latest, faults = await admin.latest(session), Fallbacks()
        edits = Session.read(session, await admin.store.fields(session_key(session, Part.ABOUT)), faults).edits
        checkpoints = await admin.records(Checkpoint, session, Part.CHECKPOINTS)
        last_sent = await _last_sent(admin, session, latest, faults)
        carried = None
        with suppress(NotFoundError, DamagedRecordError):
            if latest.resume:
                resumed = await admin.checkpoint(latest.resume)
                carried = resumed.carried if latest.request else resumed.as_imported or resumed.carried
        transcript = await _history(admin, session, latest, last_sent, faults)
        policy, window = admin.policy(latest.policy), last_sent.window if last_sent else admin.window(latest.policy)
        return cls(session, latest, policy, edits, checkpoints, transcript, window, last_sent, carried, bool(faults))

    def holds(self, edit: Edit) -> bool:
        """Says whether an edit is on the branch that the user is on."""
        of_latest = {self.latest.answered, self.latest.anchor, (self.latest.length, self.latest.prefix)}
        return (edit.length, edit.prefix) in of_latest or self.transcript.holds(edit.length, edit.prefix)

    def can_restore(self, checkpoint: Checkpoint) -> bool:
        return checkpoint.kind != "imported" and self.transcript.holds(checkpoint.length, checkpoint.prefix)

    def fits(self, compaction: Compaction) -> bool:
        return self.layers(compaction).total <= self.budget.prompt

    def layers(self, compaction: Compaction) -> Layers:
        tail = Tail.of(self.transcript, compaction.cut)
        return Layers.of(self.budget.fixed, self.fitted.head(compaction), tail, self.transcript.tokenizer)

    @property
    def stranded_edits(self) -> list[Edit]:
        """The edits on a branch that the user has left, unless a later one has taken their place."""
        edits = sorted(self.edits, key=lambda edit: edit.time)
        kept = (edit for at, edit in enumerate(edits, 1) if not any(later.supersedes(edit) for later in edits[at:]))
        return [edit for edit in kept if edit.action != "restore" and not self.holds(edit)]

    @cached_property
    def operator_edits(self) -> OperatorEdits:
        return OperatorEdits.after(filter(self.holds, self.edits), self.transcript, self.carried)

    @cached_property
    def fitted(self) -> OperatorEdits:
        """As much of the edits in force as this window has room for."""
        return self.operator_edits.within(self.budget, self.transcript)

    @cached_property
    def checkpoint(self) -> Checkpoint | None:
        """The checkpoint of the newest compaction on this branch, which a restore may have undone since."""
        cut = self.last_sent.view.cut if self.last_sent else None
        made = [each for each in reversed(self.checkpoints) if each.kind == "compaction"]
        # A request that was sent whole has no cut, and a client that moves its messages is on no checkpoint's branch.
        likely = [*(each for each in made if each.after.cut == cut), *filter(self.can_restore, made)]
        return next(iter(likely or (made if cut and cut.at else ())), None)

    @cached_property
    def compaction(self) -> Compaction:
        restore, made = self.operator_edits.restore, self.checkpoint
        if restore and not (made and made.time > restore.time) and self.fits(restore.compaction):
            return restore.compaction
        return made.after if made else Compaction()

    @cached_property
    def head(self) -> Head:
        return self.fitted.head(self.compaction)

    @cached_property
    def budget(self) -> Budget:
        """The newest request's budget, or the window's where no request has recorded one."""
        whole = Budget.of(self.policy, Limits(self.window), 0, None)
        if not (last_sent := self.last_sent):
            return whole
        fixed = last_sent.tokens_before - self.transcript.tokens(0, min(last_sent.view.length, len(self.transcript)))
        prompt = last_sent.most_tokens or whole.prompt
        return replace(whole, prompt=prompt, fixed=min(max(0, fixed), prompt))

    @cached_property
    def stated_pins(self) -> list[Pin]:
        """What the head quotes and what else reads as a rule, before any of the operator's edits."""
        rules = still_standing(rules_stated(self.transcript, 0, self.policy.pins), self.transcript)
        pins = sorted([*self.compaction.pins, *rules], key=lambda pin: (pin.position, pin.start))
        return list({pin.text: pin for pin in pins}.values())

    @cached_property
    def pins(self) -> list[Pin]:
        """The pins that are in force, whether or not there is room for them."""
        return [*filter(self.operator_edits.allows, self.stated_pins), *self.operator_edits.pins]

    def pin_rows(self) -> list[PinRow]:
        return [self._pin_row(pin) for pin in self.pins if pin.kind != "reply"]

    def _pin_row(self, pin: Pin) -> PinRow:
        quoted = (each.text for each in self.head.pins if each.position == pin.position)
        state = "pinned" if any(pin.text in text or not pin.is_sentence for text in quoted) else "spare"
        if pin.position >= 0 and self.compaction.cut.shows(pin.position):
            state = "in_tail"
        text = self.operator_edits.without_removed(pin).text
        return built_from(pin, PinRow, text=text, position=_position(pin), state=state)

    def former_pins(self, conflicts: Sequence[Conflict], in_force: set[str]) -> list[FormerPin]:
        """Returns each sentence that is no longer quoted for a reason other than room, with that reason."""
        transcript = self.transcript
        rules = [*(self.carried.pins if self.carried else ()), *rules_stated(transcript, 0, self.policy.pins)]
        taken_back = withdrawals(rules, transcript)
        former = {}
        for rule, by in ((rules[at], by) for at, by in taken_back.items()):
            if not any(rule.text in pin.text for pin in self.head.pins):
                former[rule.text] = FormerPin(rule.text, _position(rule), "taken_back", by.of(transcript), by.position)
        winners = {each.pin.text: each.against for each in conflicts if each.stands == "new"}
        winners |= {each.against: each.pin.text for each in conflicts if each.stands == "pin"}
        positions = {pin.text: _position(pin) for pin in (*self.compaction.pins, *rules)}
        for text in sorted(self.operator_edits.removed):
            by_text = winners.get(text, "")
            former[text] = FormerPin(text, positions.get(text), "lost_conflict" if by_text else "removed", by_text)
        return [row for text, row in former.items() if text not in in_force]


def _position(pin: Pin) -> int | None:
    return pin.position if pin.position >= 0 else None


async def _last_sent(admin: Admin, session: str, latest: LatestRequest, faults: Fallbacks) -> RequestRecord | None:
    with suppress(NotFoundError), faults.on_failure():
        record = await admin.record(RequestRecord, "request", latest.request, Part.REQUESTS)
        if record.route != UNSENT:
            return record
    records = await admin.records(RequestRecord, session, Part.REQUESTS)
    return next((record for record in reversed(records) if not record.side and record.route != UNSENT), None)


async def _history(
    admin: Admin, session: str, latest: LatestRequest, last_sent: RequestRecord | None, faults: Fallbacks
) -> Transcript:
    """Loads the newest history that is stored. A request that is still under way has not stored its own."""
    if latest.request:
        with suppress(DamagedRecordError):
            return await admin.history(session, latest.length, latest.prefix, latest.model)
    if last_sent:
        with faults.on_failure():
            return await admin.history(session, last_sent.view.length, last_sent.view.prefix, latest.model)
    return Transcript.read([], tokenizer_for(latest.model))
