"""A session as it stands. It is read from what the engine recorded: its checkpoints and its newest request."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from propcache.api import cached_property

from context_mode.admin.archive import Archive
from context_mode.context.budget import Budget
from context_mode.context.compaction import Compaction, Head
from context_mode.context.compaction.steering import Carried, Edit, Steering
from context_mode.context.limits import Limits
from context_mode.context.policy import Policy
from context_mode.context.prompt.tail import Tail
from context_mode.context.transcript import Transcript
from context_mode.errors import DamagedRecordError, NotFoundError
from context_mode.fallbacks import Fallbacks
from context_mode.sessions.keys import Part
from context_mode.sessions.records import UNSENT, Checkpoint, LatestRequest, Layers, RequestRecord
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
    newest: RequestRecord | None
    """The newest request that was sent to a model."""
    carried: Carried | None
    damaged: bool

    @classmethod
    async def load(cls, archive: Archive, session: str) -> "SessionState":
        latest, faults = await archive.latest(session), Fallbacks()
        about, checkpoints, newest = await asyncio.gather(
            archive.session(session, faults),
            archive.records(Checkpoint, session, Part.CHECKPOINTS),
            _newest_request(archive, session, latest, faults),
        )
        carried = None
        with suppress(NotFoundError, DamagedRecordError):
            if latest.resume:
                resumed = await archive.checkpoint(latest.resume)
                carried = resumed.carried if latest.request else resumed.as_imported or resumed.carried
        transcript = await _history(archive, session, latest, newest, faults)
        policy, window = archive.policy(latest.policy), newest.window if newest else archive.window(latest.policy)
        return cls(session, latest, policy, about.edits, checkpoints, transcript, window, newest, carried, bool(faults))

    def holds(self, edit: Edit) -> bool:
        """Says whether an edit is on the branch that the user is on."""
        of_tip = {self.latest.answered, self.latest.anchor, (self.latest.length, self.latest.prefix)}
        return (edit.length, edit.prefix) in of_tip or self.transcript.holds(edit.length, edit.prefix)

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
        newest = (edit for at, edit in enumerate(edits, 1) if not any(later.supersedes(edit) for later in edits[at:]))
        return [edit for edit in newest if edit.action != "restore" and not self.holds(edit)]

    @cached_property
    def steering(self) -> Steering:
        return Steering.after(filter(self.holds, self.edits), self.transcript, self.carried)

    @cached_property
    def fitted(self) -> Steering:
        """As much of the steering as this window has room for."""
        return self.steering.within(self.budget, self.transcript)

    @cached_property
    def checkpoint(self) -> Checkpoint | None:
        """The checkpoint of the newest compaction on this branch, which a restore may have undone since."""
        cut = self.newest.view.cut if self.newest else None
        made = [each for each in reversed(self.checkpoints) if each.kind == "compaction"]
        # A request that was sent whole has no cut, and a client that moves its messages is on no checkpoint's branch.
        likely = [*(each for each in made if each.after.cut == cut), *filter(self.can_restore, made)]
        return next(iter(likely or (made if cut and cut.at else ())), None)

    @cached_property
    def compaction(self) -> Compaction:
        restore, made = self.steering.restore, self.checkpoint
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
        if not (newest := self.newest):
            return whole
        fixed = newest.tokens_before - self.transcript.tokens(0, min(newest.view.length, len(self.transcript)))
        prompt = newest.most_tokens or whole.prompt
        return replace(whole, prompt=prompt, fixed=min(max(0, fixed), prompt))


async def _newest_request(
    archive: Archive, session: str, latest: LatestRequest, faults: Fallbacks
) -> RequestRecord | None:
    with suppress(NotFoundError), faults.on_failure():
        record = await archive.record(RequestRecord, "request", latest.request, Part.REQUESTS)
        if record.route != UNSENT:
            return record
    records = await archive.records(RequestRecord, session, Part.REQUESTS)
    return next((record for record in reversed(records) if not record.side and record.route != UNSENT), None)


async def _history(
    archive: Archive, session: str, latest: LatestRequest, newest: RequestRecord | None, faults: Fallbacks
) -> Transcript:
    """Loads the newest history that is stored. A request that is still under way has not stored its own."""
    if latest.request:
        with suppress(DamagedRecordError):
            return await archive.history(session, latest.length, latest.prefix, latest.model)
    if newest:
        with faults.on_failure():
            return await archive.history(session, newest.view.length, newest.view.prefix, latest.model)
    return Transcript.read([], tokenizer_for(latest.model))
