"""Sends every call to a model. A failed call is not repeated, and `UpstreamError` is raised if no answer comes."""

import asyncio
import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from urllib.parse import quote

from cachetools import TTLCache

from context_mode.errors import NotFoundError, UpstreamError
from context_mode.formats.events import as_count, as_object, as_objects, decode_json, encode_json
from context_mode.formats.format import Format
from context_mode.formats.message import Json
from context_mode.formats.request import Request
from context_mode.upstream.caller import Caller
from context_mode.upstream.refusals import error_of
from context_mode.upstream.relay import Relay, url_of
from context_mode.upstream.reply import JSON_TYPE, Reply
from context_mode.upstream.routes import Route, Routes, captured_by
from context_mode.upstream.spans import tracer_provider
from context_mode.upstream.traits import Catalog, traits_of
from context_mode.upstream.translation import Translation
from context_mode.upstream.windows import WindowFinder

_LISTING_SECONDS = 5
_FORMAT_KNOWN_SECONDS = 600
# A server that has the path answers 404 too, for something that the body names.
_SOMETHING_NAMED = re.compile(r"model(?!s)|deployment|\bitem\b|with id|previous.response|conversation", re.IGNORECASE)
_PATH_SEGMENT = re.compile(r"(?!\.+$)[\w.:@+=,~-]{1,512}")
_FORM_MODEL = re.compile(
    rb'\r\ncontent-disposition: form-data; name="model"\r\n(?:[^\r\n]{1,200}\r\n){0,3}\r\n([^\r\n]{1,512})\r\n--',
    re.IGNORECASE,
)


