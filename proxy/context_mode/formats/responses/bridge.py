"""Serves Responses from a chat-only model. A custom tool becomes a function, and a client's compaction a summary.

LiteLLM's converter passes over the items and parts that it does not know, so each of those is first written as text.
"""

from collections.abc import AsyncIterator
from typing import Any

from litellm.responses.additional_tools import hoist_additional_tools
from litellm.responses.litellm_completion_transformation import compaction_items, compaction_trigger
from litellm.responses.litellm_completion_transformation.client_tool_search import bridge_client_tool_search
from litellm.responses.litellm_completion_transformation.streaming_iterator import LiteLLMCompletionStreamingIterator
from litellm.responses.litellm_completion_transformation.transformation import LiteLLMCompletionResponsesConfig

from context_mode.errors import RequestError
from context_mode.formats.content import TEXT_TYPES, as_text_part
from context_mode.formats.events import as_objects, without
from context_mode.formats.message import Json
from context_mode.formats.responses.items import type_of

_as_chat = LiteLLMCompletionResponsesConfig.transform_responses_api_request_to_chat_completion_request
_as_response = LiteLLMCompletionResponsesConfig.transform_chat_completion_response_to_responses_api_response
_CONTENT_KEYS = {"message": "content", "function_call_output": "output", "custom_tool_call_output": "output"}
_CONVERTED_ITEMS = frozenset(
    {"function_call", "custom_tool_call", "computer_call_output", "tool_search_call", "tool_search_output"}
    | {"reasoning", "additional_tools", "agent_message", "configuration_update"}
)
_CONVERTED_PARTS = TEXT_TYPES | {"input_image", "input_file", "input_audio"}


class ResponsesConversion:
    def __init__(self, body: Any, provider: str) -> None:
        refers = any(type_of(item) == "item_reference" for item in as_objects(body.get("input")))
        if refers or any(map(body.get, ("previous_response_id", "conversation", "prompt", "background"))):
            problem = (
                "This model's server speaks only chat completions, and holds no responses or items to refer to. "
                "Send the whole history, with store and background off."
            )
            raise RequestError(problem, code="history_not_held")
        self._model, self._provider = body["model"], provider
        self._compacts = compaction_trigger.ends_in_compaction_trigger(body["input"])
        items: Any = compaction_trigger.with_trailing_compaction_trigger_as_summary_prompt(body["input"])
        items = items if isinstance(items, str) else list(map(_plain_item, items))
        hoisted = hoist_additional_tools(items, body.get("tools"), drop_params=True)
        searched = bridge_client_tool_search(hoisted.input, hoisted.tools)
        self._input = searched.input
        self._request: Any = body | {"tools": list(searched.tools)}
        kinds = (str(tool.get("type")) for tool in as_objects(self._request["tools"]))
        self.built_in_tools = [kind for kind in kinds if kind not in ("function", "custom", "namespace")]
        chat = _as_chat(self._model, self._input, self._request, provider, drop_params=True)
        self.chat: Json = chat | {"cache_control": body.get("cache_control")}

    def whole(self, completion: Any) -> Json:
        if self._compacts:
            completion = compaction_trigger.as_compaction_reply(completion, llm_provider=self._provider)
        return _as_json(_as_response(self._input, self._request, completion)) | {"id": f"resp_{completion.id}"}

    async def events(self, chunks: Any) -> AsyncIterator[Json]:
        summary = compaction_trigger.CompactionSummaryStream(llm_provider=self._provider) if self._compacts else None
        async for event in LiteLLMCompletionStreamingIterator(
            self._model, chunks, self._input, self._request, self._provider, compaction_summary=summary
        ):
            yield _as_json(event)


def _plain_item(item: Json) -> Json:
    kind = type_of(item)
    if kind.endswith("compaction"):
        # LiteLLM would drop all before it, though the client chose to keep that.
        if (summary := compaction_items.compaction_summary(item)) is None:
            raise ValueError("it holds a compaction that only the provider that made it can read")
        return {"type": "message", "role": "user", "content": f"A summary of the conversation up to here:\n{summary}"}
    if key := _CONTENT_KEYS.get(kind):
        return item | {key: list(map(_plain_part, item[key]))} if as_objects(item.get(key)) else item
    if kind in _CONVERTED_ITEMS:
        return item
    if kind != "image_generation_call":
        role, text_type = ("assistant", "output_text") if kind.endswith("_call") else ("user", "input_text")
        return {"type": "message", "role": role, "content": [as_text_part(item, text_type)]}
    # A picture that the model drew is shown as one, which only the user's role can do.
    url = f"data:image/{item.get('output_format', 'png')};base64,{item.get('result')}"
    drawn = [{"type": "input_image", "image_url": url}] if item.get("result") else []
    told = as_text_part(without(item, "result"), "input_text")
    return {"type": "message", "role": "user", "content": [told, *drawn]}


def _plain_part(part: Json) -> Json:
    kind = part.get("type")
    if (kind == "input_image" and not part.get("image_url")) or (kind == "input_file" and part.get("file_url")):
        raise ValueError("it refers to an image or a file that it does not hold; send the content itself")
    return part if kind in _CONVERTED_PARTS else as_text_part(part, "input_text")


def _as_json(result: Any) -> Json:
    """Turns LiteLLM's response or event into JSON."""
    value: Json = result.model_dump(mode="json", exclude_none=True, warnings=False)
    for item in as_objects([value.get("item"), *as_objects(value.get("response", value).get("output"))]):
        if item.get("type") == "reasoning":
            # LiteLLM writes it as a message, which strict clients refuse.
            item.pop("role", None)
            item.setdefault("summary", [])
            if parts := as_objects(item.get("content")):
                item["content"] = [{"type": "reasoning_text", "text": part.get("text", "")} for part in parts]
    return value
