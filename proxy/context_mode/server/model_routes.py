"""Serves the routes under `/v1`, which applications call."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from starlette.requests import Request
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from context_mode.engine.engine import Completion, Engine
from context_mode.engine.options import Options
from context_mode.engine.record.reply_copy import ReplyCopy
from context_mode.errors import NotFoundError, RequestError, UpstreamError
from context_mode.formats import FORMATS, RESPONSES
from context_mode.formats.events import as_object, as_objects, decode_json, encode_json
from context_mode.formats.replies import Replies
from context_mode.formats.request import Request as ModelRequest
from context_mode.jobs import compute
from context_mode.server.access import Access, Client, TenantResponseIds
from context_mode.server.bodies import parse_json, read_bytes
from context_mode.server.headers import headers_of, options_of, span_attributes
from context_mode.upstream.gateway import model_of
from context_mode.upstream.refusals import overflow_of
from context_mode.upstream.reply import JSON_TYPE, Reply
from context_mode.upstream.spans import TracedCall

BASE_URLS = "An OpenAI client's base_url ends in /v1, and an Anthropic client's does not."
INLINE_BYTES = 2_000_000
STATELESS_PATHS = frozenset(
    {"embeddings", "completions", "moderations", "rerank", "audio/speech", "audio/transcriptions", "audio/translations"}
    | {"images/generations", "images/edits", "images/variations", "responses/compact", "responses/input_tokens"}
)
ONE_RESPONSE = re.compile(r"responses/([^/]+)(?:/cancel|/input_items)?")
# These keep nginx and its like from holding chunks back.
STREAM_HEADERS = {"cache-control": "no-cache", "x-accel-buffering": "no"}


@dataclass(frozen=True)
class _Call:
    """One request whose client is known and whose body has been read. Each public method answers one route."""

    engine: Engine
    access: Access
    request: Request
    client: Client
    data: bytes

    async def complete(self) -> Reply:
        asked, began = await self._asked(), time.time()
        options = options_of(self.request.headers, self._sending(asked.raw))
        completion = await self._completion(asked, options)
        reply = replace(completion.reply, headers={**completion.reply.headers, **headers_of(completion)})
        if not self._notes_ids:
            return reply
        writer = completion.turn.store if completion.turn else self.engine.writer_for_forwarded(asked, options, began)
        return await replace(self._ids, writer=writer).watched(reply)

    async def count_tokens(self) -> Reply:
        """Counts the prompt as it would be sent, since clients compact on the figure."""
        options = options_of(self.request.headers, self.client)
        route, body, own_count = await self.engine.count_tokens(await self._asked(), options)
        reply = await self.engine.resources.gateway.count_tokens(route, body, self.client.caller)
        return reply or Reply(200, JSON_TYPE, encode_json({"input_tokens": own_count}))

    async def compact(self) -> Reply:
        """Passes a compaction on. If the client's history has outgrown the window, it sends what the model saw."""
        options = options_of(self.request.headers, self.client)
        await self._check_passthrough("responses/compact")
        # Its ids are not noted: it repeats items under ids that the client chose, which must not become the tenant's.
        reply = await self._forward("responses/compact", self.data)
        if reply.status != 200 and overflow_of(reply.status, reply.body):
            asked = await self._parsed()
            if built := await self.engine.build(asked, options, dry=True):
                shortened = asked.body | {"input": built[1].body["input"]}
                return await self._forward("responses/compact", encode_json(shortened))
        return reply

    async def list_models(self) -> Reply:
        reply = await self.engine.resources.gateway.models(self.client.caller)
        if not self.client.models or reply.status != 200:
            return reply
        models = as_objects(as_object(decode_json(reply.body)).get("data"))
        allowed = [model for model in models if self.client.may_use(str(model.get("id")))]
        return replace(reply, body=encode_json(self.client.caller.format.replies.model_list(allowed)))

    async def pass_through(self) -> Reply:
        if (path := self.request.path_params["path"]).startswith("v1/messages"):
            raise NotFoundError(f"There is no /v1/v1/messages. {BASE_URLS}", code="unknown_route")
        await self._check_passthrough(path)
        reply = await self._forward(path, self.data)
        return await self._ids.watched(reply) if self._notes_ids and ONE_RESPONSE.fullmatch(path) else reply

    async def _completion(self, asked: ModelRequest, options: Options) -> Completion:
        """Completes a request, inside a span if there is tracing."""
        if not (tracing := self.engine.resources.gateway.tracing):
            return await self.engine.complete(asked, options)
        span = TracedCall(tracing, "request", asked, options.caller)
        with span.ending_on_error():
            completion = await self.engine.complete(asked, replace(options, caller=span.caller))
        if completion.turn and completion.prepared:
            span.set_route(completion.prepared.target.route, completion.turn.session.id)
        span.set("context_mode.", span_attributes(completion))
        reply_copy = ReplyCopy(asked.format, completion.reply)

        async def close() -> None:
            await completion.reply.aclose()
            span.end(reply_copy.status, await reply_copy.answer())

        return replace(completion, reply=reply_copy.reply(close))

    async def _parsed(self) -> ModelRequest:
        def read() -> ModelRequest:
            return ModelRequest.read(parse_json(self.data), self.data, self.client.caller.format)

        return await compute(read) if len(self.data) > INLINE_BYTES else read()

    async def _asked(self) -> ModelRequest:
        """Parses the body, and refuses a model or a cited response that is not the client's to use."""
        asked = await self._parsed()
        self.client.require(asked.model)
        if self.access.client_keys:
            await self._ids.require(asked.format.held_ids(asked.body))
        return asked

    async def _check_passthrough(self, path: str) -> None:
        """Refuses what would open a provider account that the caller does not own: its files, batches and responses."""
        model = model_of(self.request.headers.get("content-type", ""), self.data)
        if not (self.access.client_keys or self._spends_own_key(model)):
            return
        if path in STATELESS_PATHS or (self.request.method == "GET" and path.startswith("models/")):
            self.client.require(model or path.removeprefix("models/"))
            if self.access.client_keys and path.startswith("responses/"):
                await self._ids.require(RESPONSES.held_ids(as_object(parse_json(self.data))))
        elif stored := ONE_RESPONSE.fullmatch(path):
            await self._ids.require([stored[1]])
        else:
            problem = f"On the proxy's own provider key, only these pass through: {', '.join(sorted(STATELESS_PATHS))}."
            raise RequestError(problem, code="route_forbidden", status=403)

    def _spends_own_key(self, model: str | None) -> bool:
        routes, caller = self.engine.resources.routes, self.client.caller
        route = routes.resolve(model, caller.format)[0] if model else routes.default_for(caller.format)
        return bool(route and (route.key or route.headers) and not caller.pays_for(route))

    def _sending(self, body: bytes | None) -> Client:
        """Lets the idempotency key go unchanged with `body`, unless tenants share an account and could collide."""
        if self.access.client_keys or not self.client.caller.idempotency:
            return self.client
        return replace(self.client, caller=replace(self.client.caller, body=body))

    async def _forward(self, path: str, data: bytes) -> Reply:
        request, caller, gateway = self.request, self._sending(self.data).caller, self.engine.resources.gateway
        return await gateway.passthrough(request.method, path, request.url.query, request.headers, data, caller)

    @property
    def _ids(self) -> TenantResponseIds:
        return TenantResponseIds(self.engine.resources.store, self.client.tenant)

    @property
    def _notes_ids(self) -> bool:
        """Says whether the provider holds replies in an account that callers share."""
        return bool(self.access.client_keys or self.access.spends_own_keys) and self.client.caller.format.holds_replies


