"""The interface that hides the recall tool's rounds from the client.

The client resends the answer without the hidden calls, so reasoning made after one would be bound to a past that is
gone, and is left out. The client is told the usage of the first round's prompt, which is the one that it sent.
"""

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
    """Joins the rounds of one request into one reply. Give it each round by `add`, or by `passed` and `end_round`."""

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
        """Appends `answer` to the body, with the result of each of its calls."""

    @staticmethod
    def without_calls(body: Json) -> Json:
        """Forbids calls. The tools stay, since the cache and the reasoning are bound to them."""
        return body | {"tool_choice": "none"}

    @staticmethod
    def encoded(event: Json) -> bytes:
        return named_event(as_text(event.get("type")), **event)

    def add(self, response: Json) -> None:
        self._responses.append(response)

    @abstractmethod
    def whole(self) -> Json:
        """Returns the plain reply for the client."""

    @abstractmethod
    def passed(self, event: Json) -> bytes:
        """Returns what the client may have at once, which is never the end of the answer."""

    @abstractmethod
    def end_round(self, answer: Answer) -> None: ...

    @abstractmethod
    def ending(self) -> bytes:
        """Returns the rest of the client's stream."""

    def _usage(self, output_key: str) -> Json:
        """Returns the first round's usage with the output of all, as a response's field."""
        first, *later = (as_object(response.get("usage")) for response in self._responses)
        if not first:
            return {}
        more = sum(first_count(usage.get(output_key)) for usage in later)
        keys = first.keys() & {output_key, "total_tokens"}
        return {"usage": first | {key: first_count(first[key]) + more for key in keys}}
