"""Calls a server that speaks the client's format. Bytes pass as they are, with no retry and no redirect."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from urllib.parse import parse_qsl
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from context_mode.errors import UpstreamError
from context_mode.formats import CHAT
from context_mode.formats.events import as_object, decode_json, encode_json
from context_mode.formats.format import Format
from context_mode.formats.message import Json
from context_mode.upstream.caller import Caller
from context_mode.upstream.refusals import overflow_of
from context_mode.upstream.reply import JSON_TYPE, Reply, client_headers, scrub
from context_mode.upstream.routes import Route
from context_mode.upstream.streams import EventStream

_CONNECT_SECONDS = 10
# Under the 5 seconds after which uvicorn, and so vLLM, closes an idle connection, perhaps just as it is reused.
_IDLE_SECONDS = 4


class Relay:
    def __init__(self, timeout: float, stall_timeout: float) -> None:
        self._timeout, self._stall_timeout = timeout, stall_timeout
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
        )

    async def send(self, route: Route, format: Format, data: bytes, caller: Caller, *, streamed: bool) -> Reply:
        """Asks a model, and reads an overflow from its refusal."""
        url = url_of(route, format.path, caller.query_for(route, format))
        # llama.cpp hangs up after a stream without saying so, which would fail the next request on that connection.
        # Without TLS a new one costs next to nothing.
        headers = dict(JSON_TYPE) | ({"connection": "close"} if streamed and url.scheme == "http" else {})
        headers |= caller.headers_for(route, format, data)
        reply = await self._call("POST", url, route, caller, headers, data, may_stream=streamed)
        if reply.stream:
            timeouts = route.timeout or self._timeout, self._stall_timeout
            return await EventStream(reply, format, route.secrets, *timeouts).reply()
        if reply.status != 200:
            reply.overflow = overflow_of(reply.status, reply.body)
        elif not reply.body.lstrip().startswith(b"{"):
            raise UpstreamError(f"{route.host} answered with something other than JSON. Does its address end in /v1?")
        elif b'"error"' in reply.body and as_object(decode_json(reply.body)).get("error"):
            overflow = overflow_of(200, body := scrub(reply.body, route.secrets, is_error=True))
            return Reply(400 if overflow else 200, reply.headers, body, overflow=overflow)
        return reply

    async def fetch(
        self, route: Route, url: URL, caller: Caller, body: Json | None = None, format: Format = CHAT
    ) -> Reply:
        """Makes a GET, or a POST of `body`, and reads the reply whole."""
        method, own, data = ("GET", {}, b"") if body is None else ("POST", JSON_TYPE, encode_json(body))
        headers = {**own, **caller.headers_for(route, format)}
        return await self._call(method, url, route, caller, headers, data, may_stream=False)

    async def forward(
        self, method: str, url: URL, route: Route, caller: Caller, headers: Mapping[str, str], data: bytes
    ) -> Reply:
        """Passes any request on as the caller made it. Audio, files and events are streamed."""

        async def watched(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
            try:
                while chunk := await asyncio.wait_for(anext(chunks, b""), self._stall_timeout):
                    yield scrub(chunk, route.secrets)
            except TimeoutError as error:
                raise network_fault([error], route) from None

        sent = {**headers, **caller.headers_for(route, caller.format, data)}
        reply = await self._call(method, url, route, caller, sent, data, may_stream=True)
        return replace(reply, stream=watched(reply.stream)) if reply.stream else reply

    async def _call(
        self, method: str, url: URL, route: Route, caller: Caller, headers: Json, data: bytes, may_stream: bool
    ) -> Reply:
        """Makes the request. Events are streamed, and with `may_stream` so is any other answer that is not JSON."""

        async def chunks() -> AsyncIterator[bytes]:
            try:
                while chunk := await response.content.readany():
                    yield chunk
            except (aiohttp.ClientError, OSError) as error:
                raise network_fault([error], route) from None

        async def close() -> None:
            response.release()

        try:
            async with asyncio.timeout(route.timeout or self._timeout):
                options: Json = {"allow_redirects": False, "proxy": _proxy_for(url.scheme, url.host or "")}
                response = await self.session.request(method, url, data=data or None, headers=headers, **options)
                shown = client_headers(response.headers, caller.owns_account(route))
                is_other = may_stream and not response.content_type.endswith(("/json", "+json"))
                if response.status == 200 and (response.content_type == "text/event-stream" or is_other):
                    return Reply(200, shown, stream=chunks(), close=close)
                async with response:
                    body = await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise network_fault([error], route) from None
        if 300 <= response.status < 400:
            raise UpstreamError(f"{route.host} answered with a redirect. Give the proxy the address that it leads to.")
        keys = route.secrets if response.ok else (*route.secrets, caller.key or "")
        return Reply(response.status, shown, scrub(body, keys, is_error=not response.ok))


def network_fault(causes: Iterable[BaseException], route: Route) -> UpstreamError:
    """Says why no answer came. Errors are known by name, since they come from aiohttp, httpx and OpenAI's client."""
    kinds = {kind.__name__ for cause in causes for kind in type(cause).__mro__}
    if kinds & {"TimeoutError", "TimeoutException"}:
        return UpstreamError(f"{route.host} did not answer in time.", code="upstream_timeout", status=504)
    if kinds & {"ConnectError", "ClientConnectorError", "ConnectionRefusedError"}:
        cause = "its TLS handshake failed" if "ClientSSLError" in kinds else "is it running?"
        return UpstreamError(f"Cannot connect to {route.host}: {cause}", code="upstream_unreachable")
    return UpstreamError(f"The connection to {route.host} broke off.")


@lru_cache(maxsize=256)
def url_of(route: Route, path: str, query: str = "") -> URL:
    """Joins a percent-encoded path to the base URL, whose own query, such as an API version, is kept."""
    base = URL(route.base_url or "")
    url = base.with_path(f"{base.raw_path.rstrip('/')}/{path}", encoded=True, keep_query=True)
    return url.extend_query(parse_qsl(query, keep_blank_values=True)) if query else url


@lru_cache(maxsize=256)
def _proxy_for(scheme: str, host: str) -> str | None:
    """Looks the HTTP proxy up once. aiohttp's own `trust_env` would do so, and read ~/.netrc, for each request."""
    return None if host in ("localhost", "127.0.0.1", "::1") or proxy_bypass(host) else getproxies().get(scheme)
