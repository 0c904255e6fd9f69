"""Finds a route's window in its own setting, else from its server, else in LiteLLM's table."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import NamedTuple

from cachetools import LRUCache

from context_mode.errors import UpstreamError
from context_mode.formats.events import as_count
from context_mode.formats.message import digest_of
from context_mode.upstream import providers
from context_mode.upstream.caller import Caller
from context_mode.upstream.discovery import ASSUMED, Discovery, Window
from context_mode.upstream.relay import Relay
from context_mode.upstream.routes import Route
from context_mode.upstream.traits import Catalog

FRESH_SECONDS = 60.0
DOUBTFUL_SECONDS = 5.0
# OpenAI's models with these totals limit the prompt and the answer separately.
_SPLIT_TOTALS = (400_000, 1_050_000)

_Key = tuple[str, str]


class _Known(NamedTuple):
    window: Window | None
    until: float


class WindowFinder:
    def __init__(self, relay: Relay, catalog: Catalog, clock: Callable[[], float] = monotonic) -> None:
        self._relay, self._catalog, self._clock = relay, catalog, clock
        self._known: LRUCache[_Key, _Known] = LRUCache(4096)
        self._asking: dict[_Key, asyncio.Task[Window | None]] = {}

    async def aclose(self) -> None:
        for task in self._asking.values():
            task.cancel()
        await asyncio.gather(*self._asking.values(), return_exceptions=True)

    async def of(self, route: Route, caller: Caller) -> Window | None:
        if route.window:
            return Window(route.window, not _is_gemini(route), "route")
        return (await self._discovered(route, caller) if _can_say(route) else None) or self._listed(route)

    async def _discovered(self, route: Route, caller: Caller) -> Window | None:
        # By key, so that a caller who is refused cannot make the window unknown to the others.
        key = (route.identity, digest_of(caller.key_for(route) or ""))
        known = self._known.get(key)
        if known and self._clock() < known.until:
            return known.window
        if key not in self._asking:
            self._asking[key] = asyncio.create_task(self._ask(key, Discovery(self._relay, route, caller)))
        # An old answer serves while it is checked, except Ollama's: no error would tell that its window has shrunk.
        if known and not (known.window and known.window.source.startswith("ollama")):
            return known.window
        return await asyncio.shield(self._asking[key])

    async def _ask(self, key: _Key, discovery: Discovery) -> Window | None:
        try:
            window = await discovery.window()
            seconds = DOUBTFUL_SECONDS if window and window.source == ASSUMED else FRESH_SECONDS
        except UpstreamError:
            window, seconds = self._known[key].window if key in self._known else None, DOUBTFUL_SECONDS
        finally:
            del self._asking[key]
        self._known[key] = _Known(window, self._clock() + seconds)
        return window

    def _listed(self, route: Route) -> Window | None:
        entry = self._catalog.entry(route)
        tokens = as_count(entry.get("max_input_tokens")) or self._catalog.usual_window(route)
        # For Ollama the table holds only the model's ceiling.
        if route.provider in providers.OLLAMA or not tokens:
            return None
        split = _is_gemini(route) or tokens + (entry.get("max_output_tokens") or 0) in _SPLIT_TOTALS
        return Window(tokens, not split, "litellm")


def _is_gemini(route: Route) -> bool:
    return "gemini-" in route.known_as


def _can_say(route: Route) -> bool:
    compatible = route.relay or route.provider in providers.SELF_HOSTED or route.provider == "openai"
    host = providers.provider_at(route.base_url or "")
    return compatible and bool(route.base_url) and host in (None, "openrouter", "groq")
