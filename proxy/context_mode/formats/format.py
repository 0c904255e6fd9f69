"""What the engine needs from a request format. A body is never changed in place."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from context_mode.errors import RequestError
from context_mode.formats.entry import CONTINUES, ITEMS
from context_mode.formats.events import as_count, as_object
from context_mode.formats.message import Json
from context_mode.formats.replies import Replies
from context_mode.formats.rounds import Splice

MOST_MESSAGES = 100_000
LONGEST_ROLE = 32
LEAST_THINKING_BUDGET = 1024


class Question(NamedTuple):
    model: str
    known_as: str
    messages: Sequence[Json]
    max_tokens: int
    thinks: bool
    """Its thinking would use up the limit, unless it is asked for low effort."""


class Format(ABC):
    name: ClassVar[str]
    path: ClassVar[str]
    """Under `/v1`."""
    history_key: ClassVar[str]
    output_keys: ClassVar[tuple[str, ...]]
    """The names of the limit on the answer."""
    replies: ClassVar[Replies]
    splice: ClassVar[type[Splice]]
    low_effort: ClassVar[Json]
    question_fields: ClassVar[Json] = {}

    @abstractmethod
    def check(self, body: Json) -> None:
        """Only what the proxy itself reads. The rest is the upstream's business."""

    @abstractmethod
    def entries(self, body: Json) -> list[Json]:
        """The system text, then the history."""

    @abstractmethod
    def with_entries(self, body: Json, entries: Sequence[Json]) -> Json: ...

    @abstractmethod
    def schemas(self, body: Json) -> list[Any]:
        """All that counts towards the prompt besides the entries."""

    def entries_of_reply(self, items: list[Json]) -> list[Json]:
        """As the next request would hold them. Empty if they are not valid, since an upstream may send anything."""
        body = {self.history_key: items}
        try:
            self.check(body)
        except RequestError:
            return []
        return self.entries(body)

    def has_tools(self, body: Json) -> bool:
        return bool(body.get("tools"))

    def is_held_by_provider(self, body: Json) -> bool:
        """The body holds only what is new, and the provider the rest."""
        return False

    def takes_breakpoint(self, entry: Json) -> bool:
        return True

    def person(self, body: Json) -> object:
        return body.get("user")

    def output_limit(self, body: Json) -> int | None:
        """None also for -1, which some servers read as no limit."""
        return next((int(body[key]) for key in self.output_keys if (body.get(key) or 0) >= 1), None)

    def with_output_limit(self, body: Json, tokens: int) -> Json:
        """The limit must exceed a budget for thinking, which has a minimum of its own."""
        thinking = as_object(body.get("thinking"))
        if (as_count(thinking.get("budget_tokens")) or 0) >= tokens:
            # A power of two, since every change of it costs a cache miss.
            budget = max(LEAST_THINKING_BUDGET, 2 ** tokens.bit_length() // 4)
            body = body | {"thinking": thinking | {"budget_tokens": budget}}
            tokens = max(tokens, budget + 1)
        return body | {key: tokens for key in self.output_keys if body.get(key)}

    def questions(self, asked: Question, like: Json) -> list[Json]:
        """The body of one of the proxy's own requests, then any to try if it is refused. `like` is the client's."""
        body = self.with_entries({"model": asked.model, self.output_keys[0]: asked.max_tokens}, asked.messages)
        body |= self.question_fields
        return [body | self.low_effort, body] if asked.thinks else [body]


def check_history(history: Any, key: str) -> None:
    expect(isinstance(history, list) and bool(history), key, "a list of at least one message")
    expect(len(history) <= MOST_MESSAGES, key, f"no longer than {MOST_MESSAGES:,} messages")


def all_but_plain(history: Sequence[Any]) -> list[tuple[int, Any]]:
    """Each with its number. Most messages are a usual role and a string, and need no further check."""
    return [
        (number, message)
        for number, message in enumerate(history)
        if not (
            type(message) is dict
            and len(message) == 2
            and type(message.get("content")) is str
            and message.get("role") in ("user", "assistant")
        )
    ]


def check_role(message: Any, where: str) -> None:
    if not isinstance(message, dict) or not isinstance(role := message.get("role"), str):
        raise mistake(where, "an object with a role")
    if not (role.isascii() and len(role) <= LONGEST_ROLE):
        raise mistake(f"{where}.role", "a role such as user or assistant")
    if ITEMS in message or CONTINUES in message:
        raise mistake(where, "free of keys that begin with context_mode")


def expect(holds: bool, where: str, what: str) -> None:
    if not holds:
        raise mistake(where, what)


def mistake(where: str, what: str) -> RequestError:
    return RequestError(f"{where} must be {what}.", param=where if where.islower() else None)
