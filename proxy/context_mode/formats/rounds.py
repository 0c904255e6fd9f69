"""What every format's rounds have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from context_mode.formats.answer import Answer
from context_mode.formats.events import as_object, as_text, first_count, named_event
from context_mode.formats.message import Json

KEEP_ALIVE = b": waiting\n\n"


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Json


class Splice(ABC):
    """The rounds of one request. Give it each round by `add`, or by `passed` and then `end_round`."""

    def __init__(self, hidden_tool: str) -> None:
        self._hidden_tool = hidden_tool
        self._responses: list[Json] = []

    @staticmethod
    @abstractmethod
    def definition(tool: Tool) -> Json: ...

    @staticmethod
    @abstractmethod
    def takes_another_tool(body: Json) -> bool: ...

    @staticmethod
    @abstractmethod
    def continued(body: Json, answer: Answer, results: Sequence[str]) -> Json:
        """`body` with `answer` appended, and the result of each of its calls."""

    @staticmethod
    def without_calls(body: Json) -> Json:
        """The tools stay: the cache and the reasoning are bound to them, and some providers insist on them."""
        return body | {"tool_choice": "none"}

    @staticmethod
    def encoded(event: Json) -> bytes:
        return named_event(as_text(event.get("type")), **event)

    def add(self, response: Json) -> None:
        self._responses.append(response)

    @abstractmethod
    def whole(self) -> Json:
        """The plain reply for the client."""

    @abstractmethod
    def passed(self, event: Json) -> bytes:
        """What the client may have at once. It is never the end of the answer."""

    @abstractmethod
    def end_round(self, answer: Answer) -> None: ...

    @abstractmethod
    def ending(self) -> bytes:
        """The rest of the client's stream."""

    def _usage(self, output_key: str) -> Json:
        """The first round's usage with the output of all, as a response's field."""
        first, *later = (as_object(response.get("usage")) for response in self._responses)
        if not first:
            return {}
        more = sum(first_count(usage.get(output_key)) for usage in later)
        keys = first.keys() & {output_key, "total_tokens"}
        return {"usage": first | {key: first_count(first[key]) + more for key in keys}}
