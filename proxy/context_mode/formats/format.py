"""Defines the interface of a protocol. A body is never changed in place, and is not copied unless it changes."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from context_mode.errors import RequestError
from context_mode.formats.answer import Answer
from context_mode.formats.content import is_content
from context_mode.formats.entry import CONTINUES, SHAPES
from context_mode.formats.events import as_object, first_count, nested, without
from context_mode.formats.message import Json
from context_mode.formats.replies import Replies, Splice

MOST_MESSAGES = 100_000
LONGEST_ROLE = 32
LEAST_THINKING_BUDGET = 1024
# In any format, these fields are part of the cached prompt, or choose the cache and the place that serve it.
_PROMPT_FIELDS = frozenset(
    {"model", "tools", "tool_choice", "parallel_tool_calls", "thinking", "reasoning", "context_management"}
    | {"cache_control", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"}
    | {"service_tier", "provider", "chat_template_kwargs"}
)

Additions = dict[str, Callable[[Json], Json]]
"""Optional edits to a body, in order. Each is named after the field that a server would name in refusing it."""


class Dialect(NamedTuple):
    """Tells a format what it must know of a route to follow its provider's rules."""

    provider: str
    model: str
    relayed: bool
    defaults: Mapping[str, Any]
    """The operator's defaults for the body."""
    markers: str | None
    """Whose markers say where the cache is written: `anthropic` or `openai`."""
    binds_reasoning: bool
    marks_cache: bool = False
    """The proxy may add markers of its own."""
    keeps_cache_long: bool = False


class Conversion(Protocol):
    """Turns a body into chat, and LiteLLM's chat reply back. Its arguments are the body and the provider's name."""

    chat: Json
    """The request as a chat body. It may hold any field that the client wrote."""
    built_in_tools: list[str]
    """The types of the request's tools that only their provider defines."""

    def whole(self, completion: Any) -> Json: ...

    def events(self, chunks: Any) -> AsyncIterator[Json]: ...


