"""The ids under which a provider holds parts of a conversation: those that a reply gives out, and a request cites."""

from context_mode.formats.events import as_object, as_objects, as_text, events_of
from context_mode.formats.message import Json

_HISTORIES = ("previous_response_id", "conversation", "thread")
_EVENTS_WITH_IDS = (b".created", b".output_item.done", b".completed", b".incomplete")


def ids_cited(body: Json) -> list[str]:
    """What the provider would look up. An item that is sent with its content needs no looking up."""
    histories = [body.get(key) for key in _HISTORIES]
    items = [item["id"] for item in as_objects(body.get("input")) if _is_reference(item)]
    return [str(as_object(cited).get("id", cited)) for cited in (*histories, *items) if cited]


def needs_provider(body: Json) -> bool:
    """Only a server that holds responses can answer it."""
    refers = any(_kind(item) == "item_reference" for item in as_objects(body.get("input")))
    return refers or any(map(body.get, (*_HISTORIES, "prompt", "background")))


def ids_given(response: Json) -> list[str]:
    return [given for part in (response, *as_objects(response.get("output"))) if (given := as_text(part.get("id")))]


def ids_streamed(events: bytes) -> list[str]:
    if not any(kind in events for kind in _EVENTS_WITH_IDS):
        return []
    parts = (as_object(event.get("response") or event.get("item")) for event in events_of(events))
    return [given for part in parts for given in ids_given(part)]


def _kind(item: Json) -> str:
    return as_text(item.get("type")) or ("message" if item.get("role") else "item_reference")


def _is_reference(item: Json) -> bool:
    kind = _kind(item)
    is_hosted_call = kind.endswith("_call") and not item.get("call_id")
    is_bare_reasoning = kind == "reasoning" and not item.get("encrypted_content")
    is_bare_message = kind == "message" and item.get("content") is None
    return "id" in item and (kind == "item_reference" or is_hosted_call or is_bare_reasoning or is_bare_message)
