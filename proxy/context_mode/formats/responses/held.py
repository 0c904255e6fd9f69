"""Finds the ids under which a provider holds parts of a conversation, in replies and in requests."""

from context_mode.formats.events import as_object, as_objects, as_text, events_of
from context_mode.formats.message import Json
from context_mode.formats.responses.items import type_of

_EVENTS_WITH_IDS = (b".created", b".output_item.done", b".completed", b".incomplete")


def ids_given(response: Json) -> list[str]:
    return [given for part in (response, *as_objects(response.get("output"))) if (given := as_text(part.get("id")))]


def ids_streamed(events: bytes) -> list[str]:
    if not any(kind in events for kind in _EVENTS_WITH_IDS):
        return []
    parts = (as_object(event.get("response") or event.get("item")) for event in events_of(events))
    return [given for part in parts for given in ids_given(part)]


def is_reference(item: Json) -> bool:
    """Tells whether the provider would look the item up. One that is sent with its content needs no looking up."""
    kind = str(type_of(item))
    is_hosted_call = kind.endswith("_call") and not item.get("call_id")
    is_bare_reasoning = kind == "reasoning" and not item.get("encrypted_content")
    is_bare_message = kind == "message" and item.get("content") is None
    return "id" in item and (kind == "item_reference" or is_hosted_call or is_bare_reasoning or is_bare_message)