class Format(ABC):
    """Reads and edits the requests of one protocol."""

    name: ClassVar[str]
    vendor: ClassVar[str]
    """The provider that defines it, whose key its clients hold."""
    path: ClassVar[str]
    """The path of a request, under `/v1`."""
    other_paths: ClassVar[tuple[str, ...]] = ()
    telltale_header: ClassVar[str] = ""
    """A header that tells its clients apart on a path that all formats share."""
    session_headers: ClassVar[tuple[str, ...]] = ("x-claude-code-session-id", "thread-id", "session-id", "session_id")
    """The headers in which its coding agents name their session. Codex gives each sub-agent a thread of its own."""
    required_headers: ClassVar[Mapping[str, str]] = {}
    holds_replies: ClassVar[bool] = False
    """Its provider stores replies, which a later request may cite by their ids."""
    conversion: ClassVar[str] = ""
    """The name of its `Conversion`, for routes that take only chat. It is loaded late, since it imports LiteLLM."""
    history_key: ClassVar[str]
    output_keys: ClassVar[tuple[str, ...]]
    """The names of the limit on the answer."""
    least_output: ClassVar[int] = 1
    style_key: ClassVar[str] = ""
    """The object that holds the answer's `format`, beside settings that are part of the cached prompt."""
    prompt_fields: ClassVar[tuple[str, ...]]
    """Its other fields that are part of the cached prompt."""
    replies: ClassVar[Replies]
    splice: ClassVar[type[Splice]]

    @abstractmethod
    def check(self, body: Json) -> None:
        """Raises `RequestError` for a mistake in what the proxy reads. The rest is the upstream's business."""

    @abstractmethod
    def entries(self, body: Json) -> list[Json]:
        """Returns the system text, then the history."""

    @abstractmethod
    def with_entries(self, body: Json, entries: Sequence[Json]) -> Json: ...

    @abstractmethod
    def schemas(self, body: Json) -> list[Any]:
        """Returns all that counts towards the prompt besides the entries."""

    @abstractmethod
    def additions(self, dialect: Dialect, *, rewritten: bool, stable: int) -> Additions:
        """Returns the provider's markers and required fields. The next turn will repeat the first `stable` entries."""

    @abstractmethod
    def with_user_turn(self, body: Json, text: str) -> Json:
        """Appends `text` as the user's turn, in a way that leaves all before it cached."""

    @abstractmethod
    def with_results(self, body: Json, answer: Answer, results: Sequence[tuple[str, str]]) -> Json:
        """Appends `answer` to the body, and then its results, each of which is a call's id and a text."""

    @abstractmethod
    def takes_tools(self, body: Json, markers: str | None) -> bool:
        """Tells whether a tool of the proxy's may be added to this request."""

    @abstractmethod
    def definition(self, tool: Json) -> Json:
        """Defines a tool that is given by its `name`, `description` and `parameters`."""

    @abstractmethod
    def with_low_effort(self, body: Json) -> Json: ...

    def entries_of_reply(self, items: list[Json]) -> list[Json]:
        """Returns a reply as the next request would hold it, or nothing if the upstream's items are not valid."""
        try:
            self.check(body := {self.history_key: items})
        except RequestError:
            return []
        return self.entries(body)

    def has_tools(self, body: Json) -> bool:
        return bool(body.get("tools"))

    def without_calls(self, body: Json) -> Json:
        """Forbids calls. The tools stay, since the cache and the reasoning are bound to them."""
        return body | {"tool_choice": "none"}

    def is_held_by_provider(self, body: Json) -> bool:
        """Tells whether the body holds only what is new, and the provider the rest."""
        return bool(self.continued_id(body))

    def continued_id(self, body: Json) -> str:
        """Returns the id of the provider's history that the body continues, if there is one."""
        return ""

    def id_after(self, body: Json, answer_id: str) -> str:
        """Returns the id by which a later request would continue the provider's history after this answer."""
        return self.continued_id(body)

    def held_ids(self, body: Json) -> list[str]:
        """Returns all the ids that the provider would look up."""
        return list(filter(None, [self.continued_id(body)]))

    def reply_edit(self, given: Json, sent: Json) -> Callable[[Json], Json] | None:
        """Returns what makes a reply or an event for the `sent` body true of the `given` one, if anything must."""
        return None

    def key_headers(self, key: str, provider: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    def person(self, body: Json) -> object:
        return body.get("user")

    def output_limit(self, body: Json) -> int | None:
        """Returns the limit on the answer. Some servers read -1 as no limit, so that gives None too."""
        return next((int(body[key]) for key in self.output_keys if (body.get(key) or 0) >= 1), None)

    def with_output_limit(self, body: Json, tokens: int) -> Json:
        """Lowers the limit on the answer, and with it a budget for thinking, which must stay below the limit."""
        if self._thinking_budget(body) >= (tokens := max(tokens, self.least_output)):
            # A power of two, since every change of it costs a cache miss.
            budget = max(LEAST_THINKING_BUDGET, 2 ** tokens.bit_length() // 4)
            body = body | {"thinking": body["thinking"] | {"budget_tokens": budget}}
            tokens = max(tokens, budget + 1)
        return body | {key: tokens for key in self.output_keys if body.get(key)}

    def own_request(self, model: str, messages: Sequence[Json], like: Json) -> Json:
        """Returns the body of one of the proxy's own requests. `like` is a body that the server takes."""
        return self.with_entries({"model": model}, messages)

    def prompt_of(self, body: Json) -> Json:
        """Returns the body without what shapes the client's own answer, such as sampling, stops and metadata."""
        prompt = {key: value for key, value in body.items() if key in _PROMPT_FIELDS or key in self.prompt_fields}
        style = without(as_object(body.get(self.style_key)), "format")
        return prompt | ({self.style_key: style} if style else {})

    def output_additions(self, tokens: int, model: str, like: Json) -> Additions:
        """Returns the limit on the answer to one of the proxy's own requests."""
        key = self.output_keys[0]
        return {key: lambda body: body | {key: tokens + self._thinking_budget(body)}}

    def _thinking_budget(self, body: Json) -> int:
        return first_count(nested(body, "thinking", "budget_tokens"))

    def _to_check(self, body: Json) -> Iterator[tuple[int, Any]]:
        """Checks the history, and yields by number each message that is more than a usual role and a string."""
        history: Any = body.get(key := self.history_key)
        expect(isinstance(history, list) and bool(history), key, "a list of at least one message")
        expect(len(history) <= MOST_MESSAGES, key, f"no longer than {MOST_MESSAGES:,} messages")
        for number, message in enumerate(history):
            is_plain = type(message) is dict and len(message) == 2 and type(message.get("content")) is str
            if not (is_plain and message.get("role") in ("user", "assistant")):
                yield number, message


def cited_id(cited: object) -> str:
    """Reads an id that is given bare, or in an object."""
    return str(as_object(cited).get("id", cited)) if cited else ""


def check_role_and_content(message: Any, where: str) -> None:
    role: Any = as_object(message).get("role")
    expect(isinstance(role, str), where, "an object with a role")
    expect(role.isascii() and len(role) <= LONGEST_ROLE, f"{where}.role", "a role such as user or assistant")
    expect(CONTINUES not in message and SHAPES.keys().isdisjoint(message), where, "free of context_mode's own keys")
    expect(is_content(message.get("content")), f"{where}.content", "a string or a list of content parts")


def expect(holds: bool, where: str, what: str) -> None:
    if not holds:
        raise RequestError(f"{where} must be {what}.", param=where if where.islower() else None)
