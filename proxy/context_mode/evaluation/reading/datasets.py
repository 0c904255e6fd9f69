"""Reads published sets: ShareGPT's shape, which most of them use, and the cases of LoCoMo and LongMemEval."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, TypeAdapter

from context_mode.evaluation.conversations import Conversation, Probe
from context_mode.exports.files import Lenient, Text
from context_mode.formats.content import as_arguments, written
from context_mode.formats.message import Json

SYSTEM_TEXT = "Answer questions about this conversation briefly."
ADVERSARIAL_CATEGORY = 5

_SPEAKERS = {
    "system": ("system",),
    "user": ("human", "user"),
    "assistant": ("gpt", "assistant", "chatgpt", "bard", "bing", "model", "bot"),
    "call": ("function_call", "tool_call"),
    "tool": ("observation", "tool", "function", "function_response", "tool_response"),
}
# As LoCoMo is published, ids also come as "D8:6; D9:17", "D:11:26" and "D30:05".
_TURN_ID = re.compile(r"D:?(\d{1,6}):(\d{1,6})", re.IGNORECASE)
_SESSION_KEY = re.compile(r"session_(\d{1,6})")
_ALTERNATIVE = re.compile(r"\. .{0,200}\balso acceptable\.?$")


def _role_of(speaker: str) -> str:
    for role, speakers in _SPEAKERS.items():
        if speaker.strip().lower() in speakers:
            return role
    raise ValueError(f"{speaker!r} is none of {', '.join(speakers[0] for speakers in _SPEAKERS.values())}")


def _decoded(tools: Any) -> Any:
    return json.loads(tools.strip() or "[]") if isinstance(tools, str) else tools


class SpokenLine(Lenient):
    role: Annotated[str, AfterValidator(_role_of)] = Field(validation_alias=AliasChoices("from", "role"))
    text: Text = Field(validation_alias=AliasChoices("value", "content"))
    has_answer: bool = False


class ShareGpt(Lenient):
    id: Text = Field(default="", validation_alias=AliasChoices("id", "conversation_id"))
    system: Text = ""
    tools: Annotated[Sequence[Json], BeforeValidator(_decoded)] = ()
    lines: list[SpokenLine] = Field(validation_alias=AliasChoices("conversations", "conversation"))


def read_sharegpt(value: Any) -> Conversation | None:
    """Reads a conversation, or returns None for an empty one, of which the original set has many."""
    record = ShareGpt.model_validate(value)
    messages: list[Json] = [{"role": "system", "content": record.system}] if record.system else []
    for line in record.lines:
        if line.role == "call":
            call = as_arguments(line.text)
            function = {"name": str(call.get("name") or "tool"), "arguments": written(call.get("arguments", line.text))}
            calls = [{"id": f"call_{len(messages)}", "type": "function", "function": function}]
            messages.append({"role": "assistant", "tool_calls": calls})
        elif line.role == "tool" and messages and "tool_calls" in messages[-1]:
            messages.append({"role": "tool", "tool_call_id": calls[0]["id"], "content": line.text})
        else:
            # Where a call is written into the reply's text, its result comes in the user's role.
            messages.append({"role": "user" if line.role == "tool" else line.role, "content": line.text})
    tools = [tool if "type" in tool else {"type": "function", "function": tool} for tool in record.tools]
    return Conversation(id=record.id, messages=messages, tools=tools or None) if record.lines else None


class LocomoLine(Lenient):
    speaker: Text
    dia_id: str
    text: Text = ""
    blip_caption: Text = ""

    @property
    def line(self) -> str:
        return f"{self.speaker}: {self.text}" + f" [shares a picture: {self.blip_caption}]" * bool(self.blip_caption)


class LocomoQuestion(Lenient):
    question: Text
    answer: Text = ""
    evidence: Sequence[str] = ()
    category: int | None = None


class Locomo(Lenient):
    sample_id: Text = ""
    conversation: Json
    qa: list[LocomoQuestion]


def read_locomo(value: Any) -> Conversation:
    """Reads a case in which whoever speaks first is the user."""
    record = Locomo.model_validate(value)
    parts = record.conversation
    keys = sorted((int(match[1]), key) for key in parts if (match := _SESSION_KEY.fullmatch(key)))
    by_key = TypeAdapter(dict[str, list[LocomoLine]]).validate_python({key: parts[key] for _, key in keys})
    sessions = [(parts.get(f"{key}_date_time"), lines) for key, lines in by_key.items()]
    said = [one for _, lines in sessions for one in lines]
    by_id = {name: one.text.strip() or one.blip_caption for one in said for name in _turn_ids([one.dia_id])}
    probes = [
        Probe(ask=asked.question, evidence=evidence, answer=_key_points(asked.answer))
        for asked in record.qa
        if asked.category != ADVERSARIAL_CATEGORY
        and (evidence := list(filter(None, map(by_id.get, _turn_ids(asked.evidence)))))
    ]
    roles = {one.speaker: "user" for one in said[:1]}
    dated = ((date, [(roles.get(one.speaker, "assistant"), one.line) for one in lines]) for date, lines in sessions)
    messages = _joined(SYSTEM_TEXT, dated)
    return Conversation(id=record.sample_id, messages=messages, probes=probes, skipped=len(record.qa) - len(probes))


class LongMemEval(Lenient):
    question_id: Text
    question_type: str = ""
    question: Text
    question_date: Text = ""
    answer: Text = ""
    haystack_dates: list[Text]
    haystack_sessions: list[list[SpokenLine]]


def read_longmemeval(value: Any) -> Conversation:
    record = LongMemEval.model_validate(value)
    if len(record.haystack_dates) != len(record.haystack_sessions):
        raise ValueError("haystack_dates must hold one date for each of haystack_sessions")
    # The dates are written year first, and the sessions are not always in their order.
    sessions = sorted(zip(record.haystack_dates, record.haystack_sessions, strict=True), key=lambda pair: pair[0])
    marked = ([one.text for one in lines if one.has_answer and one.text.strip()] for _, lines in sessions)
    found, probes = list(filter(None, marked)), []
    replaced = found[:-1] if record.question_type == "knowledge-update" else []
    evidence, stale = ([text for texts in group for text in texts] for group in (found[len(replaced) :], replaced))
    if evidence and not record.question_id.endswith("_abs"):
        probes.append(Probe(ask=record.question, evidence=evidence, stale=stale, answer=_key_points(record.answer)))
    system = SYSTEM_TEXT + f" Today is {record.question_date}." * bool(record.question_date)
    messages = _joined(system, ((date, [(one.role, one.text) for one in lines]) for date, lines in sessions))
    return Conversation(id=record.question_id, messages=messages, probes=probes, skipped=1 - len(probes))


def _turn_ids(texts: Iterable[str]) -> list[tuple[int, int]]:
    return list(dict.fromkeys((int(session), int(turn)) for text in texts for session, turn in _TURN_ID.findall(text)))


def _key_points(answer: str) -> list[str]:
    return [point] if (point := _ALTERNATIVE.sub("", answer).strip()) else []


def _joined(system: str, sessions: Iterable[tuple[object, Sequence[tuple[str, str]]]]) -> list[Json]:
    """Joins dated sessions so that roles alternate, as chat templates demand, and a question can follow."""
    turns: list[tuple[str, list[str]]] = [("user", [])]
    for date, session in sessions:
        for at, (role, text) in enumerate(session):
            if role != turns[-1][0]:
                turns.append((role, []))
            turns[-1][1].append(f"[{date}] {text}" if date and not at else text)
    if turns[-1][0] == "user":
        turns.append(("assistant", []))
    spoken = ({"role": role, "content": "\n".join(texts) or "..."} for role, texts in turns)
    return [{"role": "system", "content": system}, *spoken]
