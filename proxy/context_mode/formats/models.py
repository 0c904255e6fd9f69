"""Lists of models, as OpenAI's and Anthropic's clients read them."""

from context_mode.formats.message import Json


def model_entry(name: str, format_name: str) -> Json:
    if format_name == "messages":
        return {"id": name, "type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
    return {"id": name, "object": "model", "created": 0, "owned_by": "context-mode"}


def model_list(entries: list[Json], format_name: str) -> Json:
    if format_name == "messages":
        ids = [entry.get("id") for entry in entries] or [None]
        return {"data": entries, "has_more": False, "first_id": ids[0], "last_id": ids[-1]}
    return {"object": "list", "data": entries}
