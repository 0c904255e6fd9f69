"""A scripted Gemini API that enforces its rules: order, function pairs, window and thought signatures."""

import base64
import json
import math
import re

from tests.support.loopback import Raw, Scripted, count, event, respond
from tests.support.model import words

KEY = "gemini-test-0123456789abcdefghij"
STAND_IN = "skip_thought_signature_validator"


def error(code, status, message, headers=None):
    return Raw(code, {"error": {"code": code, "message": message, "status": status}}, headers or {})


def _field(holder, name):
    """The API takes both spellings."""
    return holder.get(name) or holder.get(re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", name))


def _all(content, name):
    return [value for part in content["parts"] if (value := _field(part, name))]


def _text(part):
    function = _field(part, "functionCall") or _field(part, "functionResponse")
    return json.dumps(function, ensure_ascii=False) if function else part.get("text", "")


def _order_fault(contents):
    if not contents or contents[0].get("role") != "user" or not all(content["parts"] for content in contents):
        return "Please ensure that contents start with a user turn, and that no turn is empty."
    awaited, previous = [], None
    for content in contents:
        if [result["name"] for result in _all(content, "functionResponse")] != awaited:
            return "Please ensure that the function response parts match the function call parts of the turn before."
        awaited = [made["name"] for made in _all(content, "functionCall")]
        if awaited and previous == "model":
            return "Please ensure that function call turn comes immediately after a user turn or a function response."
        previous = content.get("role")
    return "Please ensure that a function call turn is followed by its responses." if awaited else None


class ScriptedGemini(Scripted):
    """It signs the first call of each step, and needs the signatures of the current turn back."""

    path = "/v1beta"
    key = KEY

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.signatures = []

    async def serve(self, request, call):
        if not re.fullmatch(r"/v1beta/models/[\w.-]+:(?:generateContent|streamGenerateContent)", request.path):
            return respond(error(404, "NOT_FOUND", "Not found"))
        self.calls.append(call)
        contents = call.body["contents"]
        system = _field(call.body, "systemInstruction") or {"parts": []}
        texts = [_text(part) for content in (system, *contents) for part in content["parts"]]
        tools = count(json.dumps(call.body["tools"])) if call.body.get("tools") else 0
        call.text, call.tokens = "\n".join(texts), math.ceil((tools + sum(3 + count(t) for t in texts)) * self.ratio)
        call.fault = self._key_fault(request) or _order_fault(contents) or self._signature_fault(call)
        if not call.fault and self.window and call.tokens > self.window:
            call.fault = (
                f"The input token count ({call.tokens}) exceeds the maximum number of tokens allowed ({self.window})."
            )
        streamed = "stream" in request.path
        if call.fault:
            body = error(400, "INVALID_ARGUMENT", call.fault).body
            return respond(Raw(400, [body] if streamed else body))
        return await self.perform(request, call, streamed)

    def _key_fault(self, request):
        return None if self.key in (request.headers.get("x-goog-api-key"), request.query.get("key")) else "Bad API key."

    def _signature_fault(self, call):
        contents = call.body["contents"]
        asked = max(at for at, turn in enumerate(contents) if turn.get("role") == "user" and _all(turn, "text"))
        steps = ([part for part in content["parts"] if _field(part, "functionCall")] for content in contents[asked:])
        call.signatures = [_field(parts[0], "thoughtSignature") for parts in steps if parts]
        valid = {*self.signatures, STAND_IN, base64.b64encode(STAND_IN.encode()).decode()}
        return None if valid.issuperset(call.signatures) else "Function call is missing a thought_signature."

    def _parts(self, message):
        thought = [{"text": message["reasoning_content"], "thought": True}] if message.get("reasoning_content") else []
        functions = [made["function"] for made in message.get("tool_calls", ())]
        calls = [{"functionCall": {"name": of["name"], "args": json.loads(of["arguments"])}} for of in functions]
        if calls:
            self.signatures.append(base64.b64encode(f"signature {len(self.signatures)}".encode()).decode())
            calls[0]["thoughtSignature"] = self.signatures[-1]
        return thought, calls

    def _response(self, call, message, parts, finished):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
        written = count(message.get("content") or "") + 1
        usage = {"promptTokenCount": call.tokens, "candidatesTokenCount": written}
        return {
            "candidates": [candidate | ({"finishReason": "STOP"} if finished else {})],
            "usageMetadata": usage | {"totalTokenCount": call.tokens + written},
            "responseId": "scripted",
        }

    def whole(self, call, message):
        thought, calls = self._parts(message)
        text = [{"text": message["content"]}] if message.get("content") else []
        return self._response(call, message, thought + text + calls, True)

    def events(self, call, message):
        thought, calls = self._parts(message)
        steps = [*filter(None, [thought, *([{"text": word}] for word in words(message.get("content"))), calls])]
        for at, parts in enumerate(steps, 1):
            yield event(self._response(call, message, parts, at == len(steps))).replace(b"\n", b"\r\n")
