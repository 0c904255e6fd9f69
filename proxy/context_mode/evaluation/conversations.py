"""Defines a conversation. One that has probes, which name the text that an answer needs, is called a case.

A mistake in what is read raises `ValueError` or `RequestError`, to which `located` adds the place.
"""

from datetime import datetime
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, InstanceOf, model_validator

from context_mode.context.policy import WindowSize
from context_mode.context.speakers.kinds import Kind, kind_at
from context_mode.context.speakers.prose import own_words
from context_mode.costs.client_compaction import CLAUDE_WINDOW, usual_window
from context_mode.evaluation.recordings import RecordedSession
from context_mode.exports.files import Lenient, Text, fields_of
from context_mode.formats import CHAT
from context_mode.formats.chat import check_message
from context_mode.formats.entries import entry_of, read_message
from context_mode.formats.format import Format
from context_mode.formats.message import Json, Message
from context_mode.formats.request import Request

ROLES = ("system", "developer", "user", "assistant", "tool", "function")
OPENING_MESSAGES = 40
LONGEST_QUOTE = 200


def checked_message(value: Any, number: int) -> Json:
    """Checks a chat message, whose keys and role may be in any letter case."""
    message: Json = fields_of(value) or value
    check_message(message, number)
    if (role := message["role"].strip().lower()) not in ROLES:
        raise ValueError(f"messages[{number}].role is {message['role']!r}; the roles are {', '.join(ROLES)}")
    if message.get("content") is None and role != "assistant":
        raise ValueError(f"messages[{number}] has no content")
    return message | {"role": role}


def checked_entries(body: Json, format: Format) -> Any:
    """Checks a request's body, and returns its entries."""
    if format is CHAT:
        given = body.get("messages")
        return [checked_message(one, at) for at, one in enumerate(given)] if isinstance(given, list) else given
    format.check(body)
    if format.is_held_by_provider(body):
        raise ValueError("the provider holds this request's history, so the file has only its newest part")
    return format.entries(body)


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


Filled = Annotated[Text, AfterValidator(_filled)]
Points = Annotated[list[Filled], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]


class Probe(Lenient):
    ask: Filled | None = None
    upto: Annotated[int, Field(ge=1)] | None = None
    evidence: Annotated[Points, Field(min_length=1)]
    stale: Points = Field(default_factory=list)
    answer: Points = Field(default_factory=list)

    @model_validator(mode="after")
    def _has_ask_or_upto(self) -> Self:
        if (self.ask is None) == (self.upto is None):
            raise ValueError("needs either ask (a question) or upto (a number of messages), and not both")
        return self


class Conversation(Lenient):
    """A conversation from a file or a server. `messages` are the entries of its format."""

    messages: Annotated[list[Any], Field(min_length=1)]
    format: InstanceOf[Format] = CHAT
    id: Text = ""
    title: Text = ""
    created: datetime | None = None
    updated: datetime | None = None
    model: Annotated[str, Field(min_length=1, max_length=512)] | None = None
    window: WindowSize | None = None
    tools: list[Json] | None = None
    max_tokens: int | None = None
    recording: InstanceOf[RecordedSession] | None = None
    """Only a coding agent's transcript has one."""
    probes: list[Probe] | None = None
    skipped: int = 0
    """The number of a published set's questions that have no evidence to keep."""

    @model_validator(mode="after")
    def _has_probes_in_range(self) -> Self:
        for number, probe in enumerate(self.probes or ()):
            if (probe.upto or 0) > len(self.messages):
                raise ValueError(f"probes[{number}].upto is {probe.upto}, but there are {len(self.messages)} messages")
        return self

    @classmethod
    def of_body(cls, value: Any, format: Format = CHAT, **known: Any) -> Self:
        """Reads a request's body or a case, with the fields that are `known` otherwise."""
        body = fields_of(value)
        given: Json = {key: body.get(key) for key in ("id", "model", "window", "tools", "probes")}
        limit = next(filter(None, map(body.get, format.output_keys)), None)
        return cls(messages=checked_entries(body, format), format=format, max_tokens=limit, **given | known)

    @classmethod
    def of_recording(cls, recording: RecordedSession, window: int | None, times: list[datetime], **known: Any) -> Self:
        """Reads a recorded session, with the window that it states, if any."""
        peak = max((call.usage.prompt_tokens for call in recording.calls), default=0)
        usual = usual_window(recording.model)
        known |= {"created": min(times, default=None), "updated": max(times, default=None), "recording": recording}
        window = window or (usual if peak <= usual else CLAUDE_WINDOW)
        return cls.of_body(recording.body, recording.format, window=window, **known)

    @property
    def is_case(self) -> bool:
        return self.probes is not None

    @property
    def policy(self) -> str:
        """The policy that suits it, or nothing to leave that to its model."""
        return "coding-agent" if self.recording else ""

    @property
    def heading(self) -> str:
        """Its title, or else the first thing that a person said."""
        opening = [read_message(message) for message in self.messages[:OPENING_MESSAGES]]
        spoken = (message for at, message in enumerate(opening) if kind_at(opening, at) is Kind.SPEECH)
        texts = (" ".join(span.of(message.text) for span in own_words(message)) or message.text for message in spoken)
        return self.title or next(texts, "")[:LONGEST_QUOTE]

    def request(self, entries: list[Json], **fields: Any) -> Request:
        """Returns a request of these entries, with its tools and output limit, and with `fields` laid over them."""
        body = {"tools": self.tools, self.format.output_keys[-1]: self.max_tokens} | fields
        given = {key: value for key, value in body.items() if value}
        return Request.read(self.format.with_entries(given, entries), format=self.format)

    def requests(self) -> dict[str, int]:
        """Returns each request's name, and how many messages it had. A tool loop's are `12`, `12.2`, `12.3`."""
        roles = [*(entry_of(message).role for message in self.messages), "assistant"]
        found, turn, step = {}, 0, 0
        for length, (role, following) in enumerate(pairwise(roles), 1):
            if role == "user":
                turn, step = turn + 1, 0
            if turn and role != "assistant" and following == "assistant":
                step += 1
                found[str(turn) if step == 1 else f"{turn}.{step}"] = length
        return found

    def messages_for(self, probe: Probe) -> list[Json]:
        return [*self.messages, {"role": "user", "content": probe.ask}] if probe.ask else self.messages[: probe.upto]

    def reply_to(self, length: int) -> Message | None:
        """Returns what the model really said after `length` messages."""
        following = map(read_message, self.messages[length : length + 1])
        return next((message for message in following if message.role == "assistant"), None)

    def newest_text(self, length: int) -> str:
        return read_message(self.messages[length - 1]).text[:LONGEST_QUOTE]
