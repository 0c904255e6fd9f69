"""Responses over chat completions. A custom tool becomes a function, and a client's compaction a summary."""

from collections.abc import AsyncIterator
from typing import Any

from litellm.responses.additional_tools import hoist_additional_tools
from litellm.responses.litellm_completion_transformation.client_tool_search import bridge_client_tool_search
from litellm.responses.litellm_completion_transformation.compaction_items import compaction_summary
from litellm.responses.litellm_completion_transformation.compaction_trigger import (
    CompactionSummaryStream,
    as_compaction_reply,
    ends_in_compaction_trigger,
    with_trailing_compaction_trigger_as_summary_prompt,
)
from litellm.responses.litellm_completion_transformation.streaming_iterator import LiteLLMCompletionStreamingIterator
from litellm.responses.litellm_completion_transformation.transformation import LiteLLMCompletionResponsesConfig

from context_mode.formats.events import as_objects
from context_mode.formats.message import Json


class ResponsesCrossing:
    def __init__(self, body: Any, provider: str) -> None:
        self._model = body["model"]
        self._provider = provider
        self._compacts = ends_in_compaction_trigger(body["input"])
        items: Any = with_trailing_compaction_trigger_as_summary_prompt(body["input"])
        items = items if isinstance(items, str) else list(map(_readable, items))
        hoisted = hoist_additional_tools(items, body.get("tools"), drop_params=True)
        searched = bridge_client_tool_search(hoisted.input, hoisted.tools)
        self._input = searched.input
        self._request: Any = body | {"tools": list(searched.tools)}
        chat = LiteLLMCompletionResponsesConfig.transform_responses_api_request_to_chat_completion_request(
            self._model, self._input, self._request, provider, drop_params=True
        )
        self.chat: Json = chat | {"cache_control": body.get("cache_control")}

    def whole(self, completion: Any) -> Json:
        if self._compacts:
            completion = as_compaction_reply(completion, llm_provider=self._provider)
        response = LiteLLMCompletionResponsesConfig.transform_chat_completion_response_to_responses_api_response(
            self._input, self._request, completion
        )
        return _as_json(response) | {"id": f"resp_{completion.id}"}

    async def events(self, chunks: Any) -> AsyncIterator[Json]:
        summary = CompactionSummaryStream(llm_provider=self._provider) if self._compacts else None
        async for event in LiteLLMCompletionStreamingIterator(
            self._model, chunks, self._input, self._request, self._provider, compaction_summary=summary
        ):
            yield _as_json(event)


def _readable(item: Json) -> Json:
    """A compaction becomes a message. LiteLLM would drop all before it, though the client chose to keep that."""
    if item.get("type") != "compaction":
        return item
    if (summary := compaction_summary(item)) is None:
        raise ValueError("it holds a compaction that only the provider that made it can read")
    return {"type": "message", "role": "user", "content": f"A summary of the conversation up to here:\n{summary}"}


def _as_json(result: Any) -> Json:
    """A response or an event."""
    value: Json = result.model_dump(mode="json", exclude_none=True, warnings=False)
    for item in as_objects([value.get("item"), *as_objects(value.get("response", value).get("output"))]):
        if item.get("type") == "reasoning":
            _mend_reasoning(item)
    return value


def _mend_reasoning(item: Json) -> None:
    """LiteLLM writes it as a message, which strict clients refuse."""
    item.pop("role", None)
    item.setdefault("summary", [])
    if parts := as_objects(item.get("content")):
        item["content"] = [{"type": "reasoning_text", "text": part.get("text", "")} for part in parts]
