"""Defines what memory stores: messages, each read once for all that search needs, and their conversations.

These classes are the stored format: a field is never renamed, and a new one has a default.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import StrEnum, auto
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from propcache.api import cached_property
from pydantic import ConfigDict, Field

from context_mode.errors import DamagedRecordError
from context_mode.formats.message import digest_of
from context_mode.memory.wordings import setting_in
from context_mode.storage.store import decode, encode
from context_mode.text.search.dialogue import Floats
from context_mode.text.sentences import Span

OR_EARLIER = " or earlier"
SEAL_LENGTH = 8
_NOT_STORED = Field(exclude=True)


class HidingMark(StrEnum):
    """Why a message is hidden. A hidden message stays stored, and is never recalled."""

    EDITED = auto()
    FORGOTTEN = auto()
    REPEATS = auto()
    """It repeats a message that was removed or forgotten."""
    RULE = auto()
    """It states a long-term rule that an operator removed."""
    CHORE = auto()
    """It is a client's request for a title or tags."""
    UNDONE = auto()
    """An operator has undone its mark, so it is not hidden."""


class Sort(StrEnum):
    """What the wording of the person's own statement suggests, weightiest first. The model is never told."""

    MANNER = auto()
    """How every answer should be written."""
    AVERSION = auto()
    PREFERENCE = auto()
    NEWS = auto()
    """It was said for its own sake, or has a word such as "instead"."""
    PERSONAL = auto()
    OTHER = auto()


LASTING = (Sort.MANNER, Sort.AVERSION, Sort.PREFERENCE)


class Chunk(NamedTuple):
    start: int
    stop: int
    tokens: int
    personal: int = 0
    """How many signs it has that its author speaks of their own life."""
    sort: str = ""
    """Empty if the person states nothing in it."""


@dataclass(frozen=True, eq=False)
class MemoryMessage:
    """A message of the person's or a reply. One with no text was removed, or said nothing of its own."""

    __pydantic_config__: ClassVar = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    digest: str
    role: str
    time: float = 0
    date: str = ""
    """Its date as the model is shown it."""
    speaker: str = ""
    text: str = ""
    chunks: tuple[Chunk, ...] = ()
    postings: bytes = b""
    statements: tuple[tuple[Any, ...], ...] = ()
    """Where version 0.1 noted sorts: the start of a sentence, its end, and its sort."""
    setting: str = ""
    """What the app's system text said of a role-play or a translation."""
    is_redacted: bool = False
    response: str = ""
    """A digest of the id under which a provider holds the conversation up to this reply."""
    shown: tuple[str, ...] = ()
    """The digests of the memories that the provider holds with it."""
    name: Annotated[str, _NOT_STORED] = ""
    """The name of its field in the store. Its vectors and mark have fields of their own, so text is written once."""
    vectors: Annotated[bytes, _NOT_STORED] = b""
    mark: Annotated[str, _NOT_STORED] = ""

    @property
    def is_hidden(self) -> bool:
        return self.mark not in ("", HidingMark.UNDONE)

    @property
    def is_recalled(self) -> bool:
        return bool(self.text) and not self.is_hidden

    @property
    def was_witnessed(self) -> bool:
        """Whether it is known when it was said. One that only came in a history may be an app's example."""
        return not self.date.endswith(OR_EARLIER)

    @cached_property
    def sets_up(self) -> Span | None:
        """Its sentence that sets up a role-play, a translation or the like."""
        return setting_in(self.text)

    def emptied(self) -> "MemoryMessage":
        return MemoryMessage(self.digest, self.role, self.time, self.date, response=self.response, name=self.name)

    def fields(self, embedder: str, stored: "MemoryMessage | None" = None) -> dict[str, bytes]:
        """Returns the fields that must be written, over its `stored` form if it has one."""
        is_new = not stored or stored.text != self.text
        fields = {self.name: encode(self)} if is_new else {}
        if is_new or (stored and stored.vectors != self.vectors):
            fields[f"{self.name}v"] = self.seal(embedder) + self.vectors
        return fields | ({f"{self.name}h": self.mark.encode()} if self.mark != (stored.mark if stored else "") else {})

    def seal(self, embedder: str) -> bytes:
        """Returns what its vectors are stored behind. They count only for this message and this embedder."""
        return digest_of(self.digest, embedder)[:SEAL_LENGTH].encode()


