"""Checks a request to another route under /v1. It cannot leave /v1, and only its model's name changes."""

import re
from urllib.parse import quote

from context_mode.errors import NotFoundError
from context_mode.formats.events import as_object, decode_json, encode_json

_SEGMENT = re.compile(r"(?!\.+$)[\w.:@+=,~-]{1,512}")
_FORM_MODEL = re.compile(
    rb'\r\ncontent-disposition: form-data; name="model"\r\n(?:[^\r\n]{1,200}\r\n){0,3}\r\n([^\r\n]{1,512})\r\n--',
    re.IGNORECASE,
)


def checked_path(path: str) -> str:
    if len(path) > 2048 or not all(map(_SEGMENT.fullmatch, path.split("/"))):
        raise NotFoundError(f"{'/v1/' + path[:200]!r} is not a route. Write one such as /v1/embeddings.")
    return quote(path, safe="/:@+=,")


def model_of(content_type: str, body: bytes) -> str | None:
    """Returns the model named in a JSON body or a form."""
    if _is_form(content_type):
        return match[1].decode(errors="replace") if (match := _FORM_MODEL.search(body)) else None
    model = as_object(decode_json(body)).get("model")
    return model if isinstance(model, str) else None


def with_model(content_type: str, body: bytes, model: str) -> bytes:
    if _is_form(content_type) and (match := _FORM_MODEL.search(body)):
        return body[: match.start(1)] + model.encode() + body[match.end(1) :]
    return encode_json(as_object(decode_json(body)) | {"model": model})


def _is_form(content_type: str) -> bool:
    return content_type.lower().startswith("multipart/")
