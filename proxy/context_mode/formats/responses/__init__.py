"""Serves OpenAI's Responses."""

from collections.abc import Sequence
from typing import Any

from context_mode.formats import markers
from context_mode.formats.answer import Answer
from context_mode.formats.content import parts_in
from context_mode.formats.events import as_object, as_objects, nested, without
from context_mode.formats.format import Additions, Dialect, Format, check_role_and_content, cited_id, expect
from context_mode.formats.message import Json
from context_mode.formats.replies import text_of
from context_mode.formats.responses.items import ITEMS, TYPES_WITH_OPTIONAL_ID, grouped, type_of
from context_mode.formats.responses.replies import ResponsesReplies, ResponsesSplice


class Responses(Format):
    name = "responses"
    vendor = "openai"
    path = "responses"
    other_paths = ("conversations",)
    telltale_header = "originator"
    holds_replies = True
    history_key = "input"
    output_keys = ("max_output_tokens",)
    least_output = 16
    style_key = "text"
    prompt_fields = ("instructions", "input", "prompt")
    conversion = "context_mode.formats.responses.bridge:ResponsesConversion"
    replies = ResponsesReplies()
    splice = ResponsesSplice

    def check(self, body: Json) -> None:
        expect(isinstance(body.get("instructions"), str | None), "instructions", "a string")
        if isinstance(body.get("input"), str) or self.is_held_by_provider(body):
            return
        for number, item in self._to_check(body):
            is_item = isinstance(item, dict) and isinstance(item.get("type"), str | None)
            expect(is_item, where := f"input[{number}]", "an object with a type or a role")
            if "role" in item or item.get("type") == "message":
                check_role_and_content(item, where)

    def entries(self, body: Json) -> list[Json]:
        instructions = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
        return [*instructions, *grouped(_items(body))]

    def with_entries(self, body: Json, entries: Sequence[Json]) -> Json:
        if entries[0]["role"] == "system" and ITEMS not in entries[0]:
            # It is a plain string, which can hold no breakpoint.
            body, entries = body | {"instructions": text_of(entries[0]["content"])}, entries[1:]
        items = [item for entry in entries for item in entry.get(ITEMS) or [entry]]
        if orphans := _orphaned_ids(items, _items(body)):
            items = [without(item, "id") if str(item.get("id")) in orphans else item for item in items]
        return body | {"input": items}

    def schemas(self, body: Json) -> list[Any]:
        return [body.get("tools"), nested(body.get("text"), "format", "schema")]

    def has_tools(self, body: Json) -> bool:
        return bool(body.get("tools")) or any(item.get("tools") for item in _items(body)[:4])

    def is_held_by_provider(self, body: Json) -> bool:
        return bool(self.continued_id(body) or (body.get("prompt") and not body.get("input")))

    def continued_id(self, body: Json) -> str:
        return cited_id(body.get("previous_response_id") or body.get("conversation"))

    def id_after(self, body: Json, answer_id: str) -> str:
        return cited_id(body.get("conversation")) or ("" if body.get("store") is False else answer_id)

    def held_ids(self, body: Json) -> list[str]:
        items = [item["id"] for item in as_objects(body.get("input")) if _is_reference(item)]
        return [cited_id(each) for each in (body.get("previous_response_id"), body.get("conversation"), *items) if each]

    def additions(self, dialect: Dialect, *, rewritten: bool, stable: int) -> Additions:
        if dialect.markers == "anthropic" and dialect.marks_cache and markers.are_passed_on(dialect):
            # Items have no place for Anthropic's markers, so the provider is asked to mark the end by itself.
            marked: Additions = {"cache_control": lambda body: {"cache_control": {"type": "ephemeral"}} | body}
            return markers.anthropic(self, dialect, False, stable, False) | marked
        return markers.openai(self, dialect, rewritten, stable)

    def with_user_turn(self, body: Json, text: str) -> Json:
        turn = {"type": "message", "role": "user", "content": parts_in(text, "input_text")}
        return body | {"input": [*_items(body), turn]}

    def with_results(self, body: Json, answer: Answer, results: Sequence[tuple[str, str]]) -> Json:
        outputs = [{"type": "function_call_output", "call_id": call, "output": result} for call, result in results]
        return body | {"input": [*_items(body), *answer.items, *outputs]}

    def takes_tools(self, body: Json, markers: str | None) -> bool:
        """Refuses where the client would fetch the answer, or refer to its items, by their ids."""
        refers = any(item.get("type") == "item_reference" for item in _items(body))
        return body.get("tool_choice") != "required" and not body.get("background") and not refers

    def definition(self, tool: Json) -> Json:
        return {"type": "function", **tool, "strict": False}

    def with_low_effort(self, body: Json) -> Json:
        return body | {"reasoning": as_object(body.get("reasoning")) | {"effort": "low"}}

    def own_request(self, model: str, messages: Sequence[Json], like: Json) -> Json:
        # ChatGPT's backend takes a request only in the form that Codex's headers announce, so the form is copied.
        form = {key: like[key] for key in ("parallel_tool_calls",) if like.get(key) is False}
        if context := nested(like, "reasoning", "context"):
            form["reasoning"] = {"context": context}
        if not like.get("instructions") and any(item.get("role") == "developer" for item in _items(like)[:2]):
            messages = [each | {"role": "developer"} if each["role"] == "system" else each for each in messages]
        return super().own_request(model, messages, like) | form | _delivery(like)

    def prompt_of(self, body: Json) -> Json:
        return super().prompt_of(body) | _delivery(body)


def _delivery(like: Json) -> Json:
    """Turns storing off, and streaming on if the client streams, since some servers only stream."""
    return {"store": False} | ({"stream": True} if like.get("stream") is True else {})


def _items(body: Json) -> list[Json]:
    given = body.get("input")
    return [{"role": "user", "content": given}] if isinstance(given, str) else given or []


def _is_reference(item: Json) -> bool:
    """Tells whether the provider would look the item up. One that is sent with its content needs no looking up."""
    kind = str(type_of(item))
    is_hosted_call = kind.endswith("_call") and not item.get("call_id")
    is_bare_reasoning = kind == "reasoning" and not item.get("encrypted_content")
    is_bare_message = kind == "message" and item.get("content") is None
    return "id" in item and (kind == "item_reference" or is_hosted_call or is_bare_reasoning or is_bare_message)


def _orphaned_ids(items: list[Json], original: Sequence[Json]) -> set[str]:
    """Returns the ids of the items whose reasoning is gone, which the provider would refuse."""
    kept = {id(item) for item in items if item.get("type") == "reasoning"}
    orphans, is_orphaned = set(), False
    for item in original:
        if item.get("type") == "reasoning" or item.get("role") == "user":
            is_orphaned = item.get("type") == "reasoning" and id(item) not in kept
        elif is_orphaned and isinstance(item.get("id"), str) and type_of(item) in TYPES_WITH_OPTIONAL_ID:
            orphans.add(item["id"])
    return orphans
