"""Reads a Claude Code transcript: a line for each block of a message, linked to the line before it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import AliasChoices, Field

from context_mode.evaluation.cases import Conversation
from context_mode.evaluation.recordings import RecordedCall, RecordedCompaction, RecordedSession
from context_mode.exports.chats import current_branch
from context_mode.exports.checking import Lenient, Moment, Text, fields_of
from context_mode.formats import MESSAGES
from context_mode.formats.content import parts_in
from context_mode.formats.events import as_text, encode_json
from context_mode.formats.message import FRAMING_TOKENS, Json

_SPEAKERS = ("user", "assistant")
STREAM_START_TOKENS = 30
# The model writes an analysis before its summary, and only the summary is kept.
SUMMARY_TOKENS_PER_CHARACTER = 0.4


class LoggedMessage(Lenient):
    id: str = ""
    model: str | None = None
    content: str | list[Json] = ""
    usage: Json = Field(default_factory=dict)


class Shape(Lenient):
    system: Any = None
    tools: list[Json] = Field(default_factory=list)


class TranscriptLine(Lenient):
    type: str = ""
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
    message: LoggedMessage | str = Field(default_factory=LoggedMessage)
    rendered: list[LoggedMessage] = Field(default_factory=list)
    """The client's reminders, as the model read them."""
    shape: Shape = Field(default_factory=Shape)

    @property
    def said(self) -> LoggedMessage:
        return self.message if isinstance(self.message, LoggedMessage) else LoggedMessage()

    @property
    def parts(self) -> list[Json]:
        messages = [self.said] if self.type in _SPEAKERS else self.rendered
        return (
            []
            if self.is_error or self.is_summary
            else [part for message in messages for part in parts_in(message.content)]
        )

    def ids(self, key: str) -> set[str]:
        return {str(part[key]) for part in self.parts if key in part}


@dataclass(frozen=True)
class _Turn:
    role: str
    lines: list[TranscriptLine]

    @property
    def message(self) -> Json:
        """The message as it was sent, with its results first."""
        parts = (part for line in self.lines for part in line.parts)
        return {"role": self.role, "content": sorted(parts, key=lambda part: part.get("type") != "tool_result")}


def is_claude_code(value: Any) -> bool:
    return {"type", "uuid", "parentuuid"} <= fields_of(value).keys()


def conversation_of(lines: Sequence[TranscriptLine]) -> Conversation | None:
    branch = _branch(lines)
    if not (turns := _turns(_without_reattached(branch))):
        return None
    messages = [turn.message for turn in turns]
    # Requests for a title or a summary have shapes too, with no tools.
    shape = max((line.shape for line in lines), key=lambda shape: (len(shape.tools), bool(shape.system)))
    models = [line.said.model for line in branch if line.parts and line.said.model not in (None, "<synthetic>")]
    body = {"model": models[-1] if models else None, "system": shape.system, "tools": shape.tools, "messages": messages}
    Conversation.of_body(body, MESSAGES)  # It names any mistake, before the messages are counted.
    calls = list(_calls(turns))
    # On a subscription it asks for the longer lifetime, and older transcripts show that only in their usage.
    is_long = 2 * sum(call.usage.long_cache_write_tokens for call in calls) > sum(
        call.usage.cache_write_tokens for call in calls
    )
    credentials = {as_text(line.credential) for line in lines} - {""}
    body["cache_control"] = {"type": "ephemeral"} | ({"ttl": "1h"} if is_long else {})
    has_subscription = "key" not in credentials if credentials else is_long
    recording = RecordedSession("claude", MESSAGES, body, calls, list(_compactions(branch, turns)), has_subscription)
    titles = [line.title for line in lines if line.title and isinstance(line.title, str) and not line.uuid]
    times = [line.timestamp for line in branch if line.timestamp]
    name = "/".join(filter(None, (branch[-1].session, branch[-1].agent)))
    created = min(times, default=None)
    updated = max(times, default=None)
    return Conversation.of_recording(_with_whole_replies(recording).with_prefix("system"), None).described(
        name, titles[-1] if titles else "", created, updated
    )


def _branch(lines: Sequence[TranscriptLine]) -> list[TranscriptLine]:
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


def _without_reattached(branch: Iterable[TranscriptLine]) -> Iterator[TranscriptLine]:
    """Leaves out the files and lists that the client attached again only because it had compacted."""
    has_just_compacted = False
    for line in branch:
        has_just_compacted = line.is_summary or (has_just_compacted and line.type != "assistant")
        if line.type in _SPEAKERS or not has_just_compacted:
            yield line


def _turns(lines: Iterable[TranscriptLine]) -> list[_Turn]:
    """Groups the lines into messages whose roles alternate."""
    turns: list[_Turn] = []
    waiting: set[str] = set()
    reply_id = None
    for line in (line for line in lines if line.parts):
        role = "assistant" if line.type == "assistant" else "user"
        if role == "assistant" and waiting and line.said.id == reply_id and turns[-1].role == "user":
            # One call was answered while the reply went on.
            turns[-2].lines.append(line)
        elif turns and turns[-1].role == role:
            turns[-1].lines.append(line)
        else:
            turns.append(_Turn(role, [line]))
        if role == "assistant":
            waiting = line.ids("id") | (waiting if line.said.id == reply_id else set())
            reply_id = line.said.id
        waiting -= line.ids("tool_use_id")
    return turns


def _calls(turns: Sequence[_Turn]) -> Iterator[RecordedCall]:
    for length, turn in enumerate(turns[1:], 1):
        asked = turns[length - 1].lines[-1].timestamp or turn.lines[0].timestamp
        # Every line of a reply repeats its usage, and the last has the most of it.
        for reply in {line.said.id: line.said for line in turn.lines if line.said.usage}.values():
            usage = MESSAGES.replies.answer_of(encode_json({"content": [], "usage": reply.usage})).usage
            fields = {"model": reply.model} | {key: reply.usage.get(key) for key in ("speed", "inference_geo")}
            if usage and usage.prompt_tokens:
                time = asked.timestamp() if asked else 0
                yield RecordedCall(
                    f"{reply.id} {time}", length, time, usage, {key: v for key, v in fields.items() if as_text(v)}
                )


def _compactions(branch: Sequence[TranscriptLine], turns: Sequence[_Turn]) -> Iterator[RecordedCompaction]:
    """Yields each compaction. What the client says between its summary and the next reply goes with the summary."""
    replies = {line.uuid: at for at, turn in enumerate(turns) for line in turn.lines if turn.role == "assistant"}
    parts: list[Json] = []
    trigger = None
    for line in branch:
        trigger = line.compaction.get("trigger", trigger)
        if line.is_summary:
            parts = parts_in(line.said.content)
        elif parts and line.uuid in replies:
            written = round(len(as_text(parts[0].get("text"))) * SUMMARY_TOKENS_PER_CHARACTER)
            items = [{"role": "user", "content": parts}]
            yield RecordedCompaction(replies[line.uuid], items, trigger == "manual", written)
            parts = []
        elif parts:
            parts = [*parts, *(part for part in line.parts if part.get("type") != "tool_result")]


def _with_whole_replies(recording: RecordedSession) -> RecordedSession:
    """Counts each reply again, since older transcripts hold the usage from the start of its stream."""
    calls = []
    for call in recording.calls:
        if call.usage.completion_tokens < STREAM_START_TOKENS:
            written = max(call.usage.completion_tokens, recording.size([recording.items[call.length]]) - FRAMING_TOKENS)
            call = replace(call, usage=replace(call.usage, completion_tokens=written))
        calls.append(call)
    return replace(recording, calls=calls)
