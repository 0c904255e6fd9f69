"""Says where each model name leads. A caller picks among the operator's routes, and can name no host or key."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from context_mode.errors import ConfigError, NotFoundError
from context_mode.formats import CHAT
from context_mode.formats.format import Format
from context_mode.upstream import providers

UPSTREAM_KEY = "CONTEXT_MODE_UPSTREAM_KEY"
ACCEPTED = "context_mode_ignores"
"""The key under which the operator lists the guards that may go unenforced."""
_LONGEST_NAME = 512
# LiteLLM puts a model's name into URLs, and takes one that is a URL for the host.
_PLAIN_NAME = re.compile(r"(?!.*(?:\.\.|//|:/))\w[\w.:@/+-]*", re.ASCII)


@dataclass(frozen=True, slots=True)
class Route:
    """Describes the way to one model. All of it comes from the operator, but for a model's name under a wildcard."""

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
        """Returns the route's defaults. The body's output limit replaces the route's in either spelling."""
        replaced = CHAT.output_keys if any(map(body.get, CHAT.output_keys)) else ()
        return {name: value for name, value in self.params.items() if name not in replaced}

    def relayed(self, format: Format) -> "Route | None":
        """Returns the route as the relay takes it, if its provider may speak the format. An unknown server may."""
        if not self.relay:
            return replace(self, relay=True, base_url=url) if (url := self.native_urls.get(format.name)) else None
        is_hosted = format.conversion and self.base_url == providers.HOSTED_RELAYS.get(self.provider)
        return None if is_hosted and self.provider not in providers.NATIVE_FORMATS.get(format.name, ()) else self


@dataclass(frozen=True)
class Pasted:
    """Names the settings of a pasted LiteLLM config that make no route. Their values may be secrets."""

    path: Path | None = None
    ignored: Sequence[str] = ()
    sign_ins: Sequence[str] = ()
    """Ways of knowing a caller that only LiteLLM has. Client keys can take their place."""
    master_key_name: str = ""
    master_key: str = field(default="", repr=False)
    """As written, so it may name an environment variable."""

    def refusal(self, names: Sequence[str], remedy: str) -> ConfigError:
        keys = ", ".join(dict.fromkeys(name.rpartition(".")[2] for name in names))
        return ConfigError(
            f"{self.path}: these settings guard access, and this proxy would not enforce them: {', '.join(names)}. "
            f"{remedy}. To start without them, remove them or add `{ACCEPTED}: [{keys}]` to the file."
        )


