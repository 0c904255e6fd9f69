"""Finds a route's window in its own setting, else from its server, else in LiteLLM's table."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from time import monotonic
from typing import NamedTuple

from cachetools import LRUCache

from context_mode.context.limits import Limits
from context_mode.errors import UpstreamError
from context_mode.formats.events import as_object, as_objects, decode_json, first_count, nested
from context_mode.formats.message import Json, digest_of
from context_mode.upstream.caller import Caller
from context_mode.upstream.providers import OLLAMA, SELF_HOSTED, provider_at
from context_mode.upstream.relay import Relay, url_of
from context_mode.upstream.routes import Route
from context_mode.upstream.traits import Catalog

FRESH_SECONDS = 60.0
DOUBTFUL_SECONDS = 5.0
ASK_SECONDS = 2.0
# The request that follows would wait for the model to load in any case.
LOAD_SECONDS = 30.0
OLLAMA_SMALLEST_DEFAULT = 2048
LM_STUDIO_DEFAULT = 4096
_NUM_CTX = re.compile(r"^num_ctx[ \t]+(\d{1,9})\b", re.MULTILINE)


class _Said(NamedTuple):
    """Holds what a server said of its window, which is 0 if it did not say."""

    tokens: int = 0
    cuts_silently: bool = False
    """No error would tell that this window has shrunk, so an old answer does not serve."""
    seconds: float = FRESH_SECONDS


class WindowFinder:
    def __init__(self, relay: Relay, catalog: Catalog, clock: Callable[[], float] = monotonic) -> None:
        self._relay, self._listed, self._clock = relay, lru_cache(1024)(catalog.limits), clock
        self._known: LRUCache[str, tuple[_Said, float]] = LRUCache(4096)
        self._asking: dict[str, asyncio.Task[_Said]] = {}

    async def aclose(self) -> None:
        for task in self._asking.values():
            task.cancel()
        await asyncio.gather(*self._asking.values(), return_exceptions=True)

    async def limits(self, route: Route, caller: Caller) -> Limits:
        if route.window:
            return Limits(route.window, includes_output="gemini-" not in route.known_as)
        is_compatible = route.base_url and (route.relay or route.provider in SELF_HOSTED or route.provider == "openai")
        may_say = is_compatible and provider_at(route.base_url or "") in (None, "openrouter", "groq")
        tokens = may_say and (await self._said(route, caller)).tokens
        return Limits(tokens) if tokens else self._listed(route)

    async def _said(self, route: Route, caller: Caller) -> _Said:
        # By key, so that a caller who is refused cannot make the window unknown to the others.
        key = digest_of(route.identity, caller.key_for(route) or "")
        said, until = self._known.get(key) or (None, 0.0)
        if said and self._clock() < until:
            return said
        if key not in self._asking:
            self._asking[key] = asyncio.create_task(self._ask(key, _Server(self._relay, route, caller), said))
        return said if said and not said.cuts_silently else await asyncio.shield(self._asking[key])

    async def _ask(self, key: str, server: "_Server", earlier: _Said | None) -> _Said:
        try:
            said = await server.window()
        except (UpstreamError, TimeoutError):
            said = (earlier or _Said())._replace(seconds=DOUBTFUL_SECONDS)
        finally:
            del self._asking[key]
        self._known[key] = said, self._clock() + said.seconds
        return said


@dataclass(frozen=True)
class _Server:
    """Asks for the window that a server is running with, which is seldom the one that its model was trained for."""

    relay: Relay
    route: Route
    caller: Caller

    async def window(self) -> _Said:
        if self.route.provider in OLLAMA:
            return await self._ollama() or _Said()
        models = as_objects((await self._ask("models")).get("data"))
        # llama.cpp serves its one model under any name.
        is_llama_cpp = [model.get("owned_by") for model in models] == ["llamacpp"]
        model = next((model for model in models if is_llama_cpp or self._is_named(model)), {})
        running = first_count(model.get("max_model_len"), nested(model, "meta", "n_ctx"))
        if model.get("owned_by") == "llamacpp" and not running:
            return _Said(first_count(nested(await self._ask("props"), "default_generation_settings", "n_ctx")))
        tokens = first_count(running, *map(model.get, ("context_length", "context_window", "max_input_tokens")))
        return _Said(tokens) if tokens else await self._ollama() or await self._lm_studio()

    async def _lm_studio(self) -> _Said:
        for model in as_objects((await self._ask("api/v1/models")).get("models")):
            loaded, is_named = as_objects(model.get("loaded_instances")), self._is_named({"id": model.get("key")})
            instances = list(filter(self._is_named, loaded)) or (loaded if is_named else [])
            if sizes := [size for each in instances if (size := first_count(nested(each, "config", "context_length")))]:
                return _Said(min(sizes))
            if is_named:
                # The request will load it, and it is asked again in a moment.
                return _Said(LM_STUDIO_DEFAULT, True, DOUBTFUL_SECONDS)
        return _Said()

    async def _ollama(self) -> _Said | None:
        if "models" not in await self._ask("api/ps"):
            return None
        shown = await self._ask("api/show", {"model": self.route.model})
        info = as_object(shown.get("model_info"))
        ceiling = first_count(*(value for key, value in info.items() if key.endswith(".context_length")))
        if shown.get("remote_host") and ceiling:
            return _Said(ceiling, True)
        if stated := _NUM_CTX.search(str(shown.get("parameters"))):
            return _Said(min(int(stated[1]), ceiling or int(stated[1])), True)
        with suppress(UpstreamError, TimeoutError):
            # With no prompt this only loads the model, as our request will. Another client may have loaded it larger.
            await self._ask("api/generate", {"model": self.route.model, "stream": False}, LOAD_SECONDS)
            loaded = filter(self._is_named, as_objects((await self._ask("api/ps")).get("models")))
            if tokens := first_count(*(model.get("context_length") for model in loaded)):
                return _Said(tokens, True)
        return _Said(min(OLLAMA_SMALLEST_DEFAULT, ceiling or OLLAMA_SMALLEST_DEFAULT), True, DOUBTFUL_SECONDS)

    def _is_named(self, model: Json) -> bool:
        aliases = model["aliases"] if isinstance(model.get("aliases"), list) else []
        names = {str(name).lower().removesuffix(":latest") for name in (model.get("id"), model.get("name"), *aliases)}
        return self.route.model.lower().removesuffix(":latest") in names

    async def _ask(self, path: str, body: Json | None = None, seconds: float = 0) -> Json:
        """Returns a page, or an empty one if there is none. All but the list of models lie beside /v1, not in it."""
        url = url_of(self.route, path)
        if path != "models":
            url = url.with_path(f"{url.path.removesuffix(f'/{path}').removesuffix('/v1')}/{path}")
        reply = await asyncio.wait_for(self.relay.fetch(self.route, url, self.caller, body), seconds or ASK_SECONDS)
        if reply.status == 503:
            raise UpstreamError(f"{self.route.host} is not ready to say its window.")
        return as_object(decode_json(reply.body)) if reply.status == 200 else {}
