"""A scripted OpenAI-compatible model that refuses what real servers and chat templates refuse.

with ScriptedModel(window=4096) as model:
    model.script = lambda call: "Hello."  # or calling("run"), refusal(429, "..."), Reset(after=2), Delay(1)...
    ...                                   # point a client at model.url
    assert not model.faults
"""

import json
import math
import re
import zlib
from itertools import accumulate

from tests.support.loopback import (
    Call,
    Delay,
    HalfStream,
    Raw,
    Reset,
    Scripted,
    Stall,
    StreamError,
    calling,
    count,
    event,
    refusal,
    respond,
)

__all__ = [
    "Call",
    "Delay",
    "HalfStream",
    "Raw",
    "Reset",
    "ScriptedModel",
    "Stall",
    "StreamError",
    "calling",
    "refusal",
    "structure_fault",
]

SYSTEM_ROLES = ("system", "developer")
FRAMING_TOKENS = 3
IMAGE_TOKENS = 85


def structure_fault(messages):
    """Why a strict server would refuse these messages, or None."""
    previous, awaited = None, []
    for at, message in enumerate(messages):
        role = message.get("role")
        if role in ("tool", "function"):
            answered = message.get("tool_call_id" if role == "tool" else "name")
            if answered not in awaited:
                return f"messages[{at}] is a result that answers no call"
            awaited.remove(answered)
        elif awaited:
            return f"messages[{at}] comes before the result of {awaited[0]}"
        elif fault := _order_fault(role, previous):
            return f"messages[{at}] {fault}"
        elif not all(_is_json(function.get("arguments")) for function in _functions(message)):
            return f"messages[{at}] has arguments that are not JSON"
        else:
            awaited = [call.get("id") for call in message.get("tool_calls") or ()]
            awaited += [message["function_call"]["name"]] if message.get("function_call") else []
        previous = role
    if awaited:
        return f"the call {awaited[0]} has no result"
    return "there is no user message" if previous in (None, *SYSTEM_ROLES) else None


def _order_fault(role, previous):
    if role in SYSTEM_ROLES:
        return previous and "is a system message that is not first"
    if role not in ("user", "assistant"):
        return f"has the unknown role {role}"
    if role == "assistant" and previous in (None, *SYSTEM_ROLES):
        return "is an assistant message before any user message"
    return role == previous and f"is a second {role} message in a row"


def _functions(message):
    functions = [call.get("function") for call in message.get("tool_calls") or ()]
    return [function for function in (*functions, message.get("function_call")) if function]


def _is_json(text):
    try:
        json.loads(text)
    except (TypeError, ValueError):
        return False
    return True


def _parts(message):
    content = message.get("content")
    return content if isinstance(content, list) else [{"type": "text", "text": content or ""}]


def _text(message):
    texts = [message.get("reasoning_content"), *(part.get("text") for part in _parts(message))]
    calls = [f"{function.get('name')} {function.get('arguments')}" for function in _functions(message)]
    return "\n".join(filter(None, texts + calls))


def words(text):
    return re.findall(r"\s*\S+|\s+", text or "")


