"""Defines a conversation, and a case: a conversation with probes that name the text that an answer needs."""

from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, InstanceOf, model_validator

from context_mode.context.policy import WindowSize
from context_mode.context.speakers.kinds import Kind, kind_at
from context_mode.context.speakers.prose import own_words
from context_mode.costs.client_compaction import CLAUDE_WINDOW, usual_window
from context_mode.errors import RequestError
from context_mode.evaluation.recordings import RecordedSession
from context_mode.exports.checking import Lenient, Text, lower_keys
from context_mode.formats import CHAT
from context_mode.formats.chat import check_message
from context_mode.formats.entries import entry_of, read_message
from context_mode.formats.format import Format
from context_mode.formats.message import Json, Message
from context_mode.formats.request import Request

ROLES = ("system", "developer", "user", "assistant", "tool", "function")
OPENING = 40
LONGEST_HEADING = 200


def read_raw_message(value: Any, number: int) -> Json:
    """Checks a message, whose keys and role may be in any letter case. Raises `ValueError`."""
    message: Json = lower_keys(value)
    try:
        check_message(message, number)
    except RequestError as error:
        raise ValueError(str(error).removesuffix(".")) from None
    if (role := message["role"].strip().lower()) not in ROLES:
        raise ValueError(f"messages[{number}].role is {message['role']!r}; the roles are {', '.join(ROLES)}")
    if message.get("content") is None and role != "assistant":
        raise ValueError(f"messages[{number}] has no content")
    return message | {"role": role}


def _messages(values: list[Any]) -> list[Json]:
    return [read_raw_message(value, number) for number, value in enumerate(values)]


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


def _listed(value: Any) -> Any:
    return [] if value is None else value if isinstance(value, list | tuple) else [value]


Filled = Annotated[Text, AfterValidator(_filled)]
Points = Annotated[list[Filled], BeforeValidator(_listed)]


class Probe(Lenient):
    ask: Filled | None = None
    upto: Annotated[int, Field(ge=1)] | None = None
    evidence: Annotated[Points, Field(min_length=1)]
    stale: Points = Field(default_factory=list)
    answer: Points = Field(default_factory=list)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.ask is None) == (self.upto is None):
            raise ValueError("needs either ask (a question) or upto (a number of messages), and not both")
        return self

    @property
    def label(self) -> str:
        return self.ask or f"the first {self.upto} messages"


class Conversation(Lenient):
    """A conversation from a file or a server. `messages` are the entries of its format."""

    id: Text = ""
    title: Text = Field(default="", validation_alias="context_mode.title")
    created: datetime | None = Field(default=None, validation_alias="context_mode.created")
    updated: datetime | None = Field(default=None, validation_alias="context_mode.updated")
    model: Annotated[str, Field(min_length=1, max_length=512)] | None = None
    window: WindowSize | None = None
    messages: Annotated[list[Any], Field(min_length=1), AfterValidator(_messages)]
    tools: list[Json] | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None

    format: InstanceOf[Format] = Field(default=CHAT, exclude=True, validation_alias="context_mode.format")
    recording: InstanceOf[RecordedSession] | None = Field(
        default=None, exclude=True, validation_alias="context_mode.recording"
    )
    """Only a coding agent's transcript has one."""

    @property
    def policy(self) -> str:
        """The policy that suits it, or nothing to leave that to its model."""
        return "coding-agent" if self.recording else ""

    @classmethod
    def of_recording(cls, recording: RecordedSession, window: int | None) -> "Conversation":
        """Reads a recorded session, with the window that it states, if any. Raises `ValueError`."""
        peak = max((call.usage.prompt_tokens for call in recording.calls), default=0)
        usual = usual_window(recording.body.get("model") or "")
        body = recording.body | {"window": window or (usual if peak <= usual else CLAUDE_WINDOW)}
        return cls.of_body(body, recording.format).model_copy(update={"recording": recording})

    @classmethod
    def of_body(cls, body: Json, format: Format) -> "Conversation":
        """Reads a request's body. Raises `ValueError`."""
        try:
            format.check(body)
        except RequestError as error:
            raise ValueError(str(error).removesuffix(".")) from None
        if format.is_held_by_provider(body):
            raise ValueError("the provider holds this request's history, so the file has only its newest part")
        limit = next(filter(None, map(body.get, format.output_keys)), None)
        return cls.of_entries(format.entries(body), format, body | {"max_tokens": limit})

    @classmethod
    def of_entries(cls, entries: list[Json], format: Format, fields: Json) -> "Conversation":
        """Makes a conversation of entries that have been checked. Raises `ValueError` for a mistake in `fields`."""
        checked = cls.model_validate(fields | {"messages": [{"role": "assistant"}]})
        return checked.model_copy(update={"messages": entries, "format": format})

    def described(self, id: str, title: str, created: datetime | None, updated: datetime | None) -> Self:
        return self.model_copy(update={"id": id, "title": title, "created": created, "updated": updated})

    @property
    def heading(self) -> str:
        """Its title, or else the first thing that a person said."""
        if self.title:
            return self.title
        opening = [read_message(message) for message in self.messages[:OPENING]]
        spoken = (message for at, message in enumerate(opening) if kind_at(opening, at) is Kind.SPEECH)
        texts = (" ".join(span.of(message.text) for span in own_words(message)) or message.text for message in spoken)
        return next(texts, "")[:LONGEST_HEADING]

    def request(self, model: str, length: int) -> Request:
        """Returns the request that its client sent when it had `length` messages."""
        given = {"tools": self.tools, self.format.output_keys[-1]: self.max_completion_tokens or self.max_tokens}
        body = {"model": model} | {key: value for key, value in given.items() if value}
        return Request.read(self.format.with_entries(body, self.messages[:length]), format=self.format)

    def request_lengths(self) -> list[int]:
        """Returns how many messages there were each time that the client called the model."""
        roles = [entry_of(message).role for message in self.messages]
        following = [*roles[1:], "assistant"]
        first = roles.index("user") if "user" in roles else len(roles)
        return [at + 1 for at in range(first, len(roles)) if roles[at] != "assistant" and following[at] == "assistant"]

    def reply_to(self, length: int) -> Message | None:
        """Returns what the model really said after `length` messages."""
        following = map(read_message, self.messages[length : length + 1])
        return next((message for message in following if message.role == "assistant"), None)

    def newest_text(self, length: int) -> str:
        return read_message(self.messages[length - 1]).text


class Case(Conversation):
    probes: list[Probe]
    skipped: int = 0
    """Questions of a published set that have no evidence to keep."""

    @model_validator(mode="after")
    def _probes_in_range(self) -> Self:
        for number, probe in enumerate(self.probes):
            if (probe.upto or 0) > len(self.messages):
                raise ValueError(f"probes[{number}].upto is {probe.upto}, but there are {len(self.messages)} messages")
        return self

    def messages_for(self, probe: Probe) -> list[Json]:
        return [*self.messages, {"role": "user", "content": probe.ask}] if probe.ask else self.messages[: probe.upto]
