"""The client of every benchmark. An answer that is refused, cut short or never comes is counted as a failure."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import aiohttp

TIMEOUT_SECONDS = 180


@dataclass
class Result:
    """Times are seconds since `start`."""

    start: float
    seconds: float = 0
    arrivals: list[float] = field(default_factory=list)
    """When each event of a stream came."""
    headers: Mapping[str, str] = field(default_factory=dict)
    failure: str | None = None

    def header(self, name):
        return self.headers.get(f"x-context-{name}", "")

    @property
    def fallbacks(self):
        return set(self.header("degraded").split(", ")) - {""}


class Client:
    def __init__(self, model="instant", key="sk-benchmark"):
        self.model, self.key = model, key
        self.sent = 0
        self.failures = Counter()
        self.fallbacks = Counter()

    async def __aenter__(self):
        self.http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
            timeout=aiohttp.ClientTimeout(TIMEOUT_SECONDS),
        )
        return self

    async def __aexit__(self, *_):
        await self.http.close()

    def body(self, **fields):
        return json.dumps({"model": self.model, "max_tokens": 600, **fields}, ensure_ascii=False).encode()

    async def send(self, url, body, *, key=None, **context):
        """Other keywords are `X-Context-*` headers."""
        headers = {"Authorization": f"Bearer {key or self.key}", "Content-Type": "application/json"}
        headers |= {f"X-Context-{name}": value for name, value in context.items() if value}
        result = Result(time.perf_counter())
        try:
            async with self.http.post(f"{url}/chat/completions", data=aiohttp.BytesPayload(body), headers=headers) as r:
                result.headers, result.failure = r.headers, await _read(r, result)
        except (aiohttp.ClientError, TimeoutError) as error:
            result.failure = type(error).__name__
        result.seconds = time.perf_counter() - result.start
        self.sent += 1
        self.failures.update(filter(None, [result.failure]))
        self.fallbacks.update(result.fallbacks)
        return result


async def _read(response, result):
    """Why the answer is no good, or None."""
    if response.content_type != "text/event-stream":
        data = await response.read()
        is_answer = response.status == 200 and b'"choices"' in data
        return None if is_answer else f"{response.status} {data[:200].decode(errors='replace')}"
    parts = []
    async for part in response.content.iter_any():
        parts.append(part)
        result.arrivals += [time.perf_counter() - result.start] * part.count(b"\n\n")
    data = b"".join(parts)
    return None if b"[DONE]" in data[-20:] and b'"error"' not in data else "a stream did not finish"


async def in_parallel(work, items, width):
    """`work(item)` for each item in order, `width` at a time."""
    waiting = iter(items)

    async def worker():
        for item in waiting:
            await work(item)

    await asyncio.gather(*(worker() for _ in range(width)))