class ScriptedModel(Scripted):
    """`window=None` takes any size. `advertise` lists the window as vLLM does; `strict=False` takes any order."""

    path = "/v1"

    def __init__(self, window=4096, *, advertise=False, strict=True, **options):
        super().__init__(window, **options)
        self.advertise, self.strict = advertise, strict
        self.names = ["scripted"]
        self.embedded = []
        self._prefixes = set()
        self.pages |= {"/v1/models": self._models, "/v1/embeddings": self._embeddings}

    async def serve(self, request, call):
        if request.path != "/v1/chat/completions":
            return await super().serve(request, call)
        self._measure(call)
        self.calls.append(call)
        if self.strict and (fault := structure_fault(call.messages)):
            call.fault = fault
            return respond(refusal(400, fault, param="messages"))
        output = call.body.get("max_completion_tokens") or call.body.get("max_tokens") or 0
        if self.window and call.tokens + output > self.window:
            call.fault = (
                f"This model's maximum context length is {self.window} tokens. However, you requested "
                f"{call.tokens + output} tokens ({call.tokens} in the messages, {output} in the completion)."
            )
            return respond(refusal(400, call.fault, param="messages", code="context_length_exceeded"))
        return await self.perform(request, call, call.body.get("stream"))

    def _measure(self, call):
        """The cache serves whole leading messages that an earlier request also began with."""
        tools = json.dumps(call.body["tools"]) if call.body.get("tools") else ""
        texts = [_text(message) for message in call.messages]
        media = (sum(part.get("type") != "text" for part in _parts(message)) for message in call.messages)
        sizes = (FRAMING_TOKENS + count(text) + IMAGE_TOKENS * n for text, n in zip(texts, media, strict=True))
        totals = [math.ceil(total * self.ratio) for total in accumulate(sizes, initial=count(tools))]
        said = ((message.get("role"), text) for message, text in zip(call.messages, texts, strict=True))
        prefixes = list(accumulate(said, lambda before, now: hash((before, now)), initial=hash(tools)))
        call.text, call.tokens = "\n".join(texts), totals[-1]
        call.cached_tokens = max((n for n, at in zip(totals, prefixes, strict=True) if at in self._prefixes), default=0)
        self._prefixes.update(prefixes)

    def _usage(self, call, message):
        written = count(_text(message))
        return {
            "prompt_tokens": call.tokens,
            "completion_tokens": written,
            "total_tokens": call.tokens + written,
            "prompt_tokens_details": {"cached_tokens": call.cached_tokens},
        }

    def _envelope(self, call, kind):
        return {"id": "chatcmpl-scripted", "object": kind, "created": 1, "model": call.body.get("model")}

    def whole(self, call, message):
        message = {"content": None, "refusal": None, **message}
        choice = {"message": message, "logprobs": None, "finish_reason": _finish_reason(message)}
        choices = [{"index": index, **choice} for index in range(call.body.get("n") or 1)]
        return self._envelope(call, "chat.completion") | {"choices": choices, "usage": self._usage(call, message)}

    def events(self, call, message):
        envelope = self._envelope(call, "chat.completion.chunk")
        for delta, reason in [*((delta, None) for delta in _deltas(message)), ({}, _finish_reason(message))]:
            for index in range(call.body.get("n") or 1):
                yield event(envelope | {"choices": [{"index": index, "delta": delta, "finish_reason": reason}]})
        if (call.body.get("stream_options") or {}).get("include_usage"):
            yield event(envelope | {"choices": [], "usage": self._usage(call, message)})
        yield b"data: [DONE]\n\n"

    def _models(self, call):
        entry = {"object": "model", "created": 1, "owned_by": "tests"}
        entry |= {"max_model_len": self.window} if self.advertise else {}
        return {"object": "list", "data": [{"id": name, **entry} for name in self.names]}

    def _embeddings(self, call):
        """Texts that share words get like vectors."""
        self.embedded.append(call)
        texts = [call.body["input"]] if isinstance(call.body["input"], str) else call.body["input"]
        data = [{"object": "embedding", "index": at, "embedding": [0.0] * 64} for at in range(len(texts))]
        for item, text in zip(data, texts, strict=True):
            for word in re.findall(r"\w+", text.lower()):
                item["embedding"][zlib.crc32(word.encode()) % 64] += 1
        tokens = sum(map(count, texts))
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return {"object": "list", "model": call.body["model"], "data": data, "usage": usage}


def _finish_reason(message):
    return "tool_calls" if message.get("tool_calls") else "stop"


def _deltas(message):
    yield {"role": "assistant", "content": ""}
    for key in ("reasoning_content", "content"):
        yield from ({key: word} for word in words(message.get(key)))
    for index, call in enumerate(message.get("tool_calls") or ()):
        yield {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}
        for piece in words(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
