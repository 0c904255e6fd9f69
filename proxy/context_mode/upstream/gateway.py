"""Sends every call to a model. A failed call is not repeated, and `UpstreamError` is raised if no answer comes."""

import asyncio
import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from urllib.parse import quote

from cachetools import LRUCache, TTLCache

from context_mode.errors import NotFoundError, UpstreamError
from context_mode.formats import CHAT
from context_mode.formats.events import as_count, as_object, as_objects, decode_json, encode_json
from context_mode.formats.format import Format
from context_mode.formats.message import Json
from context_mode.upstream.caller import Caller
from context_mode.upstream.discovery import Window
from context_mode.upstream.native import NativeFormats, as_relay, lacks_path
from context_mode.upstream.relay import Relay, url_of
from context_mode.upstream.reply import JSON_TYPE, Reply
from context_mode.upstream.routes import Route, Routes
from context_mode.upstream.spans import tracer_provider
from context_mode.upstream.traits import Catalog, Traits, traits_of
from context_mode.upstream.translation import Translation
from context_mode.upstream.windows import WindowFinder

__all__ = ["Caller", "Gateway", "Window"]

_LISTING_SECONDS = 5
# Providers take from 10 to 2,048 texts a call, and say so only by refusing more.
_REFUSED_BATCH = (400, 413, 422)


class Gateway:
    """Sends each call to its route's server. Call `start()` first."""

    _relay: Relay
    _catalog: Catalog
    _windows: WindowFinder

    def __init__(self, routes: Routes, timeout: float = 600, stall_timeout: float = 120) -> None:
        self.routes = routes
        self.tracing = tracer_provider(os.environ)
        self._embedding_batches: TTLCache[str, int] = TTLCache(256, ttl=3600)
        self._traits: LRUCache[Route, Traits] = LRUCache(1024)
        self._timeouts = timeout, stall_timeout
        self._native = NativeFormats()
        self._translation = Translation(timeout, stall_timeout)

    async def start(self) -> None:
        self._catalog = await asyncio.to_thread(Catalog.read)
        self._relay = Relay(*self._timeouts)
        self._windows = WindowFinder(self._relay, self._catalog)
        if not all(route.relay for route in self.routes.configured):
            await self._translation.start()

    async def aclose(self) -> None:
        await self._windows.aclose()
        await self._relay.aclose()
        await self._translation.aclose()
        if self.tracing:
            await asyncio.to_thread(self.tracing.shutdown)

    def speaks(self, route: Route, format: Format) -> bool:
        """Tells whether the format goes to the route as it is, as far as is known."""
        return not format.needs_bridge or self._native.relayed(route, format) is not None

    async def send(
        self,
        route: Route,
        format: Format,
        body: Json,
        caller: Caller,
        *,
        raw: bytes | None = None,
        fetch_urls: bool = False,
        refused: Collection[str] = (),
    ) -> Reply:
        """Sends `body`, or `raw` if that is the same as the client sent it.

        `fetch_urls` lets LiteLLM download what the messages link to. The bridge adds nothing that is `refused`.
        """
        if not (format.needs_bridge or route.relay):
            return await self._translation.chat(route, body, fetch_urls=fetch_urls)
        reply = None
        if native := self._native.relayed(route, format) if format.needs_bridge else route:
            defaults = route.extra_body if format.needs_bridge else route.params_for(body)
            if raw is None or defaults or body.get("model") != route.model:
                raw = encode_json({**defaults, **body, "model": route.model})
            reply = await self._relay.send(native, format, raw, caller, streamed=body.get("stream") is True)
            if not (format.needs_bridge and self._native.may_lack(route, format, reply)):
                return reply
        await self._translation.start()
        from context_mode.upstream.bridge.bridge import Bridge

        bridge = Bridge(route, format, self._catalog, route.timeout or self._timeouts[0])
        send_chat = partial(self.send, route, CHAT, caller=caller, fetch_urls=fetch_urls)
        bridged = await bridge.send(body, send_chat, refused)
        if reply and (bridged.status == 200 or bridged.overflow):
            self._native.note_lacking(route, format)
        return reply if reply and lacks_path(bridged) else bridged

    async def count_tokens(self, route: Route, body: Json, caller: Caller) -> Reply | None:
        """Returns the upstream's count of a Messages body, or None if it has no counter."""
        if not (native := self._native.relayed(route, caller.format)):
            return None
        url = url_of(native, f"{caller.format.path}/count_tokens", caller.query_for(route, caller.format))
        data = encode_json(body | {"model": route.model})
        reply = await self._relay.forward("POST", url, native, caller, JSON_TYPE, data)
        return None if lacks_path(reply) else reply

    async def window(self, route: Route, caller: Caller) -> Window | None:
        return await self._windows.of(route, caller)

    def traits(self, route: Route) -> Traits:
        if route not in self._traits:
            self._traits[route] = traits_of(route, self._catalog)
        return self._traits[route]

    async def models(self, caller: Caller) -> Reply:
        wildcards = [route for route in self.routes.configured if "*" in route.name]
        only = self.routes.only(caller.format)
        if only and (relayed := only if only.relay else as_relay(only, caller.format)):
            url = url_of(relayed, "models", caller.query)
            return await self._relay.fetch(relayed, url, caller, format=caller.format)
        found = await asyncio.gather(*(self._names_under(route, caller) for route in wildcards))
        names = dict.fromkeys(name for names in (self.routes.names, *found) for name in names)
        entries = [caller.format.replies.model_entry(name) for name in names]
        return Reply(200, JSON_TYPE, encode_json(caller.format.replies.model_list(entries)))

    async def passthrough(
        self, method: str, path: str, query: str, headers: Mapping[str, str], body: bytes, caller: Caller
    ) -> Reply:
        if method == "GET" and path.startswith("models/") and (name := path[7:]) in self.routes.names:
            return Reply(200, JSON_TYPE, encode_json(caller.format.replies.model_entry(name)))
        sent = {name.lower(): value for name, value in headers.items() if name.lower() in ("content-type", "accept")}
        content_type = sent.get("content-type", "")
        model = model_of(content_type, body)
        route = self.routes.resolve(model, caller.format)[0] if model else self.routes.default_for(caller.format)
        if not route or not (route := route if route.relay else as_relay(route, caller.format)):
            lack = f"the route of {model!r} is translated" if model else "none is set for requests without a model"
            problem = f"/v1/{path[:200]} needs an OpenAI-compatible upstream, and {lack}. Call the provider directly."
            raise NotFoundError(problem, code="unsupported_route")
        if model and model != route.model:
            body = with_model(content_type, body, route.model)
        return await self._relay.forward(method, url_of(route, checked_path(path), query), route, caller, sent, body)

    async def embed(self, model: str, texts: Sequence[str], caller: Caller) -> list[list[float]]:
        """Returns a vector for each text. No fallback is tried: another model's vectors would not compare."""
        if not texts:
            return []
        route = self.routes.resolve(model)[0]
        if not caller.allows_own_calls(route):
            raise UpstreamError("The proxy asks for no embeddings on a Claude subscription.")
        most = self._embedding_batches.get(route.identity, len(texts))
        vectors: list[list[float]] = []
        while batch := texts[len(vectors) : len(vectors) + most]:
            reply = await self._embed(route, batch, caller)
            if reply.status == 200:
                vectors += _vectors(reply.body, len(batch), route)
            elif reply.status in _REFUSED_BATCH and len(batch) > 1:
                most = len(batch) // 2
            else:
                raise UpstreamError(f"{route.host} answered {reply.status} when asked for embeddings from {model!r}.")
        if most < len(texts):
            self._embedding_batches[route.identity] = most
        return vectors

    async def _embed(self, route: Route, texts: Sequence[str], caller: Caller) -> Reply:
        if not route.relay:
            return await self._translation.embed(route, texts)
        body = {**route.params, "model": route.model, "input": list(texts)}
        return await self._relay.fetch(route, url_of(route, "embeddings"), caller, body)

    async def _names_under(self, route: Route, caller: Caller) -> list[str]:
        """Returns the names that a wildcard stands for."""
        if route in self.routes.hosted.values():
            prefix = "" if route.provider == "openai" else f"{route.provider}/"
            return [prefix + model for model in self._catalog.chat_models(route.provider)]
        models = [] if route.relay else self._catalog.chat_models(route.provider)
        if route.relay:
            with suppress(UpstreamError, TimeoutError):
                async with asyncio.timeout(_LISTING_SECONDS):
                    reply = await self._relay.fetch(route, url_of(route, "models"), caller)
                models = [str(model.get("id")) for model in _data(reply.body)]
        before, star, after = route.model.partition("*")
        fitting = (model for model in models if star and model.startswith(before) and model.endswith(after))
        return [route.name.replace("*", model.removeprefix(before).removesuffix(after), 1) for model in fitting]


