"""Serves Messages from a chat-only model.

LiteLLM's converter passes over the blocks that it does not know, so each of those is first written as text.
"""

from collections.abc import AsyncIterator, Iterator
from typing import Any, cast

from litellm.llms.anthropic.messages.adapters.streaming_iterator import AnthropicStreamWrapper
from litellm.llms.anthropic.messages.adapters.transformation import LiteLLMAnthropicMessagesAdapter

from context_mode.formats.content import MARKER_KEYS, as_text_part, parts_in, with_marker
from context_mode.formats.events import as_object, as_objects
from context_mode.formats.message import Json

_CONVERTED = ("text", "tool_use", "thinking", "redacted_thinking")


class MessagesConversion:
    def __init__(self, body: Json, provider: str) -> None:
        self._model = body["model"]
        self._adapter = LiteLLMAnthropicMessagesAdapter()
        # A chat model is given all tools at once, so it has no need to search for them.
        tools = [tool for tool in as_objects(body.get("tools")) if not str(tool.get("type")).startswith("tool_search")]
        self.built_in_tools = [str(tool["type"]) for tool in tools if tool.get("type") not in (None, "custom")]
        plain: Any = body | {"messages": list(map(_plain_message, body["messages"])), "tools": tools}
        chat, self._tool_names = self._adapter.translate_anthropic_to_openai(plain, custom_llm_provider=provider)
        self.chat: Json = dict(chat)
        if as_object(body.get("tool_choice")).get("disable_parallel_tool_use"):
            self.chat["parallel_tool_calls"] = False

    def whole(self, completion: Any) -> Json:
        message = self._adapter.translate_openai_response_to_anthropic(completion, self._tool_names)
        return {**message, "id": f"msg_{completion.id}"}

    async def events(self, chunks: Any) -> AsyncIterator[Json]:
        async for event in AnthropicStreamWrapper(chunks, self._model, self._tool_names):
            yield cast(Json, event)


def _plain_message(message: Json) -> Json:
    if isinstance(message.get("content"), str):
        return message
    blocks = list(_plain(message.get("content")))
    if message["role"] != "user" and any(block["type"] in ("image", "document") for block in blocks):
        raise ValueError(f"a message in the {message['role']} role holds an image or a file")
    return message | {"content": blocks}


def _plain(content: Any) -> Iterator[Json]:
    for block in parts_in(content):
        kind, source = block.get("type"), as_object(block.get("source"))
        marker = {key: block[key] for key in MARKER_KEYS if key in block}
        if kind == "tool_result":
            failure = [{"type": "text", "text": "[The call failed.]"}] if block.get("is_error") else []
            inner = [*failure, *_plain(block.get("content"))]
            # The converter takes a file in a result for an image, so the file follows the result.
            yield block | {"content": [part for part in inner if part["type"] != "document"]}
            yield from (part for part in inner if part["type"] == "document")
        elif kind in ("document", "search_result"):
            yield from with_marker(list(_source(block, source)), marker, "text")
        elif kind in _CONVERTED or (kind == "image" and source.get("type") in ("base64", "url")):
            yield block
        elif kind in ("image", "container_upload"):
            raise ValueError("it refers to an uploaded file, which only its provider holds")
        elif kind == "compaction" and block.get("encrypted_content") and not block.get("content"):
            raise ValueError("it holds a compaction that only the provider that made it can read")
        else:
            yield as_text_part(block, "text") | marker


def _source(block: Json, source: Json) -> Iterator[Json]:
    """Yields a document or a search result as a heading, and then its content."""
    about = [value for key in ("title", "source", "context") if isinstance(value := block.get(key), str)]
    yield {"type": "text", "text": f"[{': '.join([block['type'], *about])}]"}
    if source.get("type") == "base64":
        yield block
    elif source.get("type") in ("text", "content", None):
        yield from _plain(source.get("data") or source.get("content") or block.get("content"))
    else:
        raise ValueError("it links to a document; send the document itself")
