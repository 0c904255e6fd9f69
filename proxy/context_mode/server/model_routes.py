"""The routes under `/v1`."""

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from starlette.requests import Request
from starlette.routing import Route

from context_mode.engine.engine import Completion, Engine
from context_mode.engine.options import Options
from context_mode.engine.record.tap import Tap
from context_mode.errors import NotFoundError, RequestError
from context_mode.formats import FORMATS, MESSAGES, RESPONSES
from context_mode.formats.events import as_object, as_objects, decode_json, encode_json
from context_mode.formats.format import Format
from context_mode.formats.request import Request as ModelRequest
from context_mode.jobs.computing import compute
from context_mode.server.access import Access, Client
from context_mode.server.bodies import parse_json, read_bytes
from context_mode.server.headers import headers_of, options_of, span_attributes
from context_mode.server.relay import Fetch, Relayed
from context_mode.server.response_ids import TenantResponseIds
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.upstream.gateway import model_of
from context_mode.upstream.reply import JSON_TYPE, Reply, overflow_of
from context_mode.upstream.spans import TracedCall

BASE_URLS = "An OpenAI client's base_url ends in /v1, and an Anthropic client's does not."
INLINE_BYTES = 2_000_000
STATELESS_PATHS = frozenset(
    {"embeddings", "completions", "moderations", "rerank", "audio/speech", "audio/transcriptions", "audio/translations"}
    | {"images/generations", "images/edits", "images/variations", "responses/compact", "responses/input_tokens"}
)
ONE_RESPONSE = re.compile(r"responses/([^/]+)(?:/cancel|/input_items)?")
Answered = tuple[Reply, Mapping[str, str]]