def _data(body: bytes) -> list[Json]:
    return as_objects(as_object(decode_json(body)).get("data"))


def _vectors(body: bytes, expected: int, route: Route) -> list[list[float]]:
    items = sorted(_data(body), key=lambda item: as_count(item.get("index")) or 0)
    vectors = [vector for item in items if isinstance(vector := item.get("embedding"), list) and vector]
    numeric = all({*map(type, vector)} <= {int, float} for vector in vectors)
    if len(vectors) != expected or len({*map(len, vectors)}) != 1 or not numeric:
        raise UpstreamError(
            f"{route.host} did not give one vector for each text. Is {route.name!r} an embedding model?"
        )
    return vectors


_SEGMENT = re.compile(r"(?!\.+$)[\w.:@+=,~-]{1,512}")
_FORM_MODEL = re.compile(
    rb'\r\ncontent-disposition: form-data; name="model"\r\n(?:[^\r\n]{1,200}\r\n){0,3}\r\n([^\r\n]{1,512})\r\n--',
    re.IGNORECASE,
)


def checked_path(path: str) -> str:
    if len(path) > 2048 or not all(map(_SEGMENT.fullmatch, path.split("/"))):
        raise NotFoundError(f"{'/v1/' + path[:200]!r} is not a route. Write one such as /v1/embeddings.")
    return quote(path, safe="/:@+=,")


def model_of(content_type: str, body: bytes) -> str | None:
    """Returns the model named in a JSON body or a form."""
    if _is_form(content_type):
        return match[1].decode(errors="replace") if (match := _FORM_MODEL.search(body)) else None
    model = as_object(decode_json(body)).get("model")
    return model if isinstance(model, str) else None


def with_model(content_type: str, body: bytes, model: str) -> bytes:
    if _is_form(content_type) and (match := _FORM_MODEL.search(body)):
        return body[: match.start(1)] + model.encode() + body[match.end(1) :]
    return encode_json(as_object(decode_json(body)) | {"model": model})


def _is_form(content_type: str) -> bool:
    return content_type.lower().startswith("multipart/")
