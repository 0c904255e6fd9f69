"""Scripted models that refuse what the backends of the two subscriptions are reported to refuse."""

from tests.support.anthropic import ScriptedAnthropic, error
from tests.support.loopback import Raw, require, respond
from tests.support.responses import ScriptedResponses

UNSUPPORTED = ("prompt_cache_breakpoint", "prompt_cache_retention", "prompt_cache_options", "max_output_tokens")
LITE = "x-openai-internal-codex-responses-lite"


class HttpOnlyResponses(ScriptedResponses):
    """With no proxy before it, the model itself must send Codex's WebSocket away."""

    async def serve(self, request, call):
        return respond(Raw(426)) if "upgrade" in request.headers else await super().serve(request, call)


class ChatGptBackend(HttpOnlyResponses):
    def _read(self, call):
        body = call.body
        for field in UNSUPPORTED:
            require(f'"{field}":'.encode() not in call.raw, f"Unsupported parameter: {field}")
        require(body.get("stream") is True, "Stream must be set to true")
        require(body.get("store") is False, "Store must be set to false")
        require(all(item.get("role") != "system" for item in body["input"]), "System messages are not allowed")
        if LITE in call.headers:
            require(body.get("parallel_tool_calls") is False, f"{LITE} requires parallel_tool_calls to be false")
            require(body.get("reasoning", {}).get("context") == "all_turns", f"{LITE} requires all_turns")
        return super()._read(call)


class ClaudeSubscription(ScriptedAnthropic):
    """It takes only Claude Code's own requests, which it knows by their metadata."""

    async def serve(self, request, call):
        if request.path == "/v1/messages" and "metadata" not in call.body:
            call.fault = "This credential is only authorized for use with Claude Code."
            self.calls.append(call)
            return respond(error(400, "invalid_request_error", call.fault))
        return await super().serve(request, call)
