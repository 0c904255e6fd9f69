"""Reads a LiteLLM config file. What says nothing of routes goes to `pasted`, so that one can be pasted whole."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from context_mode.errors import ConfigError
from context_mode.formats.events import as_object, as_objects
from context_mode.formats.message import Json
from context_mode.upstream import providers
from context_mode.upstream.deployment import checked_key, checked_url, read_deployment, section, unused_in
from context_mode.upstream.pasted import ACCEPTED, Pasted
from context_mode.upstream.routes import UPSTREAM_KEY, Route, RouteFile, Routes, _is_open
from context_mode.yaml_files import load_yaml

_SECTIONS = ("model_list", "router_settings", "litellm_settings", "environment_variables", "credential_list")
# A slip in one of these names would drop its guards without a word.
_TOP = (*_SECTIONS, "general_settings", "guardrails", ACCEPTED)
_WITH_SETTINGS = ("litellm_settings", "router_settings")
_SETTINGS = ("fallbacks", "default_fallbacks", "model_group_alias", "drop_params")
# LiteLLM's own, though they look like slips for one of those.
_NO_TYPOS = ("callbacks",)


def read_route_file(path: Path, environ: Mapping[str, str]) -> RouteFile:
    document = load_yaml(path, holds_secrets=True)
    try:
        config = section({"model_list": document} if isinstance(document, list) else document, "the file", _TOP)
        file, unused = _read(config, environ)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    unused |= _unused(config) | _included(config, path)
    return replace(file, pasted=Pasted.of(path, unused, _listed(config.get(ACCEPTED)), _variables(config)))


def _read(config: Json, environ: Mapping[str, str]) -> tuple[RouteFile, Json]:
    """Returns the routes, and the settings of their entries that were not used."""
    if not isinstance(config.get("model_list"), list) or not config["model_list"]:
        raise ConfigError("model_list must list at least one entry, each with model_name and litellm_params")
    variables = _variables(config)
    environ = {**environ, **{name: value for name, value in variables.items() if not value.startswith("os.environ/")}}
    unused: Json = {}
    settings: Json = {}
    for name in _WITH_SETTINGS:
        settings |= section(config.get(name), name, (*_SETTINGS, *_NO_TYPOS))
    deployments: dict[str, list[Route]] = {}
    for at, entry in sorted(enumerate(config["model_list"]), key=lambda numbered: _order(numbered[1])):
        try:
            route = read_deployment(_with_credentials(entry, config), environ)
        except ConfigError as error:
            raise ConfigError(f"model_list[{at}]: {error}") from None
        unused |= {f"model_list[{at}].{key}": value for key, value in unused_in(entry, route).items()}
        if "drop_params" in settings and not route.relay:
            route = replace(route, params={"drop_params": bool(settings["drop_params"]), **route.params})
        deployments.setdefault(route.name, []).append(route)
    return RouteFile(deployments, _aliases(settings), _fallbacks(settings)), unused


def _variables(config: Json) -> dict[str, str]:
    return {str(name): str(value) for name, value in as_object(config.get("environment_variables")).items()}


def _unused(config: Json, used_settings: Collection[str] = _SETTINGS) -> Json:
    """Returns, by their paths, the settings outside `model_list` that have no effect on routes."""
    unused: Json = {}
    for name, value in config.items():
        if str(name).endswith("_settings") and isinstance(value, dict):
            used = used_settings if name in _WITH_SETTINGS else ()
            unused |= {f"{name}.{key}": setting for key, setting in value.items() if key not in used}
        elif name not in (*_SECTIONS, ACCEPTED):
            unused[str(name)] = value
    return unused


def _included(config: Json, path: Path) -> Json:
    """Returns the settings of included files. None makes a route, but one may guard access."""
    unused: Json = {}
    for name in _listed(config.get("include")):
        if (file := path.parent / name).is_file():
            settings = _unused(as_object(load_yaml(file, holds_secrets=True)), used_settings=())
            unused |= {f"include[{name}].{key}": value for key, value in settings.items()}
    return unused


def _listed(value: Any) -> list[str]:
    return list(map(str, value if isinstance(value, list) else filter(None, [value])))


def _order(entry: object) -> float:
    order = as_object(as_object(entry).get("litellm_params")).get("order")
    return order if isinstance(order, int) else float("inf")


def _with_credentials(entry: object, config: Json) -> object:
    params = dict(as_object(as_object(entry).get("litellm_params")))
    if not (name := params.pop("litellm_credential_name", None)):
        return entry
    for credential in as_objects(config.get("credential_list")):
        if credential.get("credential_name") == name:
            return as_object(entry) | {"litellm_params": as_object(credential.get("credential_values")) | params}
    raise ConfigError(f"litellm_credential_name {name!r} is not in credential_list; add it there")


def _aliases(settings: Json) -> dict[str, str]:
    aliases = settings.get("model_group_alias") or {}
    if not isinstance(aliases, dict) or not all(aliases.values()):
        raise ConfigError("model_group_alias must give each alias a model, as in {gpt-4: smart}")
    return {str(alias): str(as_object(target).get("model", target)) for alias, target in aliases.items()}


def _fallbacks(settings: Json) -> dict[str, list[str]]:
    given = settings.get("fallbacks") or []
    fallbacks = {}
    for rule in [{"*": settings.get("default_fallbacks") or []}, *(given if isinstance(given, list) else [given])]:
        if not isinstance(rule, dict) or not all(isinstance(names, list | str) for names in rule.values()):
            raise ConfigError("fallbacks must be written as [{smart: [cheap, local]}]")
        for name, names in rule.items():
            fallbacks[str(name)] = [names] if isinstance(names, str) else [str(other) for other in names]
    return fallbacks


def load_routes(path: Path | None, upstream: str | None, environ: Mapping[str, str]) -> Routes:
    file = read_route_file(path, environ) if path else RouteFile()
    unrouted = not path and not upstream
    takes_any = any(_is_open(route) for routes in file.deployments.values() for route in routes)
    hosted = _hosted(environ) if unrouted or takes_any else {}
    if unrouted and "openai" not in hosted:
        url = checked_url(providers.usual_base_url("openai", environ), "OPENAI_API_BASE")
        hosted["openai"] = Route("*", "*", base_url=url, takes_caller_key=True, caller_vendor="openai")
    homes = {"responses": hosted["openai"], "messages": _anthropic(hosted, environ)} if unrouted else {}
    routes = Routes(file, _upstream(upstream, environ) if upstream else None, hosted, homes)
    for name in [*file.aliases.values(), *(name for names in file.fallbacks.values() for name in names)]:
        if not routes._find(name):
            raise ConfigError(f"{path}: the fallback or alias {name!r} is not in model_list; {routes._hint(name)}")
    return routes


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
