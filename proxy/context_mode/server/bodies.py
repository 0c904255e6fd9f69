"""Reads a request's body. One that is past a stated limit is refused before it can take much time or memory."""

import asyncio
import gzip
import json
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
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
    reader = _READERS[encoding](BytesIO(await _received(request)))
    try:
        body: bytes = await asyncio.to_thread(reader.read, LARGEST_BODY + 1)
    except (OSError, EOFError, zlib.error, zstd.ZstdError) as error:
        raise RequestError(f"The body is not valid {encoding}: {error}.", code="invalid_encoding") from None
    _check_size(len(body))
    return body


async def _received(request: Request) -> bytes:
    """Receives the body. A client has as long to send its body as a model has to answer."""
    if (declared := request.headers.get("content-length", "")).isdecimal():
        _check_size(int(declared[:20]))
    config: Config = request.app.state.engine_config
    now = asyncio.get_running_loop().time
    deadline, parts, size = now() + config.timeout, list[bytes](), 0
    try:
        async with asyncio.timeout(min(config.timeout, config.stall_timeout)) as waiting:
            async for part in request.stream():
                parts.append(part)
                _check_size(size := size + len(part))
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
    with suppress(ValueError):
        return from_json(data, cache_strings="keys")
    # The slower parser takes the half surrogate pair that apps send when they cut an emoji in two.
    try:
        if _is_shallow(value := json.loads(data)):
            return value
    except ValueError as error:
        raise RequestError(f"The body is not valid JSON: {error}.", code="invalid_json") from None
    except RecursionError:
        pass
    raise RequestError(f"The body is nested more than {DEEPEST_NESTING} levels deep.", code="invalid_json")


def _is_shallow(value: Any) -> bool:
    level: list[Any] = [[value]]
    for _ in range(DEEPEST_NESTING + 1):
        children = (child for parent in level for child in (parent.values() if type(parent) is dict else parent))
        level = [child for child in children if type(child) in (dict, list)]
    return not level


def _check_size(size: int) -> None:
    if size > LARGEST_BODY:
        raise RequestError(f"The body is larger than {LARGEST_BODY >> 20} MiB.", code="body_too_large", status=413)