@dataclass
class Routes:
    deployments: dict[str, list[Route]] = field(default_factory=dict)
    """The file's entries by `model_name`, which may hold a wildcard, in the order of trial."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    fallbacks: Mapping[str, list[str]] = field(default_factory=dict)
    pasted: Pasted = field(default_factory=Pasted)
    upstream: Route | None = None
    hosted: dict[str, Route] = field(default_factory=dict)
    """By provider, those that need no entry of their own."""
    homes: Mapping[str, Route] = field(default_factory=dict)
    """With no flags: by format, the route to the provider whose format it is."""

    def __post_init__(self) -> None:
        self._resolve = lru_cache(maxsize=1024)(self._with_fallbacks)

    @property
    def configured(self) -> list[Route]:
        """Returns every route, with its wildcards still open."""
        listed = [route for routes in self.deployments.values() for route in routes if not is_open(route)]
        return [*listed, *self.hosted.values(), *filter(None, [self.upstream])]

    @property
    def names(self) -> list[str]:
        return [name for name in (*self.deployments, *self.aliases) if "*" not in name]

    @property
    def holds_keys(self) -> bool:
        """Tells whether the proxy spends keys of its own. On a translated route, LiteLLM may find some by itself."""
        translated = {route.provider for route in self.configured if not route.relay}
        return bool(translated - providers.SELF_HOSTED) or any(route.secrets for route in self.configured)

    def default_for(self, format: Format) -> Route | None:
        """Returns the route for a request in this format that names no model."""
        everything = (route for route in self.deployments.get("*", ()) if route.relay)
        speaking = (route for route in self.configured if format.name in route.native_urls)
        choices = (self.homes.get(format.name), self.upstream, *everything, self.hosted.get("openai"), *speaking)
        return next(filter(None, choices), None)

    def only(self, format: Format) -> Route | None:
        """Returns the route that takes every name, if there is no other."""
        if (home := self.homes.get(format.name)) and self.hosted.keys() <= {"openai", home.provider}:
            return home
        wildcards = [route for route in self.configured if "*" in route.name]
        return wildcards[0] if wildcards == [self.default_for(CHAT)] and not self.names else None

    def resolve(self, model: str, format: Format = CHAT) -> list[Route]:
        """Returns the routes to try, in order."""
        found = self._resolve(model, format) if len(model) <= _LONGEST_NAME else ()
        if routes := [route for route in found if route.key or route.caller_vendor in ("", format.vendor)]:
            return routes
        problem = f"No route leads to the model {model[:_LONGEST_NAME]!r}; {self.hint(model[:_LONGEST_NAME])}."
        raise NotFoundError(problem, code="model_not_found", param="model")

    def _with_fallbacks(self, model: str, format: Format) -> tuple[Route, ...]:
        if (home := self.homes.get(format.name)) and (named := providers.split_model(model))[0] in ("", home.provider):
            return (replace(home, name=model, model=named[1]),)
        rules = (model, self.aliases.get(model, model), *_matching(self.fallbacks, model))
        others = next((self.fallbacks[name] for name in rules if name in self.fallbacks), [])
        unique: dict[tuple[str, str | None], Route] = {}
        for name in [model, *others] if self.find(model) else ():
            for route in self.find(name):
                unique.setdefault((route.identity, route.key), route)
        return tuple(unique.values())

    def find(self, model: str) -> list[Route]:
        """Returns the routes under a name, without its fallbacks."""
        name = self.aliases.get(model, model)
        if "*" not in name and name in self.deployments:
            return [replace(route, name=model) for route in self.deployments[name]]
        for pattern in _matching(self.deployments, name):
            filled = (self._filled(route, model, captured_by(pattern, name)) for route in self.deployments[pattern])
            if routes := list(filter(None, filled)):
                return routes
        if self.upstream:
            return [replace(self.upstream, name=model, model=name)]
        return [] if self.deployments else list(filter(None, [self._hosted_route(model, model)]))

    def _filled(self, route: Route, name: str, captured: str) -> Route | None:
        if is_open(route):
            return self._hosted_route(name, captured)
        if "*" in route.model and not route.relay and not _PLAIN_NAME.fullmatch(captured):
            return None
        if route.base_url in (None, providers.HOSTED_RELAYS.get(route.provider)):
            # As in LiteLLM, a bare "*" takes "openai/gpt-4o" as well as "gpt-4o".
            captured = captured.removeprefix(f"{route.provider}/")
        return replace(route, name=name, model=route.model.replace("*", captured, 1))

    def _hosted_route(self, name: str, wanted: str) -> Route | None:
        provider, model = providers.split_model(wanted)
        is_allowed = provider in self.hosted and _PLAIN_NAME.fullmatch(model)
        return replace(self.hosted[provider], name=name, model=model) if is_allowed else None

    def hint(self, model: str) -> str:
        """Says how a name that has no route could get one."""
        names = {name.lower(): name for name in self.names}
        if nearest := get_close_matches(model.lower(), names, n=1):
            return f"did you mean {names[nearest[0]]!r}? Or add it to model_list in the routes file"
        if self.deployments:
            return "add it to model_list in the routes file"
        provider = providers.split_model(model)[0]
        needs_no_key = {"", *(name for name, route in self.hosted.items() if route.key), *providers.SELF_HOSTED}
        export = "" if provider in needs_no_key else f"set {providers.key_variables(provider)[0]}, or "
        return f"{export}start the proxy with --upstream URL, or with --routes FILE and the model in its model_list"


def is_open(route: Route) -> bool:
    """Tells whether the route is `model: "*"`, which leaves even the provider to the caller."""
    return route.model == "*" and not route.provider


def captured_by(pattern: str, name: str) -> str:
    """Returns what the pattern's wildcard stands for in the name, or an empty text if it does not match."""
    before, star, after = pattern.partition("*")
    matches = star and name.startswith(before) and name.endswith(after)
    return name[len(before) : len(name) - len(after)] if matches else ""


def _matching(patterns: Mapping[str, object], name: str) -> list[str]:
    return sorted((pattern for pattern in patterns if captured_by(pattern, name)), key=len, reverse=True)
