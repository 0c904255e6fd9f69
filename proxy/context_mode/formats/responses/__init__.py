"""OpenAI's Responses."""

from collections.abc import Sequence
from typing import Any

from context_mode.formats import markers
from context_mode.formats.content import parts_in
from context_mode.formats.entry import ITEMS
from context_mode.formats.events import as_object, as_objects
from context_mode.formats.format import (
    AGENT_SESSION_HEADERS,
    Additions,
    Conversion,
    Dialect,
    Format,
    check_role_and_content,
    cited_id,
    expect,
    mistake,
    to_check,
)
from context_mode.formats.message import Json
from context_mode.formats.responses.items import TYPES_WITH_OPTIONAL_ID, grouped, type_of
from context_mode.formats.responses.replies import ResponsesReplies, is_reference
from context_mode.formats.responses.rounds import ResponsesSplice

LEAST_OUTPUT_TOKENS = 16


class Responses(Format):
    name = "responses"
    vendor = "openai"
    path = "responses"
    other_paths = ("conversations",)
    telltale_header = "originator"
    session_headers = AGENT_SESSION_HEADERS
    holds_replies = True
    history_key = "input"
    output_keys = ("max_output_tokens",)
    prompt_fields = frozenset({"instructions", "input", "prompt", "text"})
    replies = ResponsesReplies()
    splice = ResponsesSplice

    def check(self, body: Json) -> None:
        items = body.get("input")
        expect(isinstance(body.get("instructions"), str | None), "instructions", "a string")
        if isinstance(items, str) or self.is_held_by_provider(body):
            return
        for number, item in to_check(items, "input"):
            if not isinstance(item, dict) or not isinstance(item.get("type"), str | None):
                raise mistake(f"input[{number}]", "an object with a type or a role")
            if "role" in item or item.get("type") == "message":
                check_role_and_content(item, f"input[{number}]")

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
        return bool(self.continued_id(body) or (body.get("prompt") and not body.get("input")))

    def continued_id(self, body: Json) -> str:
        return cited_id(body.get("previous_response_id") or body.get("conversation"))

    def id_after(self, body: Json, answer_id: str) -> str:
        return cited_id(body.get("conversation")) or ("" if body.get("store") is False else answer_id)

    def held_ids(self, body: Json) -> list[str]:
        items = [item["id"] for item in as_objects(body.get("input")) if is_reference(item)]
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

    def with_low_effort(self, body: Json) -> Json:
        return body | {"reasoning": as_object(body.get("reasoning")) | {"effort": "low"}}

    def question(self, model: str, messages: Sequence[Json], like: Json) -> Json:
        # ChatGPT's backend takes a request only in the form that Codex's headers announce, so the form is copied.
        form = {key: like[key] for key in ("parallel_tool_calls",) if like.get(key) is False}
        if context := as_object(like.get("reasoning")).get("context"):
            form["reasoning"] = {"context": context}
        if not like.get("instructions") and any(item.get("role") == "developer" for item in _items(like)[:2]):
            messages = [each | {"role": "developer"} if each["role"] == "system" else each for each in messages]
        return super().question(model, messages, like) | form | _delivery(like)

    def prompt_of(self, body: Json) -> Json:
        prompt = super().prompt_of(body) | _delivery(body)
        style = {key: value for key, value in as_object(prompt.pop("text", None)).items() if key != "format"}
        return prompt | ({"text": style} if style else {})

    def convert(self, body: Json, provider: str) -> Conversion:
        from context_mode.formats.responses.bridge import ResponsesConversion

        return ResponsesConversion(body, provider)

    def takes_breakpoint(self, entry: Json) -> bool:
        """Refuses for `instructions`, which is a plain string."""
        return ITEMS in entry

    def with_output_limit(self, body: Json, tokens: int) -> Json:
        return super().with_output_limit(body, max(tokens, LEAST_OUTPUT_TOKENS))


def _delivery(like: Json) -> Json:
    """Turns storing off, and streaming on if the client streams, since some servers only stream."""
    return {"store": False} | ({"stream": True} if like.get("stream") is True else {})


def _items(body: Json) -> list[Json]:
    given = body.get("input")
    return [{"role": "user", "content": given}] if isinstance(given, str) else given or []


def _without_orphaned_ids(items: list[Json], original: Sequence[Json]) -> list[Json]:
    """Removes the id of an item whose reasoning is gone, since the provider would refuse it."""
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
