"""Reads the exports of ChatGPT, Claude and Open WebUI: each chat's current branch, without tool steps or reasoning."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from html import escape
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AliasChoices, BeforeValidator, Field, model_validator

from context_mode.errors import ConfigError
from context_mode.exports.files import Keyword, Lenient, Moment, Text, fields_of, located, records_in, sources_in
from context_mode.formats.message import Json, digest_of

WANTED = (
    "Give the zip that ChatGPT or Claude sends, or the conversations.json in it, or the file from Open WebUI's "
    '"Export Chats". Each conversation there has `mapping`, `chat_messages` or `chat`.'
)

# Characters for private use enclose a pointer to a search result, which ChatGPT's page shows as a link.
_CITATION = re.compile(r" ?\ue200\w{0,8}cite\ue202[^\ue200\ue201]*\ue201")
# Open WebUI writes reasoning and tool steps into a reply, as boxes that its page folds away.
_FOLDED_BOX = re.compile(r'<details\s+type="(?:reasoning|tool_calls|code_interpreter)".*?(?:</details>\s*|\Z)', re.S)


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


class _Flat(Lenient):
    """It also has the fields of the objects within it: `author_role` is the `role` of its `author`."""

    @model_validator(mode="before")
    @classmethod
    def _flattened(cls, data: Any) -> Any:
        objects = ((key, fields_of(value)) for key, value in fields_of(data).items())
        inner = {f"{key}_{name}": item for key, fields in objects for name, item in fields.items()}
        return inner | data if inner else data


class _Part(Lenient):
    type: Keyword = Field("text", validation_alias=AliasChoices("type", "content_type"))
    text: Text = ""


class _File(Lenient):
    name: Text = Field("", validation_alias=AliasChoices("name", "file_name", "type"))
    extracted_content: Text = ""

    @property
    def quoted(self) -> str:
        if self.extracted_content:
            return f'<document name="{escape(self.name or "pasted text")}">\n{self.extracted_content}\n</document>'
        return f"[attached: {self.name or 'file'}]"


class _Chat(_Flat):
    id: Text = Field("", validation_alias=AliasChoices("conversation_id", "id", "uuid"))
    title: Text = Field("", validation_alias=AliasChoices("title", "name"))
    created: Moment | None = Field(None, validation_alias=AliasChoices("create_time", "created_at", "timestamp"))
    updated: Moment | None = Field(None, validation_alias=AliasChoices("update_time", "updated_at"))

    def said(self) -> Iterator[ExportedMessage]:
        raise NotImplementedError


class _ChatGptMessage(_Flat):
    author_role: Keyword
    content_content_type: Keyword = "text"
    content_parts: tuple[Annotated[_Part, BeforeValidator(lambda part: fields_of(part) or {"text": part})], ...] = ()
    content_user_profile: Text = ""
    content_user_instructions: Text = ""
    metadata_is_visually_hidden_from_conversation: bool = False
    metadata_attachments: tuple[_File, ...] = ()
    recipient: Keyword = "all"
    """Any other is a tool."""
    create_time: Moment | None = None


class _ChatGptNode(Lenient):
    parent: str | None = None
    message: _ChatGptMessage | None = None


class _ChatGpt(_Chat):
    mapping: dict[str, _ChatGptNode]
    current_node: str | None = None

    def said(self) -> Iterator[ExportedMessage]:
        branch = current_branch({key: node.parent for key, node in self.mapping.items()}, self.current_node)
        for one in filter(None, (self.mapping[key].message for key in branch)):
            instructions = _paragraphs([one.content_user_profile, one.content_user_instructions])
            yield ExportedMessage("system", instructions, one.create_time)
            is_shown = one.recipient == "all" and not one.metadata_is_visually_hidden_from_conversation
            if is_shown and one.content_content_type in ("text", "multimodal_text"):
                parts = one.content_parts
                files = one.metadata_attachments or [_File(name="image") for part in parts if "image" in part.type]
                text = _CITATION.sub("", _paragraphs(part.text for part in parts))
                yield ExportedMessage(one.author_role, text, one.create_time, tuple(file.quoted for file in files))


class _ClaudeMessage(Lenient):
    uuid: str = ""
    parent_message_uuid: str | None = None
    sender: Annotated[Literal["human", "user", "assistant"], BeforeValidator(lambda name: str(name).strip().lower())]
    text: Text = ""
    content: tuple[_Part, ...] = ()
    attachments: tuple[_File, ...] = ()
    files: tuple[_File, ...] = ()
    created_at: Moment | None = None


class _Claude(_Chat):
    chat_messages: list[_ClaudeMessage]
    current_leaf_message_uuid: str | None = None

    def said(self) -> Iterator[ExportedMessage]:
        by_id = {one.uuid: one for one in self.chat_messages}
        parents = {key: one.parent_message_uuid for key, one in by_id.items()}
        # An older export is a plain list.
        branch = current_branch(parents, self.current_leaf_message_uuid) if any(parents.values()) else ()
        for one in [by_id[key] for key in branch] or self.chat_messages:
            # Where there are blocks, `text` also holds the reasoning, and a notice in place of each tool step.
            spoken = (
                [part.text for part in one.content if part.type in ("text", "voice_note")]
                if one.content
                else [one.text]
            )
            unread = (file for file in one.files if all(file.name != each.name for each in one.attachments))
            files = tuple(file.quoted for file in (*one.attachments, *unread))
            yield ExportedMessage(one.sender.replace("human", "user"), _paragraphs(spoken), one.created_at, files)


class _OpenWebUiMessage(Lenient):
    parentid: str | None = None
    role: Keyword = ""
    type: Keyword = "message"
    content: Text | list[_Part] = ""
    output: tuple["_OpenWebUiMessage", ...] = ()
    """A reply as items of Responses, which may stand in place of `content`."""
    files: tuple[_File, ...] = ()
    timestamp: Moment | None = None

    @property
    def text(self) -> str:
        own = self.content if isinstance(self.content, str) else _paragraphs(part.text for part in self.content)
        return own or _paragraphs(item.text for item in self.output if item.type == "message")


class _OpenWebUi(_Chat):
    params_system: Text = ""
    history_currentid: str | None = None
    history_messages: dict[str, _OpenWebUiMessage] = Field(default_factory=dict)
    messages: tuple[_OpenWebUiMessage, ...] = ()
    """A copy of the current branch, which the page does not always keep up to date."""

    def said(self) -> Iterator[ExportedMessage]:
        yield ExportedMessage("system", self.params_system)
        branch = current_branch(
            {key: one.parentid for key, one in self.history_messages.items()}, self.history_currentid
        )
        for one in [self.history_messages[key] for key in branch] or self.messages:
            text = _FOLDED_BOX.sub("", one.text) if one.role == "assistant" else one.text
            yield ExportedMessage(one.role, text, one.timestamp, tuple(file.quoted for file in one.files))


_PRODUCTS: dict[str, type[_Chat]] = {"ChatGPT": _ChatGpt, "Claude": _Claude, "Open WebUI": _OpenWebUi}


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
    # Open WebUI's record wraps its chat, or in an older export is one.
    chat = _PRODUCTS[product].model_validate(fields_of(fields_of(value).get("chat")) | fields_of(value))
    said: list[ExportedMessage] = []
    for one in chat.said():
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
