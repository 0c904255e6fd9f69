"""Writes OpenTelemetry spans in the GenAI conventions. They hold names and numbers, and never a conversation's text."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import entry_points
from typing import Any

from context_mode.errors import ConfigError
from context_mode.formats.answer import Answer
from context_mode.formats.request import Request
from context_mode.upstream.caller import Caller
from context_mode.upstream.routes import Route


def tracer_provider(environ: Mapping[str, str]) -> Any:
    """Returns the provider that the `OTEL_*` variables describe. If they name no exporter, nothing is imported."""

    def setting(name: str) -> str | None:
        return environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or environ.get(f"OTEL_EXPORTER_OTLP_{name}")

    given = environ.get("OTEL_TRACES_EXPORTER") or ("otlp" if setting("ENDPOINT") else "none")
    names = given.lower().replace(",", " ").split()
    if "none" in names or environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    is_named = environ.get("OTEL_SERVICE_NAME") or "service.name" in environ.get("OTEL_RESOURCE_ATTRIBUTES", "")
    provider = TracerProvider(resource=Resource.create({} if is_named else {"service.name": "context-mode"}))
    exporters = {entry.name: entry for entry in entry_points(group="opentelemetry_traces_exporter")}
    exporters["otlp"] = exporters["otlp_proto_grpc" if setting("PROTOCOL") == "grpc" else "otlp_proto_http"]
    for name in names:
        if name not in exporters:
            raise ConfigError(f"OTEL_TRACES_EXPORTER names {name!r}, which is not installed; use otlp or console")
        provider.add_span_processor(BatchSpanProcessor(exporters[name].load()()))
    return provider


class TracedCall:
    """Traces one request, or one of the proxy's own calls. Without a provider it does nothing."""

    def __init__(self, provider: Any, purpose: str, request: Request, caller: Caller) -> None:
        self.caller = caller
        """The caller, with this span as the parent of whatever is sent in its name."""
        self._span = None
        if provider is None:
            return
        from opentelemetry import propagate, trace

        labels = dict(caller.labels)
        tracer, parent = provider.get_tracer("context-mode"), propagate.extract(labels)
        self._span = tracer.start_span(f"chat {request.model}", parent, trace.SpanKind.CLIENT)
        propagate.inject(labels, trace.set_span_in_context(self._span))
        self.caller = replace(caller, labels=tuple(labels.items()))
        self.set("gen_ai.", {"operation.name": "chat", "provider.name": request.format.vendor})
        self.set("gen_ai.request.", {"model": request.model, "max_tokens": request.output_limit})
        self.set("context_mode.", {"purpose": purpose, "format": request.format.name})

    def set(self, prefix: str, attributes: Mapping[str, Any]) -> None:
        if self._span:
            self._span.set_attributes({prefix + name: value for name, value in attributes.items() if value is not None})

    def set_route(self, route: Route, session: str) -> None:
        self.set("gen_ai.", {"provider.name": route.provider or None, "conversation.id": session})

    @contextmanager
    def ending_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.end(getattr(error, "status", 500 if isinstance(error, Exception) else 499), Answer())
            raise

    def end(self, status: int, answer: Answer) -> None:
        if not self._span:
            return
        from opentelemetry.trace import StatusCode

        self.set("gen_ai.response.", {"finish_reasons": answer.finish_reason and [answer.finish_reason]})
        if usage := answer.usage:
            self.set("gen_ai.usage.", {"input_tokens": usage.prompt_tokens, "output_tokens": usage.completion_tokens})
            self.set("gen_ai.usage.cache_read.", {"input_tokens": usage.cached_tokens})
            self.set("gen_ai.usage.cache_creation.", {"input_tokens": usage.cache_write_tokens})
        if status >= 400:
            self.set("error.", {"type": str(status)})
            self._span.set_status(StatusCode.ERROR)
        self._span.end()
