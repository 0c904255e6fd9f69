"""Checkpoints in full: shown, taken on demand, and brought in from a file."""

import time
from contextlib import suppress
from dataclasses import replace

from pydantic import TypeAdapter, ValidationError

from context_mode.admin.archive import Archive
from context_mode.admin.checkpoint_types import CheckpointDetail, Stage
from context_mode.admin.messages import Said
from context_mode.admin.present import Present, present_of
from context_mode.context.compaction import Compaction, compact
from context_mode.context.policy import Mode
from context_mode.context.steering import Steering
from context_mode.context.summary.draft import Draft
from context_mode.context.tail import Cut, Tail
from context_mode.context.transcript import Transcript
from context_mode.engine.policies import DEFAULT
from context_mode.errors import DamagedRecordError, NotFoundError, RequestError
from context_mode.formats.chat import check_message
from context_mode.formats.checks import MOST_MESSAGES
from context_mode.jobs.computing import compute
from context_mode.sessions.chain import chain_change
from context_mode.sessions.checkpoints import Checkpoints, carried_by
from context_mode.sessions.credentials import WHOLE_TENANT
from context_mode.sessions.keys import Part, session_key
from context_mode.sessions.records import Checkpoint, Layers, Tip
from context_mode.sessions.session import TIP, new_id, session_id, session_of
from context_mode.sessions.texts import Texts
from context_mode.storage.codec import encode
from context_mode.storage.store import PutFields
from context_mode.upstream.tokenizers import tokenizer_for

ON_DEMAND = "taken on demand"
# Each request of a resumed conversation reads the whole record.
LARGEST_IMPORTED_RECORD = 2_000_000


class CheckpointActions:
    def __init__(self, archive: Archive, checkpoints: Checkpoints) -> None:
        self._archive = archive
        self._checkpoints = checkpoints

    async def detail(self, checkpoint_id: str) -> CheckpointDetail:
        """Its stages are as the model gets them: with the edits that are in force, and what the session resumed."""
        checkpoint, session = await self._archive.checkpoint(checkpoint_id), session_of(checkpoint_id)
        history = await self._archive.history(session, checkpoint.length, checkpoint.prefix)
        # A checkpoint that a conversation stands on outlives its session.
        with suppress(NotFoundError, DamagedRecordError):
            checkpoint = await compute(_steered, checkpoint, history, await present_of(self._archive, session))
        return _detail(checkpoint, history)

    async def take(self, session: str) -> CheckpointDetail:
        """Of the whole history. The session itself goes on as it was."""
        present = await present_of(self._archive, session)
        if not len(present.transcript):
            problem = "This session has no recorded request to take a checkpoint of. Wait for an answer to finish."
            raise RequestError(problem, code="nothing_recorded", status=409)
        checkpoint = await compute(_on_demand, present)
        store = self._archive.writer(session, present.tip)
        await self._checkpoints.save(store, checkpoint, present.policy.checkpoints, present.policy.retention)
        await self._archive.amend(session, present.tip, [])
        return _detail(await compute(_steered, checkpoint, present.transcript, present), present.transcript)

    async def bring_in(self, data: bytes, tenant: str, person: str | None) -> CheckpointDetail:
        """It gets a session of its own, so that it can be listed and deleted. `person` replaces the file's."""
        checkpoint, folded = await compute(_imported, data, tenant, person)
        session, tip = session_of(checkpoint.id), _tip_of(checkpoint)
        chain = await compute(chain_change, session, folded, 0, texts := Texts())
        changes = [*await texts.changes(self._archive.store, session), chain]
        changes.append(PutFields(session_key(session, Part.CHECKPOINTS), {checkpoint.id: encode(checkpoint)}))
        changes.append(PutFields(session_key(session, Part.ABOUT), {TIP: encode(tip)}))
        await self._archive.amend(session, tip, changes)
        return _detail(checkpoint, folded)


def _steered(checkpoint: Checkpoint, history: Transcript, present: Present) -> Checkpoint:
    if checkpoint.kind == "imported":
        return checkpoint
    steering = present.fitted
    if not present.can_restore(checkpoint):
        steering = Steering.of(history, present.edits, present.carried).within(present.budget, history)
    if replace(steering, restore=None) == Steering():
        return checkpoint

    def stage(compaction: Compaction, layers: Layers) -> tuple[Compaction, Layers]:
        head = steering.head(compaction)
        steered = Layers.of(present.budget.fixed, head, Tail((), {}, {}), present.transcript.tokenizer)
        return replace(compaction, pins=tuple(head.pins), summary=head.summary), replace(steered, tail=layers.tail)

    before, layers_before = stage(checkpoint.before, checkpoint.layers_before)
    after, layers_after = stage(checkpoint.after, checkpoint.layers_after)
    return replace(checkpoint, before=before, after=after, layers_before=layers_before, layers_after=layers_after)


