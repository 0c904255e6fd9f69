"""Serves any format from a model that only chats. It imports LiteLLM, so import it only after `Translation.start`.

The format's converter turns the request into a chat body, and the chat reply back. It makes no call: the body goes the
way of any other, so keys, links, errors and overflows are handled once.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from pkgutil import resolve_name
from typing import Any

from litellm.types.utils import ModelResponse, ModelResponseStream

from context_mode.errors import ContextLengthError, ContextModeError, RequestError, UpstreamError
from context_mode.formats import CHAT
from context_mode.formats.chat import required_fields
from context_mode.formats.content import MARKER_KEYS, parts_in
from context_mode.formats.events import as_object, as_objects, as_text, decode_json, encode_json, events_of, without
from context_mode.formats.format import Conversion, Format
from context_mode.formats.message import SYSTEM_ROLES, Json
from context_mode.upstream.additions import send_with_additions
from context_mode.upstream.providers import provider_at
from context_mode.upstream.refusals import error_of, overflow_of
from context_mode.upstream.reply import JSON_TYPE, Reply
from context_mode.upstream.routes import Route
from context_mode.upstream.streams import EventStream
from context_mode.upstream.traits import Traits, dialect_of
from context_mode.upstream.translation import valid_copy

_RELAYED_FIELDS = frozenset(
    {"tools", "tool_choice", "parallel_tool_calls", "response_format", "temperature", "top_p", "stop", "max_tokens"}
)
# LiteLLM drops each of these where the provider lacks it. A relayed server might refuse it.
_TRANSLATED_FIELDS = _RELAYED_FIELDS | {"top_k", "thinking", "reasoning_effort", "web_search_options", "cache_control"}
_MESSAGE_FIELDS = ("role", "name", "tool_call_id", "reasoning_content")
_CALL_FIELDS = ("id", "type", "function", "extra_content")
# Mistral takes no other length.
_CALL_ID_LENGTH = 9


class Bridge:
    """Sends one request as chat, and turns the chat reply back into the client's format.

    It is also the chat stream as LiteLLM's converters read one, which is why it has `logging_obj`.
    """

    logging_obj = None

    def __init__(self, route: Route, format: Format, traits: Traits, timeout: float) -> None:
        self._route, self._format, self._traits, self._timeout = route, format, traits, timeout
        self._id = secrets.token_hex(12)
        self._new_call_ids: dict[str, str] = {}
        self._failure: ContextModeError | None = None

    async def send(self, body: Json, send_chat: Callable[[Json], Awaitable[Reply]], refused: Collection[str]) -> Reply:
        conversion, chat, lacking_tools = await asyncio.to_thread(self._converted, body)
        additions = required_fields(dialect_of(self._route, self._traits), rewritten=True)
        additions["stream_options"] = CHAT.replies.asking_for_usage
        _, reply = await send_with_additions(chat, additions, refused, send_chat)
        reply.lacks_tools = bool(lacking_tools)
        if reply.stream is not None:
            self._chunks = self._read(reply.stream)
            converted = replace(reply, stream=self._events(conversion))
            # The chat's own stream watches for a stall.
            return await EventStream(converted, self._format, (), self._timeout, self._timeout).reply()
        completion = self._with_new_ids(as_object(decode_json(reply.body)))
        if reply.status != 200 or completion.get("error"):
            data = encode_json(self._format.replies.error_body(refusal := _refusal(reply.status, reply.body)))
            return replace(reply, status=refusal.status, headers={**reply.headers, **JSON_TYPE}, body=data)
        completion["usage"] = completion.get("usage") or {}
        try:
            return replace(reply, body=encode_json(conversion.whole(ModelResponse(**completion))))
        except Exception as error:  # noqa: BLE001 - The boundary with LiteLLM, which raises anything.
            raise self._unreadable(error) from None

    def _converted(self, body: Json) -> tuple[Conversion, Json, list[str]]:
        route = self._route
        try:
            given = valid_copy(body) | {"model": route.known_as}
            conversion = resolve_name(self._format.conversion)(given, "openai" if route.relay else route.provider)
            chat, lacking_tools = _chat_body(conversion, route, self._traits)
        except RequestError:
            raise
        except ImportError as error:
            problem = f"This release of LiteLLM has moved {error.name}. Install the one named in constraints.txt."
            raise UpstreamError(problem) from None
        except Exception as error:  # noqa: BLE001 - The boundary with LiteLLM.
            problem = f"{route.host} speaks only chat completions, and this request has no such form"
            raise RequestError(f"{problem}: {error!r:.300}", code="untranslatable") from None
        calls = (call for message in chat["messages"] for call in as_objects(message.get("tool_calls")))
        self._new_call_ids = {as_text(call.get("id")): secrets.token_hex(8)[:_CALL_ID_LENGTH] for call in calls}
        return conversion, chat | ({"stream": True} if body.get("stream") is True else {}), lacking_tools

    async def _events(self, conversion: Conversion) -> AsyncIterator[bytes]:
        try:
            async for event in conversion.events(self):
                # LiteLLM would round off a broken answer as if it were whole.
                if self._failure:
                    break
                yield self._format.replies.encoded([event])
        except Exception as error:  # noqa: BLE001 - The boundary with LiteLLM.
            self._failure = self._failure or self._unreadable(error)
        if isinstance(self._failure, UpstreamError):
            raise self._failure
        if self._failure:
            yield self._format.replies.error_event(self._failure)

    def __aiter__(self) -> "Bridge":
        return self

    async def __anext__(self) -> Any:
        return await anext(self._chunks)

    async def _read(self, stream: AsyncIterator[bytes]) -> AsyncIterator[Any]:
        """Yields the chat's chunks. A failure ends them, and is kept."""
        try:
            async for data in stream:
                for event in events_of(data):
                    if CHAT.replies.error_in(event):
                        raise _refusal(200, encode_json(event))
                    yield ModelResponseStream(**self._with_new_ids(event))
        except ContextModeError as error:
            self._failure = error

    def _with_new_ids(self, reply: Json) -> Json:
        """Replaces the ids that the conversation has seen, since some servers repeat them and clients merge by id."""
        for choice in as_objects(reply.get("choices")):
            for call in as_objects(as_object(choice.get("message") or choice.get("delta")).get("tool_calls")):
                if given := as_text(call.get("id")):
                    call["id"] = self._new_call_ids.get(given, given)
        return reply | {"id": self._id}

    def _unreadable(self, error: Exception) -> UpstreamError:
        return UpstreamError(f"{self._route.host} gave an answer that cannot be translated: {error!r:.300}")


