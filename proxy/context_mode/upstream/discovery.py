"""Asks a server for the window that it is really running with, which is seldom the one its model was trained for."""

import asyncio
import re
from dataclasses import dataclass

from context_mode.errors import UpstreamError
from context_mode.formats.events import as_count, as_object, as_objects, decode_json
from context_mode.formats.message import Json
from context_mode.upstream.caller import Caller
from context_mode.upstream.providers import OLLAMA
from context_mode.upstream.relay import Relay, url_of
from context_mode.upstream.routes import Route

ASK_SECONDS = 2.0
# The request that follows would wait for the model to load in any case.
LOAD_SECONDS = 30.0
OLLAMA_SMALLEST_DEFAULT = 2048
LM_STUDIO_DEFAULT = 4096
ASSUMED = "ollama-default"
_NUM_CTX = re.compile(r"^num_ctx[ \t]+(\d{1,9})\b", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Window:
    tokens: int
    includes_output: bool
    """Whether the answer's tokens must fit in it too."""
    source: str


@dataclass(frozen=True)
class Discovery:
    relay: Relay
    route: Route
    caller: Caller

    async def window(self) -> Window | None:
        """Raises `UpstreamError` if the server is down or does not answer."""
        if self.route.provider in OLLAMA:
            return await self._ollama()
        models = as_objects((await self._ask("models", beside_v1=False)).get("data"))
        named = [model for model in models if self._is_named(model)]
        # llama.cpp serves its one model under any name.
        only = models if len(models) == 1 and models[0].get("owned_by") == "llamacpp" else []
        model = next(iter(named or only), {})
        if tokens := as_count(model.get("max_model_len")):
            return Window(tokens, True, "vllm")
        if tokens := as_count(as_object(model.get("meta")).get("n_ctx")):
            return Window(tokens, True, "llama.cpp")
        if model.get("owned_by") == "llamacpp":
            settings = as_object((await self._ask("props")).get("default_generation_settings"))
            return Window(tokens, True, "llama.cpp") if (tokens := as_count(settings.get("n_ctx"))) else None
        if tokens := as_count(
            model.get("context_length") or model.get("context_window") or model.get("max_input_tokens")
        ):
            return Window(tokens, True, "upstream")
        return await self._ollama() or await self._lm_studio()

    async def _lm_studio(self) -> Window | None:
        for model in as_objects((await self._ask("api/v1/models")).get("models")):
            loaded = as_objects(model.get("loaded_instances"))
            is_named = self._is_named({"id": model.get("key")})
            instances = [each for each in loaded if self._is_named(each)] or (loaded if is_named else [])
            if sizes := [
                n for each in instances if (n := as_count(as_object(each.get("config")).get("context_length")))
            ]:
                return Window(min(sizes), True, "lm-studio")
            if is_named:
                # The request will load it, and it is asked again in a moment.
                return Window(LM_STUDIO_DEFAULT, True, ASSUMED)
        return None

    async def _ollama(self) -> Window | None:
        if "models" not in await self._ask("api/ps"):
            return None
        shown = await self._ask("api/show", {"model": self.route.model})
        info = as_object(shown.get("model_info"))
        ceiling = next((as_count(value) for key, value in info.items() if key.endswith(".context_length")), None)
        if shown.get("remote_host") and ceiling:
            return Window(ceiling, True, "ollama")
        if stated := _NUM_CTX.search(str(shown.get("parameters"))):
            return Window(min(int(stated[1]), ceiling or int(stated[1])), True, "ollama")
        assumed = Window(min(OLLAMA_SMALLEST_DEFAULT, ceiling or OLLAMA_SMALLEST_DEFAULT), True, ASSUMED)
        try:
            # With no prompt this only loads the model, as our request will. Another client may have loaded it larger.
            await self._ask("api/generate", {"model": self.route.model, "stream": False}, seconds=LOAD_SECONDS)
            return self._loaded(await self._ask("api/ps")) or assumed
        except UpstreamError:
            return assumed

    def _loaded(self, running: Json) -> Window | None:
        sizes = (model.get("context_length") for model in as_objects(running.get("models")) if self._is_named(model))
        return Window(tokens, True, "ollama") if (tokens := as_count(next(sizes, None))) else None

    def _is_named(self, model: Json) -> bool:
        aliases = model["aliases"] if isinstance(model.get("aliases"), list) else []
        names = {str(name).lower().removesuffix(":latest") for name in (model.get("id"), model.get("name"), *aliases)}
        return self.route.model.lower().removesuffix(":latest") in names

    async def _ask(
        self, path: str, body: Json | None = None, *, beside_v1: bool = True, seconds: float | None = None
    ) -> Json:
        url = url_of(self.route, path)
        if beside_v1:
            url = url.with_path(f"{url.path.removesuffix(f'/{path}').removesuffix('/v1')}/{path}")
        try:
            reply = await asyncio.wait_for(self.relay.fetch(self.route, url, self.caller, body), seconds or ASK_SECONDS)
        except TimeoutError:
            raise UpstreamError(f"{self.route.host} did not say its window in time.") from None
        if reply.status == 503:
            raise UpstreamError(f"{self.route.host} is not ready to say its window.")
        return as_object(decode_json(reply.body)) if reply.status == 200 else {}
