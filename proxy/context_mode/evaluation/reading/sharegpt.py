"""Reads ShareGPT's shape, which most open sets of conversations and most trainers use."""

import json
from typing import Annotated, Any

from pydantic import AliasChoices, BeforeValidator, Field, field_validator

from context_mode.evaluation.cases import Conversation
from context_mode.exports.checking import Lenient, Text
from context_mode.formats.content import as_arguments, written
from context_mode.formats.message import Json

_SPEAKERS = {
    "system": ("system",),
    "user": ("human", "user"),
    "assistant": ("gpt", "assistant", "chatgpt", "bard", "bing", "model", "bot"),
    "call": ("function_call", "tool_call"),
    "tool": ("observation", "tool", "function", "function_response", "tool_response"),
}
_ROLES = {speaker: role for role, speakers in _SPEAKERS.items() for speaker in speakers}


class ShareGptLine(Lenient):
    role: str = Field(validation_alias=AliasChoices("from", "role"))
    text: Text = Field(validation_alias=AliasChoices("value", "content"))

    @field_validator("role")
    @classmethod
    def _known(cls, speaker: str) -> str:
        if not (role := _ROLES.get(speaker.strip().lower())):
            raise ValueError(f"{speaker!r} is none of {', '.join(speakers[0] for speakers in _SPEAKERS.values())}")
        return role


def _decoded(tools: Any) -> Any:
    return json.loads(tools.strip() or "[]") if isinstance(tools, str) else tools


class ShareGpt(Lenient):
    id: Text = Field(default="", validation_alias=AliasChoices("id", "conversation_id"))
    system: Text = ""
    tools: Annotated[list[Json], BeforeValidator(_decoded)] = Field(default_factory=list)
    lines: list[ShareGptLine] = Field(validation_alias=AliasChoices("conversations", "conversation"))

    def as_conversation(self) -> Conversation | None:
        """Returns None for an empty conversation, of which the original set has many."""
        messages: list[Json] = [{"role": "system", "content": self.system}] if self.system else []
        for line in self.lines:
            messages.append(_message(line, f"call_{len(messages)}", messages[-1] if messages else {}))
        tools = [tool if "type" in tool else {"type": "function", "function": tool} for tool in self.tools]
        return Conversation(id=self.id, messages=messages, tools=tools or None) if self.lines else None


def _message(line: ShareGptLine, call_id: str, before: Json) -> Json:
    if line.role == "call":
        call = as_arguments(line.text)
        function = {"name": str(call.get("name") or "tool"), "arguments": written(call.get("arguments", line.text))}
        return {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]}
    if line.role == "tool" and (calls := before.get("tool_calls")):
        return {"role": "tool", "tool_call_id": calls[0]["id"], "content": line.text}
    # Where a call is written into the reply's text, its result comes in the user's role.
    return {"role": "user" if line.role == "tool" else line.role, "content": line.text}
