"""Words sessions, checkpoints and requests for a terminal."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict

from context_mode.admin.request_types import FALLBACK_WORDS, MessageRow, Preview, PromptMessage, RequestDetail, TrialRow
from context_mode.admin.session_types import CheckpointDetail, SessionDetail
from context_mode.cli.printing import counted, indented, opening, section, table, when
from context_mode.cli.totals import totals
from context_mode.context.material.listing import Listing
from context_mode.sessions.records import Conflict, Lost

LAYERS = {"constraints": "instructions and pins", "memory": "summary", "tail": "recent messages", "recall": "recalled"}
STANDINGS = {"open": "open", "pin": "pin stands", "new": "new stands", "lapsed": "neither stands"}
PIN_STATES = {"pinned": "pinned", "in_tail": "still in its message", "spare": "no room, not sent"}
DEPARTURES = {
    "taken_back": "the user took it back",
    "removed": "an operator removed it",
    "lost_conflict": "an operator settled a conflict for the other side",
}


def session(detail: SessionDetail) -> Iterator[str]:
    yield f"{detail.id}: {detail.title}"
    about = ("tenant", "credential", "user", "project", "model", "mode", "policy", "window", "resumed_from")
    yield ", ".join(f"{name.replace('_', ' ')} {value}" for name in about if (value := getattr(detail, name)))
    yield f"{counted(detail.turns, 'turn')}, {counted(detail.tokens, 'token')}, last used {when(detail.time)}"
    yield from totals(detail.totals)
    if detail.damaged:
        yield "Some of this session's records are damaged, so what follows may be incomplete."
    edits = (f"{edit.action}: {opening(edit.text)}" for edit in detail.stranded_edits)
    yield from section("Edits on a branch that the user has left; `sessions adopt` applies them here", edits)
    pins = ((pin.id, pin.source, PIN_STATES[pin.state], pin.text) for pin in detail.pins)
    yield from section("Pins", table(("pin", "from", "state", "text"), pins, "None."))
    former, checkpoints = [], []
    for pin in detail.former_pins:
        where = "" if pin.by_position is None else f" in message {pin.by_position + 1}"
        former += [_line(pin.text), f"  {DEPARTURES[pin.reason]}{where}" + f": {_line(pin.by)}" * bool(pin.by)]
    yield from section("No longer quoted", former)
    yield from material(detail.material)
    yield from section("Working state", filter(None, [detail.working_state]))
    yield from section("Summary" + " (corrected)" * detail.summary_corrected, [detail.summary or "None."])
    for row in detail.checkpoints:
        reason = row.reason + (" (restored)" if row.restored else "" if row.restorable else " (resume only)")
        checkpoints.append((row.id, when(row.time), row.folded_messages, row.tokens_before, row.tokens_after, reason))
    headings = ("checkpoint", "time", "folded", "before", "after", "reason")
    yield from section("Checkpoints", table(headings, checkpoints, "None."))
    yield from section("Conflicts", conflicts(detail.conflicts))


def conflicts(found: Iterable[Conflict]) -> Iterator[str]:
    for conflict in found:
        times = f", broken in {conflict.times:,} replies" if conflict.times > 1 else ""
        yield f"{conflict.id} ({STANDINGS[conflict.stands]}{times})"
        yield f"  pin: {_line(conflict.pin.text)}"
        yield f"  new: {_line(conflict.against)} ({conflict.source}, message {conflict.position + 1})"


def checkpoint(detail: CheckpointDetail) -> Iterator[str]:
    yield f"{detail.id}: {detail.reason}, {when(detail.time)}"
    for name, stage in (("Before", detail.before), ("After", detail.after)):
        lines = [f"instructions and pins: {counted(stage.layers.constraints, 'token')}"]
        lines += [f"  - {pin.text}" for pin in stage.pins]
        lines.append(f"summary: {counted(stage.layers.memory, 'token')}")
        lines += indented(filter(None, (stage.summary, stage.working_state)))
        lines.append(f"recent messages: {counted(stage.layers.tail, 'token')}, from message {stage.cut + 1}")
        yield from section(f"{name}: {counted(stage.tokens, 'token')}", lines)
    yield from section(f"Folded: {counted(len(detail.folded), 'message')}", _messages(detail.folded))


def how_to_resume(detail: CheckpointDetail) -> Iterator[str]:
    pins, summary = counted(len(detail.carried.pins), "pin"), detail.carried.summary
    yield f"The checkpoint carries {pins} and {'a' if summary else 'no'} summary. To start a conversation from it, send"
    yield f"X-Context-Resume: {detail.id}" + f"\nX-Context-User: {detail.user}" * bool(detail.user)


def request(answer: RequestDetail | Preview) -> Iterator[str]:
    """Sets what the client sent beside the prompt that the proxy made of it."""
    yield f"mode {answer.mode}, route {answer.route}: {answer.reason}"
    if isinstance(answer, RequestDetail) and answer.error:
        yield f"status {answer.status}: {answer.error}"
    if answer.layers is None:
        return
    if answer.seen:
        layers = ", ".join(f"{LAYERS[name]} {tokens:,}" for name, tokens in asdict(answer.layers).items())
        yield f"{answer.tokens_before:,} tokens became {answer.tokens_after:,} ({layers})"
    if answer.recall_reason:
        yield f"recall: {answer.recall_reason}"
    yield from (f"fallback {name}: {FALLBACK_WORDS.get(name, '')}" for name in answer.fallbacks)
    if isinstance(answer, RequestDetail) and answer.shadow:
        yield from section("Not sent: what the policy would have done", _trial(answer.shadow))
    yield from material(answer.material)
    rows = []
    for sent in answer.sent:
        in_part = " in part" if sent.parts and not sent.whole and sent.fate != "shortened" else ""
        fate = sent.fate.replace("_", " ") + in_part + ", without reasoning" * sent.reasoning_left_out
        rows.append((None if sent.position is None else sent.position + 1, sent.role, fate, opening(sent.text)))
    yield from section("The client sent", table(("message", "role", "fate", "text"), rows, "Nothing."))
    yield from section("The prompt", _messages(answer.seen))


def _trial(trial: TrialRow) -> list[str]:
    if trial.refusal:
        return [f"refused it: {trial.refusal}"]
    size = counted(trial.tokens, "token") + ", which would have fitted the model" * trial.rescued
    lost = ["it may have lost, by wording alone:", *losses(trial.lost)] if trial.lost else []
    return [f"mode {trial.mode}, route {trial.route}: {trial.reason}", size, *lost]


def losses(lost: Iterable[Lost]) -> Iterator[str]:
    for one in lost:
        yield f"  the reply has: {opening(one.text)}\n    from message {one.position + 1}: {opening(one.source, 160)}"


def material(listings: Sequence[Listing]) -> list[str]:
    """Lists each long text, the messages that hold its versions, and why it was sent or not."""
    rows = []
    for each in listings:
        numbers = (", ".join(str(at + 1) for at in positions) for positions in (each.positions, each.shown))
        rows.append((opening(each.name, 50), *numbers, each.tokens, f"{each.fate.replace('_', ' ')}: {each.reason}"))
    return section("Material", table(("name", "versions in messages", "sent", "tokens", "why"), rows))


def _messages(messages: Iterable[MessageRow]) -> Iterator[str]:
    for said in messages:
        yield f"[{said.role}]" if said.position is None else f"[message {said.position + 1}, {said.role}]"
        blocks = said.blocks if isinstance(said, PromptMessage) else []
        yield from (block.text for block in blocks if not block.follows)
        yield from (said.text, *(block.text for block in blocks if block.follows))


def _line(text: str) -> str:
    return " ".join(text.split())
