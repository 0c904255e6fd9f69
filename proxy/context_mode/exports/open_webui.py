"""Open WebUI's export. Each record wraps a chat, or in an older export is one."""

import re
from typing import Any

from pydantic import Field, model_validator

from context_mode.exports.chats import Attachment, ExportedChat, ExportedMessage, current_branch, paragraphs
from context_mode.exports.checking import Keyword, Lenient, Moment, Text, fields_of

# Reasoning and tool steps are written into a reply, as boxes that the page folds away.
_FOLDED_BOX = re.compile(r'<details\s+type="(?:reasoning|tool_calls|code_interpreter)".*?(?:</details>\s*|\Z)', re.S)


class WebUiPart(Lenient):
    text: Text = ""


class WebUiItem(Lenient):
    type: Keyword = "message"
    content: Text | list[WebUiPart] = ""

    @property
    def words(self) -> str:
        return self.content if isinstance(self.content, str) else paragraphs(part.text for part in self.content)


class WebUiFile(Lenient):
    name: Text = ""
    type: Text = "file"


class WebUiMessage(WebUiItem):
    parentid: str | None = None
    role: Keyword = ""
    output: list[WebUiItem] = Field(default_factory=list)
    """A reply as items of Responses, which may stand in place of `content`."""
    files: list[WebUiFile] = Field(default_factory=list)
    timestamp: Moment | None = None

    def said(self) -> ExportedMessage:
        text = self.words or paragraphs(item.words for item in self.output if item.type == "message")
        attachments = tuple(Attachment(file.name or file.type) for file in self.files)
        spoken = _FOLDED_BOX.sub("", text) if self.role == "assistant" else text
        return ExportedMessage(self.role, spoken, self.timestamp, attachments)


class History(Lenient):
    currentid: str | None = None
    messages: dict[str, WebUiMessage] = Field(default_factory=dict)


class Parameters(Lenient):
    system: Text = ""


class Body(Lenient):
    title: Text = ""
    timestamp: Moment | None = None
    params: Parameters = Field(default_factory=Parameters)
    history: History = Field(default_factory=History)
    messages: list[WebUiMessage] = Field(default_factory=list)
    """A copy of the current branch, which the page does not always keep up to date."""

    def branch(self) -> list[WebUiMessage]:
        tree = self.history.messages
        keys = current_branch({key: message.parentid for key, message in tree.items()}, self.history.currentid)
        return [tree[key] for key in keys] or self.messages


class OpenWebUi(Lenient):
    id: Text = ""
    title: Text = ""
    created_at: Moment | None = None
    updated_at: Moment | None = None
    chat: Body

    @model_validator(mode="before")
    @classmethod
    def _wrapped(cls, data: Any) -> Any:
        return {"chat": data} | fields_of(data)

    def as_chat(self) -> ExportedChat:
        chat = self.chat
        spoken = (message.said() for message in chat.branch() if message.role in ("user", "assistant"))
        said = [ExportedMessage("system", chat.params.system), *spoken]
        created = self.created_at or chat.timestamp
        return ExportedChat.of("Open WebUI", self.id, self.title or chat.title, created, self.updated_at, said)
