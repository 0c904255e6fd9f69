"""Messages over chat completions."""

from collections.abc import AsyncIterator
from typing import Any, cast

from litellm.llms.anthropic.messages.adapters.streaming_iterator import AnthropicStreamWrapper
from litellm.llms.anthropic.messages.adapters.transformation import LiteLLMAnthropicMessagesAdapter

from context_mode.formats.message import Json


class MessagesCrossing:
    def __init__(self, body: Any, provider: str) -> None:
        self._model = body["model"]
        self._adapter = LiteLLMAnthropicMessagesAdapter()
        chat, self._tool_names = self._adapter.translate_anthropic_to_openai(body, custom_llm_provider=provider)
        self.chat: Json = dict(chat)

    def whole(self, completion: Any) -> Json:
        message = self._adapter.translate_openai_response_to_anthropic(completion, self._tool_names)
        return {**message, "id": f"msg_{completion.id}"}

    async def events(self, chunks: Any) -> AsyncIterator[Json]:
        async for event in AnthropicStreamWrapper(chunks, self._model, self._tool_names):
            yield cast(Json, event)
