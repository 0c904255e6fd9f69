"""What the scripted servers share: aiohttp in its own thread, a log of calls, and the faults for a script."""

import asyncio
import hashlib
import itertools
import json
import threading
import time
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from aiohttp import web

from context_mode.upstream.tokenizers import tokenizer_for


@dataclass
class Call:
    body: dict
    headers: Any
    """In any letter case."""
    raw: bytes = field(repr=False)
    text: str = field(default="", repr=False)
    tokens: int = 0
    cached_tokens: int = 0
    written_tokens: int = 0
    dropped_reasoning: int = 0
    """How many blocks or items of reasoning the server left out, since their past had changed."""
    number: int = field(default_factory=itertools.count(1).__next__)
    fault: str | None = None
    """Why the server refused it."""
    abandoned: bool = False
    """The client closed the connection before the answer was complete."""

    @property
    def messages(self):
        return self.body["messages"]


@dataclass
class Raw:
    """A response sent as it is. A body that is not bytes or text is sent as JSON."""

    status: int = 200
    body: Any = b""
    headers: dict = field(default_factory=dict)


@dataclass
class Reset:
    """Drops the connection: before any response, or `after` so many events of a stream."""

    after: int | None = None


@dataclass
class Stall:
    """Goes silent until the client leaves: before any response, or `after` so many events of a stream."""

    after: int | None = None


@dataclass
class HalfStream:
    """Ends the response properly `after` so many events, with the answer unfinished."""

    after: int = 2


@dataclass
class StreamError:
    """Sends `error` as an event of a 200 stream, `after` so many others."""

    error: dict
    after: int = 0


@dataclass
class Delay:
    """Waits `seconds` before doing `then`, and `between` the events of a stream."""

    seconds: float = 0
    then: Any = "Noted."
    between: float = 0


class Refused(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Refused(message)


def digest(*parts):
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:24]


def refusal(status, message, headers=None, **fields):
    error = {"message": message, "type": "invalid_request_error", "param": None, "code": None, **fields}
    return Raw(status, {"error": error}, headers or {})


def calling(name, arguments=None, *, id="call_1", content=None):
    """An assistant message that calls one tool."""
    function = {"name": name, "arguments": json.dumps(arguments or {})}
    return {
        "role": "assistant",
        "content": content,
        "tool_calls": [{"id": id, "type": "function", "function": function}],
    }


def event(data, name=None):
    return (f"event: {name}\n" if name else "").encode() + b"data: " + json.dumps(data).encode() + b"\n\n"


@lru_cache(maxsize=50_000)
def count(text):
    return tokenizer_for("gpt-4o").count(text)


def eventually(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


class Loopback:
    """`pages` maps a path to the JSON or `Raw` served there, or to a function of the `Call` that gives it."""

    path = ""

    def __init__(self):
        self.pages = {}
        self.requests = []
        """The method and path of every request."""

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.origin = f"http://127.0.0.1:{asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()}"
        self.url = self.origin + self.path
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        app = web.Application(client_max_size=2**30)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        return self._runner.addresses[0][1]

    async def _handle(self, request):
        self.requests.append((request.method, request.path_qs))
        raw = await request.read()
        call = Call(json.loads(raw) if raw and "json" in request.content_type else {}, request.headers, raw)
        try:
            if request.path not in self.pages:
                return await self.serve(request, call)
            page = self.pages[request.path]
            page = page(call) if callable(page) else page
            if isinstance(page, Stall):
                await asyncio.Event().wait()
            return respond(page if isinstance(page, Raw) else Raw(200, page))
        except (asyncio.CancelledError, ConnectionError):
            call.abandoned = True
            raise

    async def serve(self, request, call):
        return respond(refusal(404, f"No route {request.path}"))


class Scripted(Loopback):
    """A model's API. `script(call)` gives text, an assistant message in OpenAI's form, or a fault; it may be async."""

    def __init__(self, window=4096, *, script=None, ratio=1.0):
        super().__init__()
        self.window, self.ratio = window, ratio
        self.script = script or (lambda call: "Noted.")
        self.calls = []

    @property
    def faults(self):
        return [call.fault for call in self.calls if call.fault]

    def whole(self, call, message):
        raise NotImplementedError

    def events(self, call, message):
        raise NotImplementedError

    async def fail_late(self, request, opening, failure, seconds):
        """A 200 stream whose `failure` comes some time after its `opening` events."""
        response = await _stream(request, opening, None, 0)
        await asyncio.sleep(seconds)
        await response.write(b"".join(failure))
        return response

    async def perform(self, request, call, streamed):
        action, between = self.script(call), 0
        action = await action if asyncio.iscoroutine(action) else action
        if isinstance(action, Delay):
            await asyncio.sleep(action.seconds)
            action, between = action.then, action.between
        if isinstance(action, Raw):
            return respond(action)
        fault = None if isinstance(action, str | dict) else action
        message = "This answer has a good many words, and is never finished." if fault else action
        message = {"role": "assistant", **({"content": message} if isinstance(message, str) else message)}
        if streamed and (not fault or fault.after is not None):
            return await _stream(request, self.events(call, message), fault, between)
        if not fault:
            return respond(Raw(200, self.whole(call, message)))
        if isinstance(fault, StreamError):
            return respond(Raw(200, fault.error))
        await _break(request, fault if isinstance(fault, Stall) else Reset())
        return web.Response()


def respond(raw):
    textual = isinstance(raw.body, bytes | str)
    headers = {"content-type": "text/plain" if textual else "application/json"}
    headers |= {name.lower(): value for name, value in raw.headers.items()}
    return web.Response(status=raw.status, body=raw.body if textual else json.dumps(raw.body), headers=headers)


async def _stream(request, events, fault, between):
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    for data in list(events)[: fault.after if fault else None]:
        await response.write(data)
        if between:
            await asyncio.sleep(between)
    if isinstance(fault, StreamError):
        await response.write(event(fault.error, "error" if fault.error.get("type") == "error" else None))
    await _break(request, fault)
    return response


async def _break(request, fault):
    if isinstance(fault, Stall):
        await asyncio.Event().wait()
    if isinstance(fault, Reset):
        # Lets the client read what was sent so far.
        await asyncio.sleep(0.05)
        request.transport.abort()
