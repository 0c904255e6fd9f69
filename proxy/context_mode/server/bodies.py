"""Reads a request's body. One that is past a stated limit is refused before it can take much time or memory."""

import asyncio
import gzip
import json
import sys
import zlib
from collections.abc import Callable
from io import BytesIO
from typing import Any

from pydantic_core import from_json
from starlette.requests import Request

from context_mode.engine.config import Config
from context_mode.errors import RequestError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

LARGEST_BODY = 128 * 2**20
MOST_VALUES = 4_000_000
# Where pydantic's parser stops, too.
DEEPEST_NESTING = 200
_READERS: dict[str, Callable[[BytesIO], Any]] = {"gzip": gzip.open, "x-gzip": gzip.open, "zstd": zstd.open}


async def read_bytes(request: Request) -> bytes:
    """Returns the body, decompressed. The size limit holds both before and after."""
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding in ("", "identity"):
        return await _received(request)
    if encoding not in _READERS:
        problem = f"The body is compressed with {encoding[:20]!r}. Use gzip or zstd, or turn compression off."
        raise RequestError(problem, code="body_compressed", status=415)
    return await asyncio.to_thread(_decompressed, await _received(request), encoding)


def _decompressed(data: bytes, encoding: str) -> bytes:
    try:
        with _READERS[encoding](BytesIO(data)) as reader:
            body: bytes = reader.read(LARGEST_BODY + 1)
    except (OSError, EOFError, zlib.error, zstd.ZstdError) as error:
        raise RequestError(f"The body is not valid {encoding}: {error}.", code="invalid_encoding") from None
    if len(body) > LARGEST_BODY:
        raise _too_large()
    return body


async def _received(request: Request) -> bytes:
    """Receives the body. A client has as long to send its body as a model has to answer."""
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared[:20]) > LARGEST_BODY:
        raise _too_large()
    config: Config = request.app.state.engine_config
    now = asyncio.get_running_loop().time
    deadline = now() + config.timeout
    parts: list[bytes] = []
    size = 0
    try:
        async with asyncio.timeout(min(config.timeout, config.stall_timeout)) as waiting:
            async for part in request.stream():
                parts.append(part)
                if (size := size + len(part)) > LARGEST_BODY:
                    raise _too_large()
                waiting.reschedule(min(deadline, now() + config.stall_timeout))
        return b"".join(parts)
    except TimeoutError:
        problem = (
            f"The body stopped after {size:,} bytes. It may pause for {config.stall_timeout:g} s (--stall-timeout), "
            f"and take {config.timeout:g} s in all (--timeout)."
        )
        raise RequestError(problem, code="body_timeout", status=408) from None
    finally:
        # An error's traceback would hold them until the next full collection.
        parts.clear()


def parse_json(data: bytes) -> Any:
    # An empty list takes twenty times its size once parsed.
    if len(data) > MOST_VALUES and data.count(b",") + data.count(b"[") + data.count(b"{") > MOST_VALUES:
        problem = f"The body holds more than {MOST_VALUES:,} commas and brackets."
        raise RequestError(problem, code="body_too_large", status=413)
    try:
        return from_json(data, cache_strings="keys")
    except ValueError:
        return _parse_leniently(data)


def _parse_leniently(data: bytes) -> Any:
    """Parses more slowly, but takes the half surrogate pair that apps send when they cut an emoji in two."""
    try:
        value = json.loads(data)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise RequestError(f"The body is not valid JSON: {error}.", code="invalid_json") from None
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(DEEPEST_NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return value
    raise _too_deep()


def _too_large() -> RequestError:
    return RequestError(f"The body is larger than {LARGEST_BODY >> 20} MiB.", code="body_too_large", status=413)


def _too_deep() -> RequestError:
    return RequestError(f"The body is nested more than {DEEPEST_NESTING} levels deep.", code="invalid_json")
