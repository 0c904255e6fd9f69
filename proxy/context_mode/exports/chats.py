"""Reads the exports of ChatGPT, Claude and Open WebUI: each chat's current branch, without tool steps or reasoning."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from html import escape
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AliasChoices, BeforeValidator, Field, field_validator, model_validator

from context_mode.errors import ConfigError
from context_mode.exports.files import Keyword, Lenient, Moment, Text, fields_of, located, records_in, sources_in
from context_mode.formats.message import Json, digest_of

WANTED = (
    "Give the zip that ChatGPT or Claude sends, or the conversations.json in it, or the file from Open WebUI's "
    '"Export Chats". Each conversation there has `mapping`, `chat_messages` or `chat`.'
)

# ChatGPT's page shows the first as a link to a search result. Open WebUI's folds away the second, which holds steps.
_NOT_SHOWN = re.compile(
    r" ?\ue200\w{0,8}cite\ue202[^\ue200\ue201]*\ue201"
    r'|(?s:<details\s+type="(?:reasoning|tool_calls|code_interpreter)".*?(?:</details>\s*|\Z))'
)
_Sender = Annotated[Literal["human", "user", "assistant"], BeforeValidator(lambda name: str(name).strip().lower())]


class ExportedMessage(NamedTuple):
    role: str
    text: str
    time: datetime | None = None
    attachments: tuple[str, ...] = ()
    """Each file as a request would quote it."""


class ExportedChat(NamedTuple):
    product: str
    id: str
    title: str
    created: datetime | None
    updated: datetime | None
    said: list[ExportedMessage]

    @property
    def messages(self) -> list[Json]:
        """The messages as a chat request would hold them."""
        return [{"role": one.role, "content": _paragraphs([*one.attachments, one.text])} for one in self.said]


def _named(*names: str, default: Any = None) -> Any:
    """Declares a field by the names that the products give it."""
    return Field(default, validation_alias=AliasChoices(*names))


class _Flat(Lenient):
    """It also has the fields of the objects within it: `author_role` is the `role` of its `author`."""

    @model_validator(mode="before")
    @classmethod
    def _flattened(cls, data: Any) -> Any:
        # A node of ChatGPT's wraps its message, and a record of Open WebUI's its chat.
        own = fields_of(data)
        own = fields_of(own.get("message") or own.get("chat")) | own
        inner = {f"{key}_{name}": item for key, value in own.items() for name, item in fields_of(value).items()}
        return {key: item for key, item in (inner | own).items() if item is not None} if own else data


class _Part(Lenient):
    content_type: Keyword = ""
    text: Text = ""


class _Attachment(Lenient):
    name: Text = _named("name", "file_name", "type", default="")
    extracted_content: Text = ""

    @property
    def quoted(self) -> str:
        if self.extracted_content:
            return f'<document name="{escape(self.name or "pasted text")}">\n{self.extracted_content}\n</document>'
        return f"[attached: {self.name or 'file'}]"


class _Message(_Flat):
    uuid: str = ""
    parent: str | None = _named("parent", "parent_message_uuid", "parentid")
    role: Keyword = _named("author_role", "role", default="")
    sender: _Sender | None = None
    time: Moment | None = _named("create_time", "created_at", "timestamp")
    type: Keyword = _named("content_content_type", "type", default="text")
    recipient: Keyword = "all"
    """Any other is a tool."""
    is_hidden: bool = _named("metadata_is_visually_hidden_from_conversation", default=False)
    parts: list[_Part] = _named("content_parts", "content", default=[])
    text: Text = ""
    """Where there are parts, Claude's also holds the reasoning, and a notice in place of each tool step."""
    output: tuple["_Message", ...] = ()
    """A reply as items of Responses, which Open WebUI may have in place of parts."""
    attachments: tuple[_Attachment, ...] = _named("metadata_attachments", "attachments", default=())
    files: tuple[_Attachment, ...] = ()
    profile: Text = _named("content_user_profile", default="")
    instructions: Text = _named("content_user_instructions", default="")

    @field_validator("parts", "output", mode="before")
    @classmethod
    def _as_parts(cls, content: Any) -> Any:
        parts = content if isinstance(content, list) else [] if isinstance(content, dict) else [content]
        return [part if isinstance(part, dict) else {"text": part} for part in parts if part]

    def said(self) -> Iterator[ExportedMessage]:
        yield ExportedMessage("system", _paragraphs([self.profile, self.instructions]), self.time)
        if self.recipient == "all" and not self.is_hidden and self.type in ("text", "multimodal_text", "message"):
            role = (self.sender or self.role).replace("human", "user")
            text = _paragraphs(part.text for part in self.parts) if self.parts else self.text
            text = text or _paragraphs(one.text for item in self.output for one in item.said())
            read = {file.name for file in self.attachments}
            files = [*self.attachments, *(file for file in self.files if file.name not in read)]
            files = files or [_Attachment(name="image") for part in self.parts if "image" in part.content_type]
            shown = _NOT_SHOWN.sub("", text) if role == "assistant" else text
            yield ExportedMessage(role, shown, self.time, tuple(file.quoted for file in files))


