"""Reads a Claude Code transcript: a line for each block of a message, linked to the line before it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic import AliasChoices, Field

from context_mode.evaluation.conversations import Conversation, checked_entries
from context_mode.evaluation.reading import read_each
from context_mode.evaluation.recordings import RecordedCall, RecordedCompaction, RecordedSession, tokens_in
from context_mode.exports.chats import current_branch
from context_mode.exports.files import Keyword, Lenient, Moment, Record, Text, fields_of
from context_mode.formats import MESSAGES
from context_mode.formats.content import parts_in
from context_mode.formats.events import as_objects, as_text, encode_json
from context_mode.formats.message import FRAMING_TOKENS, Json

_SPEAKERS = ("user", "assistant")
# Older transcripts hold the usage from the start of a reply's stream, which counts fewer tokens than this.
STREAM_START_TOKENS = 30
# The model writes an analysis before its summary, and only the summary is kept.
SUMMARY_TOKENS_PER_CHARACTER = 0.4


class LoggedMessage(Lenient):
    id: str = ""
    model: str | None = None
    content: str | list[Json] = ""
    usage: Json | None = None


class TranscriptLine(Lenient):
    type: Keyword = ""
    uuid: str = ""
    parent: str | None = Field(default=None, validation_alias=AliasChoices("parentuuid", "logicalparentuuid"))
    """A compaction has no parent, and names the message before it as its logical one."""
    session: Text = Field(default="", validation_alias="sessionid")
    agent: Text = Field(default="", validation_alias="agentid")
    is_subagents: bool = Field(default=False, validation_alias="issidechain")
    is_error: bool = Field(default=False, validation_alias="isapierrormessage")
    is_summary: bool = Field(default=False, validation_alias="iscompactsummary")
    compaction: Json = Field(default_factory=dict, validation_alias="compactmetadata")
    credential: Any = None
    title: Any = Field(default=None, validation_alias=AliasChoices("customtitle", "aititle", "summary"))
    timestamp: Moment | None = None
    message: LoggedMessage | str = ""
    rendered: Sequence[LoggedMessage] = ()
    """The client's reminders, as the model read them."""
    shape: Json = Field(default_factory=dict)
    """A request's system text and tools."""

    @property
    def said(self) -> LoggedMessage:
        return self.message if isinstance(self.message, LoggedMessage) else LoggedMessage()

    @property
    def role(self) -> str:
        return "assistant" if self.type == "assistant" else "user"

    @property
    def parts(self) -> list[Json]:
        messages = [self.said] if self.type in _SPEAKERS else self.rendered
        return [part for one in messages if not (self.is_error or self.is_summary) for part in parts_in(one.content)]

    def ids(self, key: str) -> set[str]:
        return {str(part[key]) for part in self.parts if key in part}


Lines = list[TranscriptLine]


def is_claude_code(value: Any) -> bool:
    return {"type", "uuid", "parentuuid"} <= fields_of(value).keys()


def conversation_of(records: Sequence[Record]) -> Conversation | None:
    branch = _branch(lines := read_each(records, TranscriptLine.model_validate))
    if not (turns := _turns(branch)):
        return None
    # Requests for a title or a summary have shapes too, with no tools.
    shape = max((line.shape for line in lines), key=lambda one: (len(as_objects(one.get("tools"))), "system" in one))
    models = (line.said.model for line in reversed(branch) if line.parts and line.said.model != "<synthetic>")
    body = {"model": next(filter(None, models), None), "system": shape.get("system"), "tools": shape.get("tools")}
    body["messages"] = list(map(_message, turns))
    checked_entries(body, MESSAGES)  # It names any mistake, before the messages are counted.
    calls = list(_calls(turns))
    # On a subscription it asks for the longer lifetime, and older transcripts show that only in their usage.
    is_long = sum(2 * call.usage.long_cache_write_tokens - call.usage.cache_write_tokens for call in calls) > 0
    body["cache_control"] = {"type": "ephemeral"} | ({"ttl": "1h"} if is_long else {})
    credentials = {as_text(line.credential) for line in lines} - {""}
    has_subscription = "key" not in credentials if credentials else is_long
    recording = RecordedSession("claude", MESSAGES, body, calls, list(_compactions(branch, turns)), has_subscription)
    title = next(filter(None, (as_text(line.title) for line in reversed(lines) if not line.uuid)), "")
    times = [line.timestamp for line in branch if line.timestamp]
    name = "/".join(filter(None, (branch[-1].session, branch[-1].agent)))
    return Conversation.of_recording(recording.with_prefix("system"), None, times, id=name, title=title)


