"""Where each model name leads. A caller picks among the operator's routes, and can name no host or key of its own."""

import re
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from context_mode.errors import ConfigError, NotFoundError
from context_mode.formats import CHAT
from context_mode.formats.format import Format
from context_mode.upstream import providers
from context_mode.upstream.deployment import checked_key, checked_url, read_deployment
from context_mode.upstream.route import Route
from context_mode.upstream.route_file import RouteFile, read_route_file

__all__ = ["Route", "Routes"]

UPSTREAM_KEY = "CONTEXT_MODE_UPSTREAM_KEY"
_LONGEST_NAME = 512
# LiteLLM puts a model's name into URLs, and takes one that is a URL for the host.
_PLAIN_NAME = re.compile(r"(?!.*(?:\.\.|//|:/))\w[\w.:@/+-]*", re.ASCII)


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

    @classmethod
    def load(cls, path: Path | None, upstream: str | None, environ: Mapping[str, str]) -> "Routes":
        file = read_route_file(path, environ) if path else RouteFile()
        unrouted = not path and not upstream
        takes_any = any(_is_open(route) for routes in file.deployments.values() for route in routes)
        hosted = _hosted(environ) if unrouted or takes_any else {}
        if unrouted and "openai" not in hosted:
            url = checked_url(providers.usual_base_url("openai", environ), "OPENAI_API_BASE")
            hosted["openai"] = Route("*", "*", base_url=url, takes_caller_key=True, caller_vendor="openai")
        homes = {"responses": hosted["openai"], "messages": _anthropic(hosted, environ)} if unrouted else {}
        routes = cls(file, _upstream(upstream, environ) if upstream else None, hosted, homes)
        for name in [*file.aliases.values(), *(name for names in file.fallbacks.values() for name in names)]:
            if not routes._find(name):
                raise ConfigError(f"{path}: the fallback or alias {name!r} is not in model_list; {routes._hint(name)}")
        return routes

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


def _upstream(url: str, environ: Mapping[str, str]) -> Route:
    url, key = checked_url(url, "--upstream"), checked_key(environ.get(UPSTREAM_KEY), UPSTREAM_KEY)
    parts = urlsplit(url)
    url = parts._replace(path=parts.path or "/v1").geturl()
    provider = providers.provider_at(url) or "openai"
    return Route("*", "*", provider, url, takes_caller_key=not key, key=key, secrets=(key,) if key else ())


def _anthropic(hosted: Mapping[str, Route], environ: Mapping[str, str]) -> Route:
    """Returns the route to Anthropic. A client that has logged in there keeps paying its own way."""
    if route := hosted.get("anthropic"):
        return replace(route, caller_key_prefix=providers.ANTHROPIC_KEY_PREFIX, caller_vendor="anthropic")
    given = providers.usual_base_url("anthropic", environ)
    url = providers.messages_url(given and checked_url(given, "ANTHROPIC_API_BASE"))
    return Route("*", "*", "anthropic", url, takes_caller_key=True, caller_vendor="anthropic")


def _hosted(environ: Mapping[str, str]) -> dict[str, Route]:
    return {
        provider: read_deployment({"model_name": "*", "litellm_params": {"model": f"{provider}/*"}}, environ)
        for provider in sorted(providers.provider_names() - providers.SELF_HOSTED)
        if providers.usual_key(provider, environ)
    }
