"""Takes, exports and imports checkpoints."""

import time
from dataclasses import replace

from pydantic import TypeAdapter, ValidationError

from context_mode.admin.admin import Admin, built_from
from context_mode.admin.request_types import MessageRow
from context_mode.admin.session_state import SessionState
from context_mode.admin.session_types import CheckpointDetail, Stage
from context_mode.context.compaction import Compaction
from context_mode.context.compaction.edits import fitting_pins
from context_mode.context.compaction.modes import Compact
from context_mode.context.policy import Mode
from context_mode.context.prompt.tail import Cut
from context_mode.context.summary.draft import Draft
from context_mode.context.transcript import Transcript
from context_mode.engine.policies import DEFAULT
from context_mode.errors import RequestError
from context_mode.formats.chat import check_message
from context_mode.formats.format import MOST_MESSAGES
from context_mode.jobs import compute
from context_mode.sessions.credentials import WHOLE_TENANT
from context_mode.sessions.keys import LATEST, Part, new_id, session_id, session_key, session_of
from context_mode.sessions.records import Checkpoint, LatestRequest, Layers
from context_mode.sessions.texts import Texts, chain_change
from context_mode.storage.store import PutFields, encode
from context_mode.upstream.tokenizers import tokenizer_for

ON_DEMAND = "taken on demand"
# Each request of a resumed conversation reads the whole record.
LARGEST_IMPORTED_RECORD = 2_000_000


async def export_checkpoint(admin: Admin, id: str) -> CheckpointDetail:
    """Shows a checkpoint as it was made. Its `after` has the pins and summary that a resumed conversation gets."""
    checkpoint = await admin.checkpoint(id)
    return _detail(checkpoint, await admin.history(session_of(id), checkpoint.length, checkpoint.prefix))


async def take_checkpoint(admin: Admin, session: str) -> CheckpointDetail:
    """Takes a checkpoint of the whole history, with the standing summary. The session goes on as it was."""
    state = await SessionState.load(admin, session)
    if not len(state.transcript):
        problem = "This session has no recorded request to take a checkpoint of. Wait for an answer to finish."
        raise RequestError(problem, code="nothing_recorded", status=409)
    checkpoint = await compute(_on_demand, state)
    store, in_use = admin.writer(session, state.latest), state.checkpoint.id if state.checkpoint else ""
    await admin.engine.resources.checkpoints.save(store, checkpoint, state.policy.checkpoints, in_use)
    await admin.amend(session, state.latest, [])
    return _detail(checkpoint, state.transcript)


async def import_checkpoint(admin: Admin, tenant: str, file: bytes, user: str | None = None) -> CheckpointDetail:
    """Imports an exported checkpoint into a session of its own. `user` replaces the person in the file."""
    checkpoint, folded = await compute(_imported, file, tenant, user)
    session, latest = session_of(checkpoint.id), _placeholder_request(checkpoint)
    chain = await compute(chain_change, session, folded, 0, texts := Texts())
    changes = [*await texts.changes(admin.store, session), chain]
    changes.append(PutFields(session_key(session, Part.CHECKPOINTS), {checkpoint.id: encode(checkpoint)}))
    changes.append(PutFields(session_key(session, Part.ABOUT), {LATEST: encode(latest)}))
    await admin.amend(session, latest, changes)
    return _detail(checkpoint, folded)


def _detail(checkpoint: Checkpoint, history: Transcript) -> CheckpointDetail:
    def stage(compaction: Compaction, layers: Layers) -> Stage:
        return built_from(compaction, Stage, cut=compaction.cut.at, layers=layers, tokens=layers.total)

    carried, made = checkpoint.carried, checkpoint.after
    positioned = {pin.text: pin for pin in made.pins}
    pins = tuple(pin if pin.source == "operator" else positioned.get(pin.text, pin) for pin in carried.pins)
    after = replace(made, pins=pins, summary=carried.summary.removesuffix(made.working_state).strip())
    start, stop = checkpoint.before.cut.at, checkpoint.after.cut.at
    # Of an imported history there are only the folded messages.
    first = stop - len(history) if checkpoint.kind == "imported" else 0
    said = enumerate(zip(history.messages, history.raw, strict=True), first)
    return built_from(
        checkpoint,
        CheckpointDetail,
        format=1,
        session=session_of(checkpoint.id),
        user=checkpoint.person,
        before=stage(checkpoint.before, checkpoint.layers_before),
        after=stage(after, checkpoint.layers_after),
        folded=[MessageRow(at, each.role, each.full_text, raw) for at, (each, raw) in said if start <= at < stop],
    )


def _on_demand(state: SessionState) -> Checkpoint:
    transcript = state.transcript
    held = Draft(nominated=tuple(pin.text for pin in state.compaction.pins if pin.source == "summariser"))
    made = Compact(ON_DEMAND, Cut(len(transcript))).carried_out(transcript, held, state.budget, Mode.COMPRESSED)
    after = replace(made, summary=state.compaction.summary, spare_pins=())
    carried = state.operator_edits.carried(after, transcript, state.policy.pins)
    return Checkpoint(
        id=new_id(state.session),
        time=time.time(),
        reason=ON_DEMAND,
        tenant=state.latest.tenant,
        person=state.latest.person,
        credential=state.latest.credential,
        request=state.last_sent.id if state.last_sent else "",
        length=len(transcript),
        prefix=transcript.prefixes[-1],
        window=state.window,
        before=state.compaction,
        after=after,
        layers_before=state.layers(state.compaction),
        layers_after=state.layers(after),
        carried=replace(carried, pins=fitting_pins(carried.pins, state.budget, transcript.tokenizer)),
        kind="manual",
    )


def _imported(data: bytes, tenant: str, person: str | None) -> tuple[Checkpoint, Transcript]:
    file = _validated(data)
    before, after = (built_from(stage, Compaction, cut=Cut(stage.cut)) for stage in (file.before, file.after))
    person = file.user if person is None else person
    folded = Transcript.read([said.message for said in file.folded], tokenizer_for(""))
    checkpoint = built_from(
        file,
        Checkpoint,
        id=new_id(session_id(tenant, person)),
        tenant=tenant,
        person=person,
        request="",
        length=len(folded),
        prefix=folded.prefixes[-1],
        before=before,
        after=after,
        layers_before=file.before.layers,
        layers_after=file.after.layers,
        carried=replace(file.carried, pins=tuple(replace(pin, position=-1) for pin in file.carried.pins)),
        kind="imported",
        credential=WHOLE_TENANT,
    )
    if len(encode(checkpoint)) > LARGEST_IMPORTED_RECORD:
        raise _not_a_checkpoint(f"its pins and summaries take over {LARGEST_IMPORTED_RECORD:,} bytes")
    return checkpoint, folded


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


def _placeholder_request(checkpoint: Checkpoint) -> LatestRequest:
    """Describes the session of an imported checkpoint, which has had no request."""
    labels = {"title": "Imported checkpoint", "policy": DEFAULT, "name": "", "project": "", "model": "", "mode": ""}
    figures = {"created": time.time(), "time": time.time(), "tokens": checkpoint.layers_after.total, "turns": 0}
    return built_from(checkpoint, LatestRequest, resume=checkpoint.id, **labels, **figures)
