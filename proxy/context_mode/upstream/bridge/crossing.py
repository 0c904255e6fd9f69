"""One request on the bridge, there and back."""

from collections.abc import AsyncIterator
from typing import Any, Protocol

from context_mode.formats.message import Json


class Crossing(Protocol):
    """`completion` and `chunks` are in LiteLLM's types."""

    chat: Json
    """What LiteLLM made of the request. It may hold any field that the client wrote."""

    def whole(self, completion: Any) -> Json: ...

    def events(self, chunks: Any) -> AsyncIterator[Json]: ...
