"""Where each model name leads. A caller picks among the operator's routes, and can name no host or key of its own."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from context_mode.errors import NotFoundError
from context_mode.formats import CHAT
from context_mode.formats.format import Format
from context_mode.upstream import providers
from context_mode.upstream.pasted import Pasted

UPSTREAM_KEY = "CONTEXT_MODE_UPSTREAM_KEY"
_LONGEST_NAME = 512
# LiteLLM puts a model's name into URLs, and takes one that is a URL for the host.
_PLAIN_NAME = re.compile(r"(?!.*(?:\.\.|//|:/))\w[\w.:@/+-]*", re.ASCII)


_OUTPUT_LIMITS = frozenset({"max_tokens", "max_completion_tokens"})


@dataclass(frozen=True, slots=True)
class Route:
    name: str
    """The name that the client asked for, or the fallback's."""
    model: str
    """The name sent upstream."""
    provider: str = "openai"
    """As LiteLLM spells it. Empty where LiteLLM is left to tell from the model's name."""
    base_url: str | None = None
    relay: bool = True
    window: int | None = None
    takes_caller_key: bool = False
    caller_vendor: str = ""
    """Where set, a caller's key is taken only in this vendor's formats: other clients hold another vendor's key."""
    caller_key_prefix: str = ""
    """A caller's key that starts so is the provider's own, and is used although the route has one."""
    native_urls: Mapping[str, str] = field(default_factory=dict, hash=False)
    """By format, where a provider whose chat is translated takes that format as it is."""
    timeout: float | None = None
    key: str | None = field(default=None, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """Every credential of this route, to be kept out of what is returned."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    params: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)
    """Defaults for a relayed body, or arguments for LiteLLM."""
    extra_body: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)
    """The only defaults for a body that is relayed in another format than chat."""
    info: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)
    """Prices and `base_model`, in the keys of LiteLLM's table."""

    @property
    def host(self) -> str:
        """Returns the host as it may be shown, with no password and no query."""
        return urlsplit(self.base_url).netloc.rpartition("@")[2] if self.base_url else self.provider or "litellm"

    @property
    def identity(self) -> str:
        """Returns the name under which what is learned about the model is shared."""
        return f"{self.host}{urlsplit(self.base_url or '').path}/{self.model}"

    @property
    def known_as(self) -> str:
        """Returns the model's usual name, where a deployment hides it."""
        return str(self.info.get("base_model", self.model))

    def params_for(self, body: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the route's defaults for the body.

        The body's output limit replaces the route's in either spelling, since a server refuses both at once.
        """
        replaced = _OUTPUT_LIMITS if any(map(body.get, _OUTPUT_LIMITS)) else frozenset()
        return {name: value for name, value in self.params.items() if name not in replaced}


@dataclass(frozen=True)
class RouteFile:
    deployments: Mapping[str, list[Route]] = field(default_factory=dict)
    """By `model_name`, which may hold wildcards, in the order of trial."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    fallbacks: Mapping[str, list[str]] = field(default_factory=dict)
    pasted: Pasted = field(default_factory=Pasted)


class Routes:
    def __init__(
        self, file: RouteFile, upstream: Route | None, hosted: Mapping[str, Route], homes: Mapping[str, Route]
    ) -> None:
        self._file = file
        self.pasted = file.pasted
        self._homes = homes
        """With no flags: by format, the route to the provider whose format it is."""
        self._wildcards = sorted((name for name in file.deployments if "*" in name), key=len, reverse=True)
        self._resolve = lru_cache(maxsize=1024)(self._with_fallbacks)
        self.upstream = upstream
        self.hosted = hosted
        """By provider, those that need no entry of their own."""

    @property
    def configured(self) -> list[Route]:
        """Returns every route, with its wildcards still open."""
        listed = [route for routes in self._file.deployments.values() for route in routes if not _is_open(route)]
        return [*listed, *self.hosted.values(), *filter(None, [self.upstream])]

    @property
    def names(self) -> list[str]:
        return [name for name in (*self._file.deployments, *self._file.aliases) if "*" not in name]

    @property
    def holds_keys(self) -> bool:
        """Tells whether the proxy spends keys of its own.

        LiteLLM finds cloud credentials by itself, so a translated route counts even with no key written.
        """
        return any(
            route.secrets or not (route.relay or route.provider in providers.SELF_HOSTED) for route in self.configured
        )

    @property
    def default(self) -> Route | None:
        """Returns the route for a request that names no model."""
        everything = (route for route in self._file.deployments.get("*", ()) if route.relay)
        return self.upstream or next(everything, None) or self.hosted.get("openai")

    def default_for(self, format: Format) -> Route | None:
        """Returns the route for a request in this format that names no model."""
        speaking = (route for route in self.configured if format.name in route.native_urls)
        return self._homes.get(format.name) or self.default or next(speaking, None)

    def only(self, format: Format) -> Route | None:
        """Returns the route that takes every name, if there is no other."""
        if (home := self._homes.get(format.name)) and self.hosted.keys() <= {"openai", home.provider}:
            return home
        wildcards = [route for route in self.configured if "*" in route.name]
        return self.default if wildcards == [self.default] and not self.names else None

    def resolve(self, model: str, format: Format = CHAT) -> list[Route]:
        """Returns the routes to try, in order."""
        found = (self._at_home(model, format) or self._resolve(model)) if len(model) <= _LONGEST_NAME else ()
        if routes := [route for route in found if route.key or route.caller_vendor in ("", format.vendor)]:
            return routes
        model = model[:_LONGEST_NAME]
        problem = f"No route leads to the model {model!r}; {self._hint(model)}."
        raise NotFoundError(problem, code="model_not_found", param="model")

    def _at_home(self, model: str, format: Format) -> tuple[Route, ...]:
        """Returns the format's own provider, if there are no flags and the model is not known to be another's."""
        if home := self._homes.get(format.name):
            provider, name = providers.split_model(model)
            if provider in ("", home.provider):
                return (replace(home, name=model, model=name),)
        return ()

    def _with_fallbacks(self, model: str) -> tuple[Route, ...]:
        if not (routes := self._find(model)):
            return ()
        rules = self._file.fallbacks
        patterns = sorted((name for name in rules if _captured(name, model) is not None), key=len, reverse=True)
        candidates = (model, self._file.aliases.get(model, model), *patterns)
        for name in next((rules[name] for name in candidates if name in rules), []):
            routes += self._find(name)
        unique: dict[tuple[str, str | None], Route] = {}
        for route in routes:
            unique.setdefault((route.identity, route.key), route)
        return tuple(unique.values())

    def _find(self, model: str) -> list[Route]:
        name = self._file.aliases.get(model, model)
        if "*" not in name and name in self._file.deployments:
            return [replace(route, name=model) for route in self._file.deployments[name]]
        for pattern in self._wildcards:
            if (captured := _captured(pattern, name)) is not None:
                filled = (self._fill(route, model, captured) for route in self._file.deployments[pattern])
                if routes := [route for route in filled if route]:
                    return routes
        if self.upstream:
            return [replace(self.upstream, name=model, model=name)]
        return [] if self._file.deployments else list(filter(None, [self._hosted_route(model, model)]))

    def _fill(self, route: Route, name: str, captured: str) -> Route | None:
        if _is_open(route):
            return self._hosted_route(name, captured)
        if "*" in route.model and not route.relay and not _PLAIN_NAME.fullmatch(captured):
            return None
        # As in LiteLLM, a bare "*" takes "openai/gpt-4o" as well as "gpt-4o".
        captured = captured.removeprefix(f"{route.provider}/") if route.base_url in _own_hosts(route) else captured
        return replace(route, name=name, model=route.model.replace("*", captured, 1))

    def _hosted_route(self, name: str, wanted: str) -> Route | None:
        provider, model = providers.split_model(wanted)
        if provider in self.hosted and _PLAIN_NAME.fullmatch(model):
            return replace(self.hosted[provider], name=name, model=model)
        return None

    def _hint(self, model: str) -> str:
        names = {name.lower(): name for name in self.names}
        if nearest := get_close_matches(model.lower(), names, n=1):
            return f"did you mean {names[nearest[0]]!r}? Or add it to model_list in the routes file"
        if self._file.deployments:
            return "add it to model_list in the routes file"
        provider = providers.split_model(model)[0]
        keyed = (name for name, route in self.hosted.items() if route.key)
        lacks_key = provider and provider not in {*keyed, *providers.SELF_HOSTED}
        export = f"set {providers.key_variables(provider)[0]}, or " if lacks_key else ""
        return f"{export}start the proxy with --upstream URL, or with --routes FILE and the model in its model_list"


def _is_open(route: Route) -> bool:
    """Tells whether the route is `model: "*"`, which leaves even the provider to the caller."""
    return route.model == "*" and not route.provider


def _own_hosts(route: Route) -> tuple[str | None, ...]:
    return None, providers.HOSTED_RELAYS.get(route.provider)


def _captured(pattern: str, name: str) -> str | None:
    before, star, after = pattern.partition("*")
    if star and len(name) > len(before) + len(after) and name.startswith(before) and name.endswith(after):
        return name[len(before) : len(name) - len(after)]
    return None