class Gateway:
    """Sends each call to its route's server. Call `start()` first."""

    def __init__(self, routes: Routes, timeout: float = 600, stall_timeout: float = 120) -> None:
        self.routes = routes
        self.tracing = tracer_provider(os.environ)
        self._timeouts = timeout, stall_timeout
        self._translation = Translation(timeout, stall_timeout)
        self._embedding_batches: TTLCache[str, int] = TTLCache(256, ttl=3600)
        self._speaks: TTLCache[tuple[str, str], bool] = TTLCache(4096, _FORMAT_KNOWN_SECONDS)
        """By model and format, whether a server that was tried has the format."""

    async def start(self) -> None:
        self._catalog = await asyncio.to_thread(Catalog.read)
        self._relay = Relay(*self._timeouts)
        self.traits = lru_cache(1024)(partial(traits_of, catalog=self._catalog))
        self.windows = WindowFinder(self._relay, self._catalog)
        if not all(route.relay for route in self.routes.configured):
            await self._translation.start()

    async def aclose(self) -> None:
        await self.windows.aclose()
        await self._relay.session.close()
        await self._translation.aclose()
        if self.tracing:
            await asyncio.to_thread(self.tracing.shutdown)

    def native(self, route: Route, format: Format) -> Route | None:
        """Returns the route as the relay takes it, unless it is known to lack the format."""
        is_lacking = format.conversion and self._speaks.get((route.identity, format.name)) is False
        return None if is_lacking else route.relayed(format)

    async def send(
        self, route: Route, request: Request, caller: Caller, fetch_urls: bool = False, refused: Collection[str] = ()
    ) -> Reply:
        """Asks a model. With `fetch_urls` LiteLLM may download links. The bridge adds nothing that is `refused`."""
        format, body, raw = request.format, request.body, request.raw
        if not (format.conversion or route.relay):
            return await self._translation.chat(route, body, fetch_urls=fetch_urls)
        reply = None
        if native := self.native(route, format):
            defaults = route.extra_body if format.conversion else route.params_for(body)
            if raw is None or defaults or body.get("model") != route.model:
                raw = encode_json({**defaults, **body, "model": route.model})
            reply = await self._relay.send(native, format, raw, caller, streamed=body.get("stream") is True)
            if format.conversion and reply.status == 200:
                self._speaks[route.identity, format.name] = True
            if not (format.conversion and _lacks_path(reply)) or self._speaks.get((route.identity, format.name)):
                return reply
        await self._translation.start()
        from context_mode.upstream.bridge import Bridge

        bridge = Bridge(route, format, self.traits(route), route.timeout or self._timeouts[0])
        bridged = await bridge.send(body, lambda chat: self.send(route, Request(chat), caller, fetch_urls), refused)
        if reply and (bridged.status == 200 or bridged.overflow):
            self._speaks[route.identity, format.name] = False
        return reply if reply and _lacks_path(bridged) else bridged

    async def count_tokens(self, route: Route, body: Json, caller: Caller) -> Reply | None:
        """Returns the upstream's count of a Messages body, or None if it has no counter."""
        if not (native := self.native(route, caller.format)):
            return None
        url = url_of(native, f"{caller.format.path}/count_tokens", caller.query_for(route, caller.format))
        data = encode_json(body | {"model": route.model})
        reply = await self._relay.forward("POST", url, native, caller, JSON_TYPE, data)
        return None if _lacks_path(reply) else reply

    async def models(self, caller: Caller) -> Reply:
        """Lists the routes' names and what their wildcards stand for, or gives the list of the only server."""
        format, only = caller.format, self.routes.only(caller.format)
        if only and (relayed := only if only.relay else only.relayed(format)):
            return await self._relay.fetch(relayed, url_of(relayed, "models", caller.query), caller, format=format)
        wildcards = [route for route in self.routes.configured if "*" in route.name]
        found = await asyncio.gather(*(self._names_under(route, caller) for route in wildcards))
        names = dict.fromkeys(name for names in (self.routes.names, *found) for name in names)
        entries = list(map(format.replies.model_entry, names))
        return Reply(200, JSON_TYPE, encode_json(format.replies.model_list(entries)))

    async def _names_under(self, route: Route, caller: Caller) -> list[str]:
        if route in self.routes.hosted.values():
            prefix = "" if route.provider == "openai" else f"{route.provider}/"
            return [prefix + model for model in self._catalog.chat_models(route.provider)]
        models = [] if route.relay else self._catalog.chat_models(route.provider)
        if route.relay:
            with suppress(UpstreamError, TimeoutError):
                listing = self._relay.fetch(route, url_of(route, "models"), caller)
                models = [str(model.get("id")) for model in _data(await asyncio.wait_for(listing, _LISTING_SECONDS))]
        return [route.name.replace("*", part, 1) for model in models if (part := captured_by(route.model, model))]

    async def passthrough(
        self, method: str, path: str, query: str, headers: Mapping[str, str], body: bytes, caller: Caller
    ) -> Reply:
        """Passes on a request to another route. It cannot leave /v1, and only its model's name changes."""
        if method == "GET" and path.startswith("models/") and (name := path[7:]) in self.routes.names:
            return Reply(200, JSON_TYPE, encode_json(caller.format.replies.model_entry(name)))
        if len(path) > 2048 or not all(map(_PATH_SEGMENT.fullmatch, path.split("/"))):
            raise NotFoundError(f"{'/v1/' + path[:200]!r} is not a route. Write one such as /v1/embeddings.")
        sent = {name.lower(): value for name, value in headers.items() if name.lower() in ("content-type", "accept")}
        model = model_of(content_type := sent.get("content-type", ""), body)
        route = self.routes.resolve(model, caller.format)[0] if model else self.routes.default_for(caller.format)
        if not route or not (route := route if route.relay else route.relayed(caller.format)):
            lack = f"the route of {model!r} is translated" if model else "none is set for requests without a model"
            problem = f"/v1/{path[:200]} needs an OpenAI-compatible upstream, and {lack}. Call the provider directly."
            raise NotFoundError(problem, code="unsupported_route")
        if model and model != route.model and (field := _form_model(content_type, body)):
            body = body[: field.start(1)] + route.model.encode() + body[field.end(1) :]
        elif model and model != route.model:
            body = encode_json(decode_json(body) | {"model": route.model})
        return await self._relay.forward(method, url_of(route, quote(path, "/:@+=,"), query), route, caller, sent, body)

    async def embed(self, model: str, texts: Sequence[str], caller: Caller) -> list[list[float]]:
        """Returns a vector for each text. No fallback is tried: another model's vectors would not compare."""
        route = self.routes.resolve(model)[0]
        if not caller.allows_own_calls(route):
            raise UpstreamError("The proxy asks for no embeddings on a Claude subscription.")
        most = self._embedding_batches.get(route.identity, len(texts))
        vectors: list[list[float]] = []
        while batch := list(texts[len(vectors) : len(vectors) + most]):
            if route.relay:
                body = {**route.params, "model": route.model, "input": batch}
                reply = await self._relay.fetch(route, url_of(route, "embeddings"), caller, body)
            else:
                reply = await self._translation.embed(route, batch)
            if reply.status == 200:
                vectors += _vectors(reply, len(batch), route)
            elif reply.status in (400, 413, 422) and len(batch) > 1:
                # Providers take from 10 to 2,048 texts a call, and say so only by refusing more.
                most = len(batch) // 2
            else:
                raise UpstreamError(f"{route.host} answered {reply.status} when asked for embeddings from {model!r}.")
        if most < len(texts):
            self._embedding_batches[route.identity] = most
        return vectors


def model_of(content_type: str, body: bytes) -> str | None:
    """Returns the model that a form or a JSON body names."""
    field = _form_model(content_type, body)
    model = field[1].decode(errors="replace") if field else as_object(decode_json(body)).get("model")
    return model if isinstance(model, str) else None


def _form_model(content_type: str, body: bytes) -> re.Match[bytes] | None:
    return _FORM_MODEL.search(body) if content_type.lower().startswith("multipart/") else None


def _lacks_path(reply: Reply) -> bool:
    if reply.status != 404:
        return reply.status in (405, 501)
    error = error_of(reply.body)
    return not _SOMETHING_NAMED.search(f"{error['message'][:2000]} {error.get('code')}")


def _data(reply: Reply) -> list[Json]:
    return as_objects(as_object(decode_json(reply.body)).get("data"))


def _vectors(reply: Reply, expected: int, route: Route) -> list[list[float]]:
    items = sorted(_data(reply), key=lambda item: as_count(item.get("index")) or 0)
    vectors = [vector for item in items if isinstance(vector := item.get("embedding"), list) and vector]
    numeric = all({*map(type, vector)} <= {int, float} for vector in vectors)
    if len(vectors) != expected or len({*map(len, vectors)}) != 1 or not numeric:
        raise UpstreamError(f"{route.host} did not give each text a vector. Is {route.name!r} an embedding model?")
    return vectors
