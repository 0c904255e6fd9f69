"""HTTP to a server that speaks the client's format. Bytes pass as they are, with no retry and no redirect."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, partial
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
from context_mode.upstream.reply import JSON_TYPE, Reply, client_headers, overflow_of, scrub, scrub_answer
from context_mode.upstream.routes import Route
from context_mode.upstream.streams import EventStream

_CONNECT_SECONDS = 10
# Under the 5 seconds after which uvicorn, and so vLLM, closes an idle connection, perhaps just as it is reused.
_IDLE_SECONDS = 4


class Relay:
    def __init__(self, timeout: float, stall_timeout: float) -> None:
        self._timeout, self._stall_timeout = timeout, stall_timeout
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
        )

    async def aclose(self) -> None:
        await self._session.close()

    async def send(self, route: Route, format: Format, data: bytes, caller: Caller, *, streamed: bool) -> Reply:
        timeout = route.timeout or self._timeout
        url = url_of(route, format.path, caller.query_for(route, format))
        # llama.cpp hangs up after a stream without saying so, which would fail the next request on that connection.
        # Without TLS a new one costs next to nothing.
        headers = dict(JSON_TYPE) | ({"connection": "close"} if streamed and url.scheme == "http" else {})
        with _faults(route):
            async with asyncio.timeout(timeout):
                response = await self._open("POST", url, route, headers | caller.headers_for(route, format, data), data)
                kind = response.content_type
                if response.status != 200 or not (kind == "text/event-stream" or (streamed and "json" not in kind)):
                    return _checked(await _whole(response, route, caller), route)
        read, close = partial(_read, response, route), partial(_release, response)
        stream = EventStream(read, close, route.secrets, timeout, self._stall_timeout, format)
        return await stream.reply(client_headers(response.headers))

    async def fetch(
        self, route: Route, url: URL, caller: Caller, body: Json | None = None, format: Format = CHAT
    ) -> Reply:
        """Makes a GET, or a POST of `body`, and reads the reply whole."""
        method, headers, data = ("GET", {}, None) if body is None else ("POST", JSON_TYPE, encode_json(body))
        with _faults(route):
            async with asyncio.timeout(route.timeout or self._timeout):
                headers = {**headers, **caller.headers_for(route, format)}
                return await _whole(await self._open(method, url, route, headers, data), route, caller)

    async def forward(
        self, method: str, url: URL, route: Route, caller: Caller, headers: Mapping[str, str], data: bytes
    ) -> Reply:
        """Passes any request on as the caller made it. Audio, files and events are streamed."""
        headers = {**headers, **caller.headers_for(route, caller.format, data)}
        with _faults(route):
            async with asyncio.timeout(route.timeout or self._timeout):
                response = await self._open(method, url, route, headers, data or None)
                if response.status != 200 or response.content_type == "application/json":
                    return await _whole(response, route, caller)
        stream = self._chunks(response, route)
        return Reply(200, client_headers(response.headers), stream=stream, close=partial(_release, response))

    async def _open(
        self, method: str, url: URL, route: Route, headers: Mapping[str, str], data: bytes | None
    ) -> aiohttp.ClientResponse:
        response = await self._session.request(
            method,
            url,
            data=data,
            headers=headers,
            allow_redirects=False,
            proxy=_proxy_for(url.scheme, url.host or ""),
        )
        if 300 <= response.status < 400:
            response.close()
            raise UpstreamError(f"{route.host} answered with a redirect. Give the proxy the address that it leads to.")
        return response

    async def _chunks(self, response: aiohttp.ClientResponse, route: Route) -> AsyncIterator[bytes]:
        with _faults(route):
            async with response:
                while chunk := await asyncio.wait_for(response.content.readany(), self._stall_timeout):
                    yield scrub_answer(chunk, route.secrets)


def url_of(route: Route, path: str, query: str = "") -> URL:
    """Joins a percent-encoded path to the base URL, whose own query, such as an API version, is kept."""
    url = _joined(route.base_url or "", path)
    return url.extend_query(parse_qsl(query, keep_blank_values=True)) if query else url


@lru_cache(maxsize=256)
def _joined(base_url: str, path: str) -> URL:
    base = URL(base_url)
    return base.with_path(f"{base.raw_path.rstrip('/')}/{path}", encoded=True, keep_query=True)


@lru_cache(maxsize=256)
def _proxy_for(scheme: str, host: str) -> str | None:
    """Looks the HTTP proxy up once. aiohttp's own `trust_env` would do so, and read ~/.netrc, for each request."""
    return None if host in ("localhost", "127.0.0.1", "::1") or proxy_bypass(host) else getproxies().get(scheme)


@contextmanager
def _faults(route: Route) -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise UpstreamError(f"{route.host} did not answer in time.", code="upstream_timeout", status=504) from None
    except aiohttp.ClientConnectorError as error:
        cause = "its TLS handshake failed" if isinstance(error, aiohttp.ClientSSLError) else "is it running?"
        raise UpstreamError(f"Cannot connect to {route.host}: {cause}", code="upstream_unreachable") from None
    except (aiohttp.ClientError, OSError) as error:
        raise UpstreamError(f"The connection to {route.host} broke off ({type(error).__name__}).") from None


async def _read(response: aiohttp.ClientResponse, route: Route) -> bytes:
    with _faults(route):
        return await response.content.readany()


async def _release(response: aiohttp.ClientResponse) -> None:
    """Releases the connection, which is reused only if its response was read to the end."""
    response.release()


async def _whole(response: aiohttp.ClientResponse, route: Route, caller: Caller) -> Reply:
    async with response:
        body = await response.read()
    body = scrub_answer(body, route.secrets) if response.ok else scrub(body, (*route.secrets, caller.key or ""))
    return Reply(response.status, client_headers(response.headers), body)


def _checked(reply: Reply, route: Route) -> Reply:
    if reply.status != 200:
        reply.overflow = overflow_of(reply.status, reply.body)
    elif not reply.body.lstrip().startswith(b"{"):
        raise UpstreamError(f"{route.host} answered with something other than JSON. Does its address end in /v1?")
    elif b'"error"' in reply.body and as_object(decode_json(reply.body)).get("error"):
        reply.body = scrub(reply.body, route.secrets)
        reply.overflow = overflow_of(200, reply.body)
        reply.status = 400 if reply.overflow else 200
    return reply