def _refusal(status: int, body: bytes) -> ContextModeError:
    """Reads a chat server's error. Status 200 is for one that came inside an answer."""
    error = error_of(body)
    if overflow_of(status, body):
        return ContextLengthError(error["message"])
    kind = RequestError if 400 <= status < 500 else UpstreamError
    return kind(error["message"], code=as_text(error.get("code")), status=status if status >= 400 else None)


def _chat_body(conversion: Conversion, route: Route, traits: Traits) -> tuple[Json, list[str]]:
    """Returns the body, with only the listed fields of those that the client chose, and the tools that it lacks."""
    allowed = _RELAYED_FIELDS if route.relay else _TRANSLATED_FIELDS
    body = {name: value for name, value in conversion.chat.items() if name in allowed and value is not None}
    tools, messages = as_objects(body.get("tools")), conversion.chat["messages"]
    if route.relay:
        body["tools"] = tools = [without(tool, *MARKER_KEYS) for tool in tools if tool.get("type") == "function"]
    if not tools:
        body = without(body, "tools", "tool_choice", "parallel_tool_calls")
    lacking = [kind for kind in conversion.built_in_tools if not any(tool.get("type") == kind for tool in tools)]
    if lacking := [kind for kind in lacking if not (kind.startswith("web_search") and "web_search_options" in body)]:
        # Otherwise a model that was asked to search would answer as if it had.
        note = f"These tools are not available here, so say so if one is needed: {', '.join(lacking)}."
        messages = [{"role": "system", "content": note}, *messages]
    # LiteLLM gives Claude a tool's pictures in their place.
    messages = _alternating(messages if traits.markers == "anthropic" and not route.relay else _text_results(messages))
    body |= {"model": route.name, "messages": list(map(_standard, messages)) if route.relay else messages}
    is_openai = route.relay and provider_at(route.base_url or "") == "openai"
    if limit := body.pop("max_tokens", None):
        # The client chose its limit for another model.
        body["max_completion_tokens" if is_openai else "max_tokens"] = min(limit, traits.most_output or limit)
    # From GPT-5.6, chat completions refuse tools together with reasoning.
    return body | ({"reasoning_effort": "none"} if is_openai and tools and traits.markers == "openai" else {}), lacking


def _alternating(messages: Iterable[Json]) -> list[Json]:
    """Suits chat templates, which want one system message, first, and never the same speaker twice in a row."""
    result: list[Json] = []
    for message in messages:
        if message["role"] in SYSTEM_ROLES:
            message = message | {"role": "system" if not result or result[-1]["role"] == "system" else "user"}
        if result and result[-1]["role"] == message["role"] != "tool":
            first, keys = result.pop(), ("content", "tool_calls", "thinking_blocks")
            lists = {key: parts_in(first.get(key)) + parts_in(message.get(key)) for key in keys}
            message = message | first | {key: both for key, both in lists.items() if both}
        result.append(message)
    return result


def _text_results(messages: Iterable[Json]) -> Iterator[Json]:
    """Moves pictures and files out of tool messages, which take only text, into a user's message after the round."""
    for is_round, run in groupby(messages, lambda message: message["role"] == "tool"):
        moved: list[Json] = []
        for message in run:
            parts = parts_in(message.get("content"))
            if is_round and (attached := [part for part in parts if part.get("type") != "text"]):
                moved += [*parts_in(f"[Attachments of the result of call {message.get('tool_call_id')}]"), *attached]
                note = parts_in("[The attachments of this result follow in the next message.]")
                message = message | {"content": [part for part in parts if part.get("type") == "text"] + note}
            yield message
        yield from [{"role": "user", "content": moved}] if moved else ()


def _standard(message: Json) -> Json:
    """Keeps only the fields that every server reads, with text as a string."""
    fields = {key: message[key] for key in _MESSAGE_FIELDS if message.get(key) is not None}
    if calls := as_objects(message.get("tool_calls")):
        fields["tool_calls"] = [{key: call[key] for key in _CALL_FIELDS if key in call} for call in calls]
    parts: list[Json] = []
    for is_text, run in groupby(parts_in(message.get("content")), lambda part: part.get("type") == "text"):
        plain = [without(part, *MARKER_KEYS) for part in run]
        parts += parts_in("\n\n".join(part.get("text") or "" for part in plain)) if is_text else plain
    is_text = all(part.get("type") == "text" for part in parts)
    return fields | {"content": "".join(part["text"] for part in parts) if is_text else parts}
