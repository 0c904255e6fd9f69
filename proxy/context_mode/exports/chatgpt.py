"""ChatGPT's `conversations.json`, which a large export splits into `conversations-000.json` and so on."""

import re
from collections.abc import Iterator

from pydantic import Field

from context_mode.exports.chats import Attachment, ExportedChat, ExportedMessage, current_branch, paragraphs
from context_mode.exports.checking import Keyword, Lenient, Moment, Text

# Characters for private use enclose a pointer to a search result, which the page shows as a link.
_CITATION = re.compile(r" ?\ue200\w{0,8}cite\ue202[^\ue200\ue201]*\ue201")
_SPOKEN_TYPES = ("text", "multimodal_text")


class GptPart(Lenient):
    """A picture, a recording, or a recording's words."""

    content_type: Keyword = ""
    text: Text = ""


class Content(Lenient):
    content_type: Keyword = "text"
    parts: list[Text | GptPart | None] = Field(default_factory=list)
    user_profile: Text = ""
    user_instructions: Text = ""


class GptFile(Lenient):
    name: Text = "file"


class Metadata(Lenient):
    is_visually_hidden_from_conversation: bool = False
    attachments: list[GptFile] = Field(default_factory=list)


class GptAuthor(Lenient):
    role: Keyword


class GptMessage(Lenient):
    author: GptAuthor
    content: Content = Field(default_factory=Content)
    metadata: Metadata = Field(default_factory=Metadata)
    recipient: Keyword = "all"
    """Any other is a tool."""
    create_time: Moment | None = None

    def said(self) -> Iterator[ExportedMessage]:
        content = self.content
        role = self.author.role
        if custom_instructions := paragraphs([content.user_profile, content.user_instructions]):
            yield ExportedMessage("system", custom_instructions, self.create_time)
        is_shown = self.recipient == "all" and not self.metadata.is_visually_hidden_from_conversation
        if is_shown and role in ("system", "user", "assistant") and content.content_type in _SPOKEN_TYPES:
            text = paragraphs(part if isinstance(part, str) else part.text for part in content.parts if part)
            yield ExportedMessage(
                role, _CITATION.sub("", text), self.create_time, tuple(map(Attachment, self._file_names()))
            )

    def _file_names(self) -> list[str]:
        pictures = (part for part in self.content.parts if isinstance(part, GptPart) and "image" in part.content_type)
        return [file.name for file in self.metadata.attachments] or ["image" for _ in pictures]


class Node(Lenient):
    parent: str | None = None
    message: GptMessage | None = None


class ChatGpt(Lenient):
    id: Text = ""
    conversation_id: Text = ""
    title: Text = ""
    create_time: Moment | None = None
    update_time: Moment | None = None
    mapping: dict[str, Node]
    current_node: str | None = None

    def as_chat(self) -> ExportedChat:
        branch = current_branch({key: node.parent for key, node in self.mapping.items()}, self.current_node)
        said = (one for key in branch if (message := self.mapping[key].message) for one in message.said())
        return ExportedChat.of(
            "ChatGPT", self.conversation_id or self.id, self.title, self.create_time, self.update_time, said
        )
