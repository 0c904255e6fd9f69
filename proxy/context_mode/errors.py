"""Defines every failure that the proxy reports, divided by who is at fault."""

from typing import Any


class ContextModeError(Exception):
    """A failure whose message names its cause and is fit to show."""

    kind = "server_error"
    status = 500
    code = "internal_error"

    def __init__(
        self, message: str, *, code: str | None = None, status: int | None = None, param: str | None = None
    ) -> None:
        super().__init__(message)
        self.code = code or self.code
        self.status = status or self.status
        self.param = param

    def as_openai(self) -> dict[str, Any]:
        return {"error": {"message": str(self), "type": self.kind, "param": self.param, "code": self.code}}


class RequestError(ContextModeError):
    """The caller made a mistake."""

    kind = "invalid_request_error"
    status = 400
    code = "invalid_request"


class NotFoundError(RequestError):
    status = 404
    code = "not_found"


class ContextLengthError(RequestError):
    """Something that may not be cut is larger than the window."""

    code = "context_length_exceeded"


class ConfigError(ContextModeError):
    """The operator made a mistake in a flag or a file."""

    code = "invalid_configuration"


class UpstreamError(ContextModeError):
    """The model's server gave no answer that could be passed on."""

    kind = "upstream_error"
    status = 502
    code = "upstream_failed"


class StoreError(ContextModeError):
    """Redis, SQLite or Chroma failed. A chat request falls back; an operator's command reports it."""

    status = 503
    code = "store_unavailable"


class DamagedRecordError(StoreError):
    code = "record_damaged"


class EmbedderError(ContextModeError):
    status = 503
    code = "embedder_unavailable"
