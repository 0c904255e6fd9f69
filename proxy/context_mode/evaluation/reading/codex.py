"""Reads a Codex transcript, or rollout: the items of Responses, among lines about the session."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeInt

from context_mode.costs.client_compaction import CODEX_SUMMARY_TOKENS
from context_mode.errors import ConfigError
from context_mode.evaluation.conversations import Conversation, checked_entries
from context_mode.evaluation.reading import read_each
from context_mode.evaluation.recordings import RecordedCall, RecordedCompaction, RecordedSession
from context_mode.exports.files import Keyword, Lenient, Moment, Record, fields_of, records_in, sources_in
from context_mode.formats import RESPONSES
from context_mode.formats.answer import Usage
from context_mode.formats.entries import read_message
from context_mode.formats.events import as_object, as_objects, as_text
from context_mode.formats.message import SYSTEM_ROLES, Json

# The client's own note of the files, for undoing a turn. It is never sent.
_SNAPSHOT = "ghost_snapshot"
_FOLDERS = ("sessions", "archived_sessions")


class RolloutLine(Lenient):
    type: Keyword = ""
    ordinal: int = -1
    timestamp: Moment | None = None
    payload: Json = Field(default_factory=dict)


class Rollback(Lenient):
    num_turns: NonNegativeInt


class HistoryBase(Lenient):
    thread_id: str = Field(pattern=r"^[\w-]+$")
    end_ordinal_exclusive: NonNegativeInt


class TokenCount(Lenient):
    prompt_tokens: NonNegativeInt = Field(0, validation_alias="input_tokens")
    completion_tokens: NonNegativeInt = Field(0, validation_alias="output_tokens")
    cached_tokens: NonNegativeInt = Field(0, validation_alias="cached_input_tokens")
    cache_write_tokens: NonNegativeInt = Field(0, validation_alias="cache_write_input_tokens")


def is_codex(value: Any) -> bool:
    fields = fields_of(value)
    return "payload" in fields and fields.get("type") in ("session_meta", "response_item")


def conversation_of(records: Sequence[Record], file: Path) -> Conversation | None:
    lines, about = _with_parents(records, file)
    items, calls, compactions = _played(lines)
    if not items:
        return None
    body = {"model": _last(lines, "model"), "input": items}
    # With some models the instructions are among the items, and with others they are sent beside them.
    instructions = as_text(as_object(about.get("base_instructions")).get("text"))
    entries = checked_entries(body, RESPONSES)
    if not any(instructions.strip() in read_message(entry).text for entry in entries if entry["role"] in SYSTEM_ROLES):
        body["instructions"] = instructions
    has_plan = any(as_object(line.payload.get("rate_limits")).get("plan_type") for line in lines)
    recording = RecordedSession("codex", RESPONSES, body, calls, compactions, has_plan).with_prefix("instructions")
    times = [line.timestamp for line in lines if line.timestamp]
    return Conversation.of_recording(recording, _last(lines, "model_context_window"), times, id=about.get("id"))


def _with_parents(records: Iterable[Record], file: Path, seen: Sequence[str] = ()) -> tuple[list[RolloutLine], Json]:
    """Returns the lines, after those that a fork inherits from another file, and what they say about the session."""
    lines = read_each(records, RolloutLine.model_validate)
    about = next((line.payload for line in lines if line.type == "session_meta"), {})
    if not about.get("history_base"):
        return lines, about
    base = HistoryBase.model_validate(about["history_base"])
    folders = (one.parent / name for one in file.absolute().parents if one.name in _FOLDERS for name in _FOLDERS)
    pattern = f"*{base.thread_id}.jsonl*"
    found = [*file.parent.glob(pattern), *(one for folder in folders for one in folder.rglob(pattern))]
    if not found or base.thread_id in seen:
        problem = f"it is a fork, and its start is in the rollout of {base.thread_id}, which was not found"
        raise ConfigError(f"{file}: {problem}. Put that file beside it.")
    inherited, _ = _with_parents(records_in(next(sources_in(found))), found[0], [*seen, base.thread_id])
    return [*(line for line in inherited if line.ordinal < base.end_ordinal_exclusive), *lines], about


def _played(lines: Sequence[RolloutLine]) -> tuple[list[Json], list[RecordedCall], list[RecordedCompaction]]:
    """Follows the lines in order. A call's usage comes after its reply, and sometimes after the reply's results."""
    items, calls, compactions = list[Json](), list[RecordedCall](), list[RecordedCompaction]()
    usages, fields = dict(_usages(lines)), dict[str, Any]()
    reply: tuple[int, float] | None = None
    asked_at, unanswered = 0.0, None
    for number, line in enumerate(lines):
        payload, kind = line.payload, as_text(line.payload.get("type"))
        if line.type == "turn_context":
            fields = {key: payload[key] for key in ("model", "service_tier") if as_text(payload.get(key))}
        elif line.type == "response_item" and kind != _SNAPSHOT:
            if payload.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call"):
                reply = reply or (len(items), asked_at)
            elif line.timestamp:
                asked_at = line.timestamp.timestamp()
            items.append(payload)
        elif number in usages:
            name, usage = usages[number]
            calls += [RecordedCall(name, *reply, usage, fields)] if reply and reply[0] else []
            reply, unanswered = None, None if reply else usage
        elif line.type == "compacted":
            summary = {"role": "user", "content": as_text(payload.get("message"))}
            kept = as_objects(payload.get("replacement_history")) or [summary]
            written = unanswered.completion_tokens if unanswered else CODEX_SUMMARY_TOKENS
            compactions.append(RecordedCompaction(len(items), kept, _ends_turn(lines[number:]), written, unanswered))
            reply = unanswered = None
        elif kind == "thread_rolled_back" and (turns := Rollback.model_validate(payload).num_turns):
            del items[min(_questions(items)[-turns:], default=len(items)) :]
            calls = [call for call in calls if call.length < len(items)]
            compactions, reply = [each for each in compactions if each.length <= len(items)], None
    return items, calls, compactions


def _usages(lines: Sequence[RolloutLine]) -> Iterator[tuple[int, tuple[str, Usage]]]:
    """Yields each call's line, id and usage. Older rollouts have only running counts, which they may repeat."""
    has_records, earlier_total = any(line.type == "token_usage_record" for line in lines), None
    for number, line in enumerate(lines):
        if has_records:
            total, own = line.payload.get("thread_token_usage") or number, line.payload.get("usage")
        else:
            total, own = map(as_object(line.payload.get("info")).get, ("total_token_usage", "last_token_usage"))
        if own and total != earlier_total and (count := TokenCount.model_validate(own)).prompt_tokens:
            earlier_total = total
            yield number, (f"{line.timestamp if has_records else ''} {total} {own}", Usage(**count.model_dump()))


def _ends_turn(later: Sequence[RolloutLine]) -> bool:
    """Returns whether the turn ends before anything more is said, as it does after `/compact`."""
    ends = (line for line in later if line.type == "response_item" or line.payload.get("type") == "task_complete")
    return next((line.type != "response_item" for line in ends), False)


def _questions(items: Sequence[Json]) -> list[int]:
    """Returns the positions of the person's messages. Of several user messages in a row, the last is the person's."""
    roles = [*(item.get("role") for item in items), None]
    return [at for at in range(len(items)) if roles[at] == "user" != roles[at + 1]]


def _last(lines: Sequence[RolloutLine], key: str) -> Any:
    settings = (line.payload for line in reversed(lines) if line.type in ("turn_context", "event_msg"))
    return next(filter(None, (each.get(key) or as_object(each.get("info")).get(key) for each in settings)), None)
