"""A conversation from a chat product's export: what was said on its current branch, without tool steps or reasoning."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from html import escape
from typing import NamedTuple

from context_mode.formats.message import Json, digest_of


class Attachment(NamedTuple):
    name: str
    text: str = ""
    """Empty where the export does not hold it."""

    @property
    def quoted(self) -> str:
        if not self.text:
            return f"[attached: {self.name}]"
        return f'<document name="{escape(self.name)}">\n{self.text}\n</document>'


@dataclass(frozen=True)
class ExportedMessage:
    role: str
    """`system`, `user` or `assistant`."""
    text: str
    time: datetime | None = None
    attachments: tuple[Attachment, ...] = ()

    @property
    def message(self) -> Json:
        pieces = [*(attachment.quoted for attachment in self.attachments), self.text]
        return {"role": self.role, "content": paragraphs(pieces)}


@dataclass(frozen=True)
class ExportedChat:
    product: str
    id: str
    title: str
    created: datetime | None
    updated: datetime | None
    said: tuple[ExportedMessage, ...]

    @classmethod
    def of(
        cls,
        product: str,
        id: str,
        title: str,
        created: datetime | None,
        updated: datetime | None,
        said: Iterable[ExportedMessage],
    ) -> "ExportedChat":
        """Drops empty messages, and joins the pieces of a reply. A missing id or date is taken from the messages."""
        kept: list[ExportedMessage] = []
        for one in said:
            if not (one.text.strip() or one.attachments):
                continue
            if kept and one.role == kept[-1].role == "assistant":
                earlier = kept.pop()
                text = paragraphs([earlier.text, one.text])
                one = replace(earlier, text=text, attachments=earlier.attachments + one.attachments)
            kept.append(one)
        times = [one.time for one in kept if one.time]
        created = created or min(times, default=None)
        updated = updated or max(times, default=created)
        id = id or digest_of(title, str(created), *(one.text for one in kept[:2]))
        return cls(product, id, title, created, updated, tuple(kept))

    @property
    def messages(self) -> list[Json]:
        """Returns the messages as a chat request would hold them, one for each of `said`."""
        return [one.message for one in self.said]


def paragraphs(pieces: Iterable[str]) -> str:
    return "\n\n".join(piece for piece in pieces if piece.strip())


def current_branch(parents: Mapping[str, str | None], current: str | None = None) -> list[str]:
    """Returns the ids from the root to `current`, or failing that to the last message that nothing follows."""
    if current not in parents:
        followed = set(parents.values())
        current = next((key for key in reversed(list(parents)) if key not in followed), next(iter(parents), None))
    branch: dict[str, None] = {}
    while current is not None and current in parents:
        if current in branch:
            raise ValueError(f"the message {current!r} is among its own parents")
        branch[current] = None
        current = parents[current]
    return list(reversed(branch))
