"""OpenTelemetry spans, as a collector receives them."""

import subprocess
import sys

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from context_mode.errors import ConfigError
from context_mode.upstream.spans import tracer_provider
from tests.support.conversations import small_talk, user
from tests.support.loopback import Loopback, Raw, refusal
from tests.support.model import ScriptedModel
from tests.support.proxy import Proxy

TRACE, PARENT = "ab" * 16, "cd" * 8


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}


def test_each_request_and_summary_is_a_span_in_the_callers_trace_without_its_text(tmp_path):
    received = []
    with Loopback() as collector, ScriptedModel() as model:
        collector.pages["/v1/traces"] = lambda call: received.append(call.raw) or Raw(200)
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.origin}
        with Proxy(tmp_path, "--upstream", model.url, "--window", 4096, env=env) as proxy:
            body = {"model": "scripted", "messages": [*small_talk(80), user("Tell me of quinces.")], "stream": True}
            headers = {"traceparent": f"00-{TRACE}-{PARENT}-01", "x-context-mode": "compressed"}
            body["stream_options"] = {"include_usage": True}
            proxy.http.post("/v1/chat/completions", json=body, headers=headers | {"x-context-session": "s"})
            *summary_calls, answered = model.calls
            model.script = lambda call: refusal(429, "Too many quinces.")
            proxy.http.post("/v1/chat/completions", json={"model": "busy", "messages": [user("Quinces?")]})
            proxy.process.terminate()
            proxy.process.wait()
    batches = [batch for data in received for batch in ExportTraceServiceRequest.FromString(data).resource_spans]
    *summaries, request, refused = [span for batch in batches for scope in batch.scope_spans for span in scope.spans]
    assert (request.name, request.trace_id.hex(), request.parent_span_id.hex()) == ("chat scripted", TRACE, PARENT)
    assert request.span_id.hex() in answered.headers["traceparent"]
    expected = {"gen_ai.usage.input_tokens": answered.tokens, "gen_ai.conversation.id": "s"}
    assert attributes(request).items() >= (expected | {"context_mode.mode": "compressed"}).items()
    assert [span.parent_span_id for span in summaries] == [request.span_id] * len(summary_calls) != []
    assert attributes(refused)["error.type"] == "429"
    assert b"uinces" not in b"".join(received)


def test_without_the_variables_nothing_is_imported():
    code = "import sys, context_mode.upstream.spans as s; assert not s.tracer_provider({});"
    code += "assert 'opentelemetry' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_exporter_that_is_not_installed_is_named():
    with pytest.raises(ConfigError, match="'jaegar'"):
        tracer_provider({"OTEL_TRACES_EXPORTER": "jaegar"})