class _Chat(_Flat):
    id: Text = _named("conversation_id", "id", "uuid", default="")
    title: Text = _named("title", "name", default="")
    created: Moment | None = _named("create_time", "created_at", "timestamp")
    updated: Moment | None = _named("update_time", "updated_at")
    params_system: Text = ""
    tree: dict[str, _Message] = _named("mapping", "history_messages", default={})
    current: str | None = _named("current_node", "current_leaf_message_uuid", "history_currentid")
    listed: list[_Message] = _named("chat_messages", "messages", default=[])
    """Claude's messages, which a newer export links, or Open WebUI's copy of a branch, which may be out of date."""

    def said(self) -> Iterator[ExportedMessage]:
        yield ExportedMessage("system", self.params_system)
        is_linked = any(one.parent for one in self.listed)
        tree = self.tree or {one.uuid: one for one in self.listed if one.uuid and is_linked}
        branch = current_branch({key: one.parent for key, one in tree.items()}, self.current)
        for message in [tree[key] for key in branch] or self.listed:
            yield from message.said()


def read_chats(*paths: Path) -> list[ExportedChat]:
    """Returns the conversations in which a person spoke, from files, folders and zips. Raises `ConfigError`."""
    chats = []
    for source in sources_in(paths):
        for number, record in enumerate(records_in(source)):
            with located(record.place):
                chat = chat_of(record.value)
            if not chat:
                if number or source.is_named:
                    raise ConfigError(f"{record.place}: this is not an exported conversation. {WANTED}")
                break
            chats += [chat] * any(one.role == "user" for one in chat.said)
    if not chats:
        raise ConfigError(f"{', '.join(map(str, paths))} holds no exported conversation. {WANTED}")
    return chats


def product_of(value: Any) -> str:
    """Returns the product that exported a record, or an empty string."""
    fields = fields_of(value)
    is_open_webui = isinstance(fields.get("chat"), dict) or "messages" in fields_of(fields.get("history"))
    return "ChatGPT" if "mapping" in fields else "Claude" if "chat_messages" in fields else "Open WebUI" * is_open_webui


def chat_of(value: Any) -> ExportedChat | None:
    """Reads a record, or returns None if it is of no known product. Raises `ValueError` for a damaged one."""
    if not (product := product_of(value)):
        return None
    chat = _Chat.model_validate(value)
    said: list[ExportedMessage] = []
    for one in chat.said():
        if one.text and not one.role:
            raise ValueError("a message does not say who wrote it")
        if said and one.role == said[-1].role == "assistant":
            last = said.pop()
            one = last._replace(text=_paragraphs([last.text, one.text]), attachments=last.attachments + one.attachments)
        if one.role in ("system", "user", "assistant") and (one.text.strip() or one.attachments):
            said.append(one)
    times = [one.time for one in said if one.time]
    created = chat.created or min(times, default=None)
    id = chat.id or digest_of(chat.title, str(created), *(one.text for one in said[:2]))
    return ExportedChat(product, id, chat.title, created, chat.updated or max(times, default=created), said)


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


def _paragraphs(pieces: Iterable[str]) -> str:
    return "\n\n".join(piece for piece in pieces if piece.strip())