def _branch(lines: Lines) -> Lines:
    """Returns the lines that lead to the last message. A subagent's count only in a file of their own."""
    linked = [line for line in lines if line.uuid and not line.is_subagents] or [line for line in lines if line.uuid]
    by_id = {line.uuid: line for line in linked}
    last = next((line.uuid for line in reversed(linked) if line.type in _SPEAKERS), None)
    kept = set(current_branch({key: line.parent for key, line in by_id.items()}, last))
    # Calls that run at once fork the chain, and only the result that came last leads on.
    answered = {call for key in kept for call in by_id[key].ids("tool_use_id")}
    for line in by_id.values():
        if line.parent in kept and (parent := by_id[line.parent]).type == "assistant":
            is_same_reply = line.type == "assistant" and line.said.id == parent.said.id
            if is_same_reply or line.ids("tool_use_id") - answered:
                kept.add(line.uuid)
    return [line for line in by_id.values() if line.uuid in kept]


def _turns(branch: Lines) -> list[Lines]:
    """Groups the lines into messages, without what the client attached again only because it had compacted."""
    turns, waiting, reply_id, has_just_compacted = list[Lines](), set[str](), None, False
    for line in branch:
        has_just_compacted = line.is_summary or (has_just_compacted and line.role == "user")
        if not line.parts or (has_just_compacted and line.type not in _SPEAKERS):
            continue
        if line.role == "assistant" and waiting and line.said.id == reply_id and turns[-1][0].role == "user":
            # One call was answered while the reply went on.
            turns[-2].append(line)
        elif turns and turns[-1][0].role == line.role:
            turns[-1].append(line)
        else:
            turns.append([line])
        if line.role == "assistant":
            waiting, reply_id = line.ids("id") | (waiting if line.said.id == reply_id else set()), line.said.id
        waiting -= line.ids("tool_use_id")
    return turns


def _message(turn: Lines) -> Json:
    """Returns the message as it was sent, with its results first."""
    parts = (part for line in turn for part in line.parts)
    return {"role": turn[0].role, "content": sorted(parts, key=lambda part: part.get("type") != "tool_result")}


def _calls(turns: Sequence[Lines]) -> Iterator[RecordedCall]:
    for length, turn in enumerate(turns[1:], 1):
        time = asked.timestamp() if (asked := turns[length - 1][-1].timestamp or turn[0].timestamp) else 0
        # Every line of a reply repeats its usage, and the last has the most of it.
        for reply in {line.said.id: line.said for line in turn if line.said.usage}.values():
            usage = MESSAGES.replies.answer_of(encode_json({"content": [], "usage": reply.usage})).usage
            if usage and usage.prompt_tokens:
                if usage.completion_tokens < STREAM_START_TOKENS:
                    size = tokens_in(MESSAGES.entries({"messages": [_message(turn)]}), reply.model or "")
                    usage = replace(usage, completion_tokens=max(usage.completion_tokens, size - FRAMING_TOKENS))
                given = (reply.usage or {}) | {"model": reply.model}
                fields = {key: given[key] for key in ("model", "speed", "inference_geo") if as_text(given.get(key))}
                yield RecordedCall(f"{reply.id} {time}", length, time, usage, fields)


def _compactions(branch: Lines, turns: Sequence[Lines]) -> Iterator[RecordedCompaction]:
    """Yields each compaction. What the client says between its summary and the next reply goes with the summary."""
    replies = {line.uuid: at for at, turn in enumerate(turns) for line in turn if line.role == "assistant"}
    parts, is_manual = list[Json](), False
    for line in branch:
        is_manual = line.compaction.get("trigger") == "manual" if line.compaction else is_manual
        if line.is_summary:
            parts = parts_in(line.said.content)
        elif parts and line.uuid in replies:
            size = round(len(as_text(parts[0].get("text"))) * SUMMARY_TOKENS_PER_CHARACTER)
            yield RecordedCompaction(replies[line.uuid], [{"role": "user", "content": parts}], is_manual, size)
            parts = []
        elif parts:
            parts = [*parts, *(part for part in line.parts if part.get("type") != "tool_result")]