@dataclass(frozen=True)
class ModelRoutes:
    engine: Engine
    access: Access

    @property
    def routes(self) -> list[Route]:
        managed = [
            Route(f"/v1/{format.path}{slash}", partial(self.complete, format), methods=["POST"])
            for format in FORMATS.values()
            for slash in ("", "/")
        ]
        return [
            *managed,
            Route("/v1/messages/count_tokens", self.count_tokens, methods=["POST"]),
            Route("/v1/responses/compact", self.compact, methods=["POST"]),
            Route("/v1/models", self.models),
            Route("/v1/{path:path}", self.other, methods=["GET", "POST", "PUT", "PATCH", "DELETE"]),
        ]

    async def complete(self, format: Format, request: Request) -> Relayed:
        client = self.access.client(request)
        asked = await self._read(request, format, client)
        client = self._sending(client, asked.raw)
        options = options_of(request.headers, client)
        began, turn = time.time(), None

        async def complete() -> Answered:
            nonlocal turn
            completion = await self._completion(asked, options)
            turn = completion.turn
            return completion.reply, headers_of(completion)

        def writer() -> ScopedStore | None:
            return turn.store if turn else self.engine.writer_for_forwarded(asked, options, began)

        return self._noting_ids(complete, client, writer)

    async def _completion(self, asked: ModelRequest, options: Options) -> Completion:
        if not (tracing := self.engine.resources.gateway.tracing):
            return await self.engine.complete(asked, options)
        span = TracedCall(tracing, "request", asked, options.caller)
        with span.ending_on_error():
            completion = await self.engine.complete(asked, replace(options, caller=span.caller))
        if completion.turn and completion.prepared:
            span.set_route(completion.prepared.target.route, completion.turn.session.id)
        span.set("context_mode.", span_attributes(completion))
        tap = Tap(asked.format, completion.reply)

        async def close() -> None:
            await completion.reply.aclose()
            span.end(tap.status, await tap.answer())

        return replace(completion, reply=tap.reply(close))

    async def count_tokens(self, request: Request) -> Relayed:
        """Counts the prompt as it would be sent, since clients compact on the figure."""
        client = self.access.client(request)
        options = options_of(request.headers, client)
        asked = await self._read(request, MESSAGES, client)

        async def counted() -> Answered:
            route, body, own_count = await self.engine.count_tokens(asked, options)
            reply = await self.engine.resources.gateway.count_tokens(route, body, client.caller)
            return reply or Reply(200, JSON_TYPE, encode_json({"input_tokens": own_count})), {}

        return Relayed(counted, MESSAGES)

    async def compact(self, request: Request) -> Relayed:
        """Passes a compaction on. If the client's history has outgrown the window, it sends what the model saw."""
        client = self.access.client(request)
        options = options_of(request.headers, client)
        data = await read_bytes(request)
        await self._require_passage(request, "responses/compact", data, client)
        send = partial(self._pass, request, "responses/compact", self._sending(client, data))

        async def compacted() -> Answered:
            reply = await send(data)
            if reply.status != 200 and overflow_of(reply.status, reply.body):
                asked = await _parsed(data, RESPONSES)
                if built := await self.engine.build(asked, options, dry=True):
                    reply = await send(encode_json(asked.body | {"input": built[1].body["input"]}))
            return reply, {}

        # Its output repeats items under ids that the client chose, which must not become the tenant's.
        return Relayed(compacted, RESPONSES)

    async def models(self, request: Request) -> Relayed:
        client = self.access.client(request)

        async def listed() -> Answered:
            reply = await self.engine.resources.gateway.models(client.caller)
            if not client.models or reply.status != 200:
                return reply, {}
            models = as_objects(as_object(decode_json(reply.body)).get("data"))
            allowed = [model for model in models if client.may_use(str(model.get("id")))]
            return replace(reply, body=encode_json(client.caller.format.replies.model_list(allowed))), {}

        return Relayed(listed, client.caller.format)

    async def other(self, request: Request) -> Relayed:
        path = request.path_params["path"]
        if request.headers.get("upgrade", "").lower() == "websocket":
            problem = "This proxy has no WebSockets, which would leave the history with the provider. Use HTTP."
            raise RequestError(problem, code="websocket_unsupported", status=426)
        client = self.access.client(request)
        if path.startswith("v1/messages"):
            raise NotFoundError(f"There is no /v1/v1/messages. {BASE_URLS}", code="unknown_route")
        data = await read_bytes(request)
        await self._require_passage(request, path, data, client)

        async def passed() -> Answered:
            return await self._pass(request, path, self._sending(client, data), data), {}

        if ONE_RESPONSE.fullmatch(path):
            return self._noting_ids(passed, client)
        return Relayed(passed, client.caller.format)

    def _sending(self, client: Client, body: bytes | None) -> Client:
        """Lets the idempotency key go unchanged with `body`, unless tenants share an account and could collide."""
        if self.access.client_keys or not client.caller.idempotency:
            return client
        return replace(client, caller=replace(client.caller, body=body))

    async def _read(self, request: Request, format: Format, client: Client) -> ModelRequest:
        asked = await _parsed(await read_bytes(request), format)
        client.require(asked.model)
        if self.access.client_keys and (ids := format.held_ids(asked.body)):
            await self._response_ids(client).require(ids)
        return asked

    async def _require_passage(self, request: Request, path: str, data: bytes, client: Client) -> None:
        """Refuses what would open a provider account that the caller does not own: its files, batches and responses."""
        model = model_of(request.headers.get("content-type", ""), data)
        if not (self.access.client_keys or self._spends_own_key(model, client)):
            return
        if path in STATELESS_PATHS or (request.method == "GET" and path.startswith("models/")):
            client.require(model or path.removeprefix("models/"))
            if self.access.client_keys and path.startswith("responses/"):
                await self._response_ids(client).require(RESPONSES.held_ids(as_object(parse_json(data))))
        elif stored := ONE_RESPONSE.fullmatch(path):
            await self._response_ids(client).require([stored[1]])
        else:
            problem = f"On the proxy's own provider key, only these pass through: {', '.join(sorted(STATELESS_PATHS))}."
            raise RequestError(problem, code="route_forbidden", status=403)

    def _spends_own_key(self, model: str | None, client: Client) -> bool:
        routes, caller = self.engine.resources.routes, client.caller
        route = routes.resolve(model, caller.format)[0] if model else routes.default_for(caller.format)
        return bool(route and (route.key or route.headers) and not caller.pays_for(route))

    async def _pass(self, request: Request, path: str, client: Client, data: bytes) -> Reply:
        gateway = self.engine.resources.gateway
        return await gateway.passthrough(request.method, path, request.url.query, request.headers, data, client.caller)

    def _response_ids(self, client: Client) -> TenantResponseIds:
        return TenantResponseIds(self.engine.resources.store, client.tenant)

    def _noting_ids(
        self, fetch: Fetch, client: Client, writer: Callable[[], ScopedStore | None] = lambda: None
    ) -> Relayed:
        """Relays a reply, and notes its ids so that the tenant may cite them."""

        async def watched(reply: Reply) -> Reply:
            return await replace(self._response_ids(client), writer=writer()).watched(reply)

        format = client.caller.format
        shares_account = self.access.client_keys or self.access.spends_own_keys
        return Relayed(fetch, format, watched if shares_account and format.holds_replies else None)


async def _parsed(data: bytes, format: Format) -> ModelRequest:
    def read() -> ModelRequest:
        return ModelRequest.read(parse_json(data), data, format)

    return await compute(read) if len(data) > INLINE_BYTES else read()