Marks = dict[MemoryMessage, str]


@dataclass(frozen=True)
class ConversationInfo:
    """A conversation as its person's list has it. It holds none of the conversation's words."""

    time: float
    """When its newest message was said."""
    expires: float
    policy: str
    session: str
    """The last session that added to it."""
    named: bool = False
    tokens: int = 0
    marks: tuple[str, ...] = ()
    """For a private one, digests of its first and last exchanges, by which its later requests are known."""
    private: bool = False
    """It is kept out of memory, and so has no messages."""
    product: str = ""
    """Where it was imported from."""
    credential: str | None = None
    """What it came under. Empty is the whole tenant, and None is from before credentials were noted."""
    sessions: tuple[str, ...] = ()
    created: float = 0
    """This tells it from a deleted conversation with the same id."""
    revision: Annotated[int, _NOT_STORED] = 0
    """How many writes it has had. The store counts them."""


@dataclass(frozen=True, eq=False)
class PastConversation:
    id: str
    info: ConversationInfo
    messages: list[MemoryMessage] = field(default_factory=list)
    """In the order in which they were filed, hidden ones too."""

    def with_fields(self, fields: Mapping[str, bytes], embedder: str) -> "PastConversation":
        """Returns it with these stored fields read in. A damaged message is left out, until a request brings it."""
        by_name = {message.name: message for message in self.messages}
        for name in {name.rstrip("vh") for name in fields if name[0].isdigit()}:
            with suppress(DamagedRecordError):
                if message := decode(MemoryMessage, fields[name]) if name in fields else by_name.get(name):
                    sealed = fields.get(f"{name}v", message.seal(embedder) + message.vectors)
                    vectors = sealed[SEAL_LENGTH:] if sealed.startswith(message.seal(embedder)) else b""
                    mark = fields.get(f"{name}h", message.mark.encode()).decode(errors="replace")
                    by_name[name] = replace(message, name=name, vectors=vectors, mark=mark)
        # A name opens with the message's number, and goes on with what orders two writers who took the same number.
        return replace(self, messages=sorted(by_name.values(), key=lambda each: [*map(int, each.name.split("-"))]))

    @cached_property
    def handle(self) -> str:
        """What other sessions' records call it. They outlive its deletion, and its id may hold a name."""
        return digest_of(self.id)

    @cached_property
    def keys(self) -> list[str]:
        return list(keys_of(self.messages))

    @cached_property
    def positions(self) -> dict[str, int]:
        """Where each reply is, by its key and by its provider's id."""
        replies = [(at, message) for at, message in enumerate(self.messages) if message.role == "assistant"]
        return {key: at for at, reply in replies for key in (self.keys[at], reply.response) if key}

    @cached_property
    def unembedded(self) -> list[MemoryMessage]:
        return [message for message in self.messages if message.chunks and not message.vectors]

    @cached_property
    def nbytes(self) -> int:
        return sum(1000 + len(each.text) + len(each.postings) + len(each.vectors) for each in self.messages)


def keys_of(messages: list[MemoryMessage]) -> Iterator[str]:
    """Yields what each message is known by. Replies often repeat, so one is known together with its question."""
    question = ""
    for message in messages:
        question = message.digest if message.role == "user" else question
        yield question if message.role == "user" else f"{question}\0{message.digest}"


def day_of(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).date().isoformat()


def unpacked(messages: list[MemoryMessage], width: int) -> Floats:
    """Returns a vector of length one for each chunk, or zeros if it has none yet. A `width` of 0 means any."""
    width = width or next((len(each.vectors) // len(each.chunks) for each in messages if each.vectors), 0)
    data = b"".join(each.vectors.ljust(size := width * len(each.chunks), b"\0")[:size] for each in messages)
    rows = np.frombuffer(data, np.int8).reshape(sum(len(each.chunks) for each in messages), width).astype(np.float32)
    return np.asarray(rows / np.sqrt(np.maximum(np.einsum("ij,ij->i", rows, rows), 1))[:, None])
