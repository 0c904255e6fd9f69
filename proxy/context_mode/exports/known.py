"""Tells the chat products' exports apart, by their records and not by their names."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from context_mode.errors import ConfigError
from context_mode.exports.chatgpt import ChatGpt
from context_mode.exports.chats import ExportedChat
from context_mode.exports.checking import fields_of, located
from context_mode.exports.claude import Claude
from context_mode.exports.files import Source, records_in, sources_in
from context_mode.exports.open_webui import OpenWebUi

WANTED = (
    "Give the zip that ChatGPT or Claude sends, or the conversations.json in it, or the file from Open WebUI's "
    '"Export Chats". Each conversation there has `mapping`, `chat_messages` or `chat`.'
)


def read_chats(*paths: Path) -> Iterator[ExportedChat]:
    """Yields the conversations in which a person spoke, from files, folders and zips. Raises `ConfigError`."""
    found = False
    for source in sources_in(paths):
        for chat in _chats_in(source):
            if any(said.role == "user" for said in chat.said):
                found = True
                yield chat
    if not found:
        raise ConfigError(f"{', '.join(map(str, paths))} holds no exported conversation. {WANTED}")


def is_export(value: Any) -> bool:
    return _product_of(value) is not None


def chat_of(value: Any) -> ExportedChat | None:
    """Reads a record, or returns None if it is of no known product. Raises `ValueError` for a damaged one."""
    product = _product_of(value)
    return product.model_validate(value).as_chat() if product else None


def _product_of(value: Any) -> type[ChatGpt | Claude | OpenWebUi] | None:
    fields = fields_of(value)
    if "mapping" in fields:
        return ChatGpt
    if "chat_messages" in fields:
        return Claude
    is_open_webui = isinstance(fields.get("chat"), dict) or "messages" in fields_of(fields.get("history"))
    return OpenWebUi if is_open_webui else None


def _chats_in(source: Source) -> Iterator[ExportedChat]:
    must_be_export = source.is_named
    for record in records_in(source):
        with located(record.place):
            chat = chat_of(record.value)
        if chat:
            must_be_export = True
            yield chat
        elif must_be_export:
            raise ConfigError(f"{record.place}: this is not an exported conversation. {WANTED}")
        else:
            return