def _detail(checkpoint: Checkpoint, history: Transcript) -> CheckpointDetail:
    def stage(compaction: Compaction, layers: Layers) -> Stage:
        return Stage(
            compaction.pins, compaction.summary, compaction.cut.at, layers, layers.total, compaction.working_state
        )

    start, stop = checkpoint.before.cut.at, checkpoint.after.cut.at
    # Of an imported history there are only the folded messages.
    first = stop - len(history) if checkpoint.kind == "imported" else 0
    said = enumerate(zip(history.messages, history.raw, strict=True), first)
    return CheckpointDetail(
        format=1,
        id=checkpoint.id,
        session=session_of(checkpoint.id),
        tenant=checkpoint.tenant,
        user=checkpoint.person,
        time=checkpoint.time,
        kind=checkpoint.kind,
        reason=checkpoint.reason,
        request=checkpoint.request,
        window=checkpoint.window,
        before=stage(checkpoint.before, checkpoint.layers_before),
        after=stage(checkpoint.after, checkpoint.layers_after),
        carried=checkpoint.carried,
        folded=[Said(at, message.role, message.full_text, raw) for at, (message, raw) in said if start <= at < stop],
    )


def _on_demand(present: Present) -> Checkpoint:
    transcript, tip = present.transcript, present.tip
    held = tuple(pin.text for pin in present.stated if pin.source == "summariser")
    reviewed = Draft(nominated=held)
    made = compact(transcript, Cut(len(transcript)), reviewed, present.budget, Mode.COMPRESSED, ON_DEMAND)
    after = replace(made, spare_pins=())
    return Checkpoint(
        id=new_id(present.session),
        time=time.time(),
        reason=ON_DEMAND,
        tenant=tip.tenant,
        person=tip.person,
        credential=tip.credential,
        request=present.newest.id if present.newest else "",
        length=len(transcript),
        prefix=transcript.prefixes[-1],
        window=present.window,
        before=present.compaction,
        after=after,
        layers_before=present.layers(present.compaction),
        layers_after=present.layers(after),
        carried=carried_by(present.steering.head(after)),
        kind="manual",
    )


def _imported(data: bytes, tenant: str, person: str | None) -> tuple[Checkpoint, Transcript]:
    file = _validated(data)
    person = file.user if person is None else person
    folded = Transcript.read([said.message for said in file.folded], tokenizer_for(""))
    checkpoint = Checkpoint(
        id=new_id(session_id(tenant, person)),
        time=file.time,
        reason=file.reason,
        tenant=tenant,
        person=person,
        request="",
        length=len(folded),
        prefix=folded.prefixes[-1],
        window=file.window,
        before=_compaction_of(file.before),
        after=_compaction_of(file.after),
        layers_before=file.before.layers,
        layers_after=file.after.layers,
        carried=replace(file.carried, pins=tuple(replace(pin, position=-1) for pin in file.carried.pins)),
        kind="imported",
        credential=WHOLE_TENANT,
    )
    if len(encode(checkpoint)) > LARGEST_IMPORTED_RECORD:
        raise _not_a_checkpoint(f"its pins and summaries take over {LARGEST_IMPORTED_RECORD:,} bytes")
    return checkpoint, folded


def _compaction_of(stage: Stage) -> Compaction:
    return Compaction(cut=Cut(stage.cut), pins=stage.pins, summary=stage.summary, working_state=stage.working_state)


def _validated(data: bytes) -> CheckpointDetail:
    try:
        file = TypeAdapter(CheckpointDetail).validate_json(data.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        mistake = error.errors()[0]
        raise _not_a_checkpoint(f"{'.'.join(map(str, mistake['loc'])) or 'the body'}: {mistake['msg']}") from None
    if len(file.folded) > min(MOST_MESSAGES, max(0, file.after.cut - file.before.cut)):
        raise _not_a_checkpoint("folded holds more messages than lie between before.cut and after.cut")
    pins = (*file.before.pins, *file.after.pins, *file.carried.pins)
    if not (0 <= file.time < 2**33 and all(0 <= pin.weight <= 1 for pin in pins)):
        raise _not_a_checkpoint("its time, or the weight of a pin, is out of range")
    for number, said in enumerate(file.folded):
        check_message(said.message, number)
    return file


def _not_a_checkpoint(problem: str) -> RequestError:
    advice = "Send a file that `context-mode sessions export` wrote."
    return RequestError(f"This is not an exported checkpoint ({problem}). {advice}", code="invalid_checkpoint")


def _tip_of(checkpoint: Checkpoint) -> Tip:
    return Tip(
        tenant=checkpoint.tenant,
        person=checkpoint.person,
        name="",
        project="",
        created=(now := time.time()),
        time=now,
        request="",
        length=checkpoint.length,
        prefix=checkpoint.prefix,
        tokens=checkpoint.layers_after.total,
        turns=0,
        title="Imported checkpoint",
        model="",
        mode="",
        policy=DEFAULT,
        resume=checkpoint.id,
        credential=checkpoint.credential,
    )
