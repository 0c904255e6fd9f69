"""Claude's `conversations.json`. An older export is a plain list; a newer one links each message to its parent."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from context_mode.exports.chats import Attachment, ExportedChat, ExportedMessage, current_branch, paragraphs
from context_mode.exports.checking import Keyword, Lenient, Moment, Text


class ClaudeBlock(Lenient):
    type: Keyword = "text"
    text: Text = ""


class ClaudeFile(Lenient):
    file_name: Text = ""
    extracted_content: Text = ""


class ClaudeMessage(Lenient):
    uuid: str = ""
    parent_message_uuid: str | None = None
    sender: Annotated[Literal["human", "user", "assistant"], BeforeValidator(lambda name: str(name).strip().lower())]
    text: Text = ""
    content: list[ClaudeBlock] = Field(default_factory=list)
    attachments: list[ClaudeFile] = Field(default_factory=list)
    files: list[ClaudeFile] = Field(default_factory=list)
    created_at: Moment | None = None

    def said(self) -> ExportedMessage:
        role = "assistant" if self.sender == "assistant" else "user"
        # Where there are blocks, `text` also holds the reasoning, and a notice in place of each tool step.
        spoken = [block.text for block in self.content if block.type in ("text", "voice_note")]
        read = {file.file_name for file in self.attachments}
        files = [*self.attachments, *(file for file in self.files if file.file_name not in read)]
        attachments = tuple(Attachment(file.file_name or "pasted text", file.extracted_content) for file in files)
        return ExportedMessage(role, paragraphs(spoken) if self.content else self.text, self.created_at, attachments)


class Claude(Lenient):
    uuid: Text = ""
    name: Text = ""
    created_at: Moment | None = None
    updated_at: Moment | None = None
    chat_messages: list[ClaudeMessage]
    current_leaf_message_uuid: str | None = None

    def as_chat(self) -> ExportedChat:
        said = (message.said() for message in self._branch())
        return ExportedChat.of("Claude", self.uuid, self.name, self.created_at, self.updated_at, said)

    def _branch(self) -> list[ClaudeMessage]:
        by_id = {message.uuid: message for message in self.chat_messages}
        parents = {key: message.parent_message_uuid for key, message in by_id.items()}
        if not any(parents.values()):
            return self.chat_messages
        return [by_id[key] for key in current_branch(parents, self.current_leaf_message_uuid)]
