"""A Claude Code transcript: a line for each block of a message, linked to the line before it.

Its own compactions are undone, since behind the proxy it would have kept its whole history.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import AliasChoices, Field

from context_mode.evaluation.cases import Conversation
from context_mode.exports.chats import current_branch
from context_mode.exports.checking import Lenient, Moment, Text, fields_of
from context_mode.formats import MESSAGES
from context_mode.formats.content import parts_in
from context_mode.formats.message import Json

_SPEAKERS = ("user", "assistant")


class Message(Lenient):
    id: str = ""
    model: str | None = None
    content: str | list[Json] = ""


class Shape(Lenient):
    system: Any = None
    tools: list[Json] = Field(default_factory=list)


class Line(Lenient):
    type: str = ""
    uuid: str = ""
    parent: str | None = Field(default=None, validation_alias=AliasChoices("parentuuid", "logicalparentuuid"))
    """A compaction has no parent, and names the message before it as its logical one."""
    session: Text = Field(default="", validation_alias="sessionid")
    agent: Text = Field(default="", validation_alias="agentid")
    is_subagents: bool = Field(default=False, validation_alias="issidechain")
    is_unsaid: bool = Field(default=False, validation_alias=AliasChoices("iscompactsummary", "isapierrormessage"))
    title: Any = Field(default=None, validation_alias=AliasChoices("customtitle", "aititle", "summary"))
    timestamp: Moment | None = None
    message: Message | str = Field(default_factory=Message)
    rendered: list[Message] = Field(default_factory=list)
    """The client's reminders, as the model read them."""
    shape: Shape = Field(default_factory=Shape)

    @property
    def said(self) -> Message:
        return self.message if isinstance(self.message, Message) else Message()

    @property
    def parts(self) -> list[Json]:
        messages = [self.said] if self.type in _SPEAKERS else self.rendered
        return [] if self.is_unsaid else [part for message in messages for part in parts_in(message.content)]

    def ids(self, key: str) -> set[str]:
        return {str(part[key]) for part in self.parts if key in part}


def is_claude_code(value: Any) -> bool:
    return {"type", "uuid", "parentuuid"} <= fields_of(value).keys()


def conversation_of(lines: Sequence[Line]) -> Conversation | None:
    branch = _branch(lines)
    if not (messages := _messages(branch)):
        return None
    # Requests for a title or a summary have shapes too, with no tools.
    shape = max((line.shape for line in lines), key=lambda shape: (len(shape.tools), bool(shape.system)))
    models = [line.said.model for line in branch if line.parts and line.said.model not in (None, "<synthetic>")]
    body = {"model": models[-1] if models else None, "system": shape.system, "tools": shape.tools, "messages": messages}
    titles = [line.title for line in lines if line.title and isinstance(line.title, str) and not line.uuid]
    times = [line.timestamp for line in branch if line.timestamp]
    name = "/".join(filter(None, (branch[-1].session, branch[-1].agent)))
    created = min(times, default=None)
    updated = max(times, default=None)
    return Conversation.of_body(body, MESSAGES).described(name, titles[-1] if titles else "", created, updated)


def _branch(lines: Sequence[Line]) -> list[Line]:
    """The lines that lead to the last message. A subagent's count only in a file of their own."""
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


def _messages(lines: Iterable[Line]) -> list[Json]:
    """Roles alternate, and results come first in their message, as they were sent."""
    turns: list[tuple[str, list[Json]]] = []
    waiting: set[str] = set()
    reply_id = None
    for line in (line for line in lines if line.parts):
        role = "assistant" if line.type == "assistant" else "user"
        if role == "assistant" and waiting and line.said.id == reply_id and turns[-1][0] == "user":
            # One call was answered while the reply went on.
            turns[-2][1].extend(line.parts)
        elif turns and turns[-1][0] == role:
            turns[-1][1].extend(line.parts)
        else:
            turns.append((role, line.parts))
        if role == "assistant":
            waiting = line.ids("id") | (waiting if line.said.id == reply_id else set())
            reply_id = line.said.id
        waiting -= line.ids("tool_use_id")
    return [
        {"role": role, "content": sorted(parts, key=lambda part: part.get("type") != "tool_result")}
        for role, parts in turns
    ]
