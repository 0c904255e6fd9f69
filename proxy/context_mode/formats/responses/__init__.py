"""OpenAI's Responses."""

from collections.abc import Sequence
from typing import Any, ClassVar

from context_mode.formats.content import is_content
from context_mode.formats.entry import ITEMS
from context_mode.formats.events import as_object
from context_mode.formats.format import Format, all_but_plain, check_history, check_role, expect, mistake
from context_mode.formats.message import Json
from context_mode.formats.responses.items import TYPES_WITH_OPTIONAL_ID, grouped, type_of
from context_mode.formats.responses.replies import ResponsesReplies
from context_mode.formats.responses.rounds import ResponsesSplice

LEAST_OUTPUT_TOKENS = 16


class Responses(Format):
    name = "responses"
    path = "responses"
    history_key = "input"
    output_keys = ("max_output_tokens",)
    replies = ResponsesReplies()
    splice = ResponsesSplice
    low_effort: ClassVar[Json] = {"reasoning": {"effort": "low"}}
    question_fields: ClassVar[Json] = {"store": False}

    def check(self, body: Json) -> None:
        items = body.get("input")
        expect(isinstance(body.get("instructions"), str | None), "instructions", "a string")
        if isinstance(items, str) or self.is_held_by_provider(body):
            return
        check_history(items, "input")
        for number, item in all_but_plain(items or ()):
            if not isinstance(item, dict) or not isinstance(item.get("type"), str | None):
                raise mistake(f"input[{number}]", "an object with a type or a role")
            if "role" in item or item.get("type") == "message":
                check_role(item, f"input[{number}]")
                if not is_content(item.get("content")):
                    raise mistake(f"input[{number}].content", "a string or a list of content parts")

    def entries(self, body: Json) -> list[Json]:
        instructions = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
        return [*instructions, *grouped(_items(body))]

    def with_entries(self, body: Json, entries: Sequence[Json]) -> Json:
        first, *rest = entries
        if first["role"] == "system" and ITEMS not in first:
            body, entries = body | {"instructions": first["content"]}, rest
        items = [item for entry in entries for item in entry.get(ITEMS) or [entry]]
        return body | {"input": _without_orphaned_ids(items, _items(body))}

    def schemas(self, body: Json) -> list[Any]:
        return [body.get("tools"), as_object(as_object(body.get("text")).get("format")).get("schema")]

    def has_tools(self, body: Json) -> bool:
        return bool(body.get("tools")) or any(item.get("tools") for item in _items(body)[:4])

    def is_held_by_provider(self, body: Json) -> bool:
        is_all_in_stored_prompt = body.get("prompt") and not body.get("input")
        return bool(body.get("previous_response_id") or body.get("conversation") or is_all_in_stored_prompt)

    def takes_breakpoint(self, entry: Json) -> bool:
        """`instructions` is a plain string."""
        return ITEMS in entry

    def with_output_limit(self, body: Json, tokens: int) -> Json:
        return super().with_output_limit(body, max(tokens, LEAST_OUTPUT_TOKENS))


def _items(body: Json) -> list[Json]:
    given = body.get("input")
    return [{"role": "user", "content": given}] if isinstance(given, str) else given or []


def _without_orphaned_ids(items: list[Json], original: Sequence[Json]) -> list[Json]:
    """The provider refuses an item whose id it knows, if the reasoning that led to it is not there."""
    kept = {id(item) for item in items if item.get("type") == "reasoning"}
    orphans = set()
    orphaned = False
    for item in original:
        if item.get("type") == "reasoning" or item.get("role") == "user":
            orphaned = item.get("type") == "reasoning" and id(item) not in kept
        elif orphaned and isinstance(item.get("id"), str) and type_of(item) in TYPES_WITH_OPTIONAL_ID:
            orphans.add(item["id"])
    if not orphans:
        return items
    return [
        {key: value for key, value in item.items() if key != "id"} if str(item.get("id")) in orphans else item
        for item in items
    ]