def model_routes(engine: Engine, access: Access) -> list[Route]:
    def route(path: str, answer: Callable[[_Call], Awaitable[Reply]], *methods: str) -> Route:
        async def endpoint(request: Request) -> ASGIApp:
            if request.headers.get("upgrade", "").lower() == "websocket":
                problem = "This proxy has no WebSockets, which would leave the history with the provider. Use HTTP."
                raise RequestError(problem, code="websocket_unsupported", status=426)
            call = _Call(engine, access, request, access.client(request), await read_bytes(request))
            return partial(_relay, partial(answer, call), call.client.caller.format.replies)

        return Route(f"/v1/{path}", endpoint, methods=methods)

    return [
        *(route(format.path + slash, _Call.complete, "POST") for format in FORMATS.values() for slash in ("", "/")),
        route("messages/count_tokens", _Call.count_tokens, "POST"),
        route("responses/compact", _Call.compact, "POST"),
        route("models", _Call.list_models, "GET"),
        route("{path:path}", _Call.pass_through, "GET", "POST", "PUT", "PATCH", "DELETE"),
    ]


async def _relay(
    fetch: Callable[[], Awaitable[Reply]], replies: Replies, scope: Scope, receive: Receive, send: Send
) -> None:
    """Sends the reply that `fetch` gives. A client that leaves, at any moment, ends the upstream call."""
    reply, leaving = None, asyncio.timeout(None)
    watching = asyncio.create_task(_expire_on_disconnect(receive, leaving))
    try:
        async with leaving:
            await _send(reply := await fetch(), replies, send)
    except TimeoutError:
        if not leaving.expired():
            raise
    finally:
        watching.cancel()
        if reply:
            await reply.aclose()


async def _expire_on_disconnect(receive: Receive, leaving: asyncio.Timeout) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    with suppress(RuntimeError):
        leaving.reschedule(0)


async def _send(reply: Reply, replies: Replies, send: Send) -> None:
    headers = {**reply.headers, **(STREAM_HEADERS if reply.stream else {"content-length": str(len(reply.body))})}
    raw = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": reply.status, "headers": raw})
    last = reply.body
    if reply.stream is not None:
        try:
            async for events in reply.stream:
                await send({"type": "http.response.body", "body": events, "more_body": True})
        except UpstreamError as error:
            if "event-stream" not in headers.get("content-type", ""):
                # A file has no way to carry an error, so the connection is dropped short of its end.
                return
            last = replies.error_event(error)
    await send({"type": "http.response.body", "body": last})
