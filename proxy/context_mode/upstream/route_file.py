"""Makes the routes from the flags, the environment and a LiteLLM config file, which may be pasted whole."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from difflib import get_close_matches
from math import inf
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from context_mode.errors import ConfigError
from context_mode.formats.events import as_object, nested
from context_mode.formats.message import Json
from context_mode.upstream import providers
from context_mode.upstream.deployment import checked_key, checked_url, read_deployment, section
from context_mode.upstream.routes import ACCEPTED, UPSTREAM_KEY, Pasted, Route, Routes, is_open
from context_mode.yaml_files import load_yaml

_SECTIONS = ("model_list", "router_settings", "litellm_settings", "environment_variables", "credential_list", ACCEPTED)
_WITH_SETTINGS = ("litellm_settings", "router_settings")
_SETTINGS = ("fallbacks", "default_fallbacks", "model_group_alias", "drop_params")
_MASTER_VARIABLE = "LITELLM_MASTER_KEY"
# LiteLLM adds settings all the time, so they are known by their words and not from a list.
_SIGN_IN = re.compile(r"custom_auth|enable_\w+_auth|litellm_jwtauth")
_GUARD = re.compile(
    r"(?:default_)?guardrails|policy_attachments|prompt_injection_params"
    r"|(?:max|provider|tag|model_max)_(?:end_)?(?:user_)?budget(?:_id|_config)?|\w*pm_limit"
    r"|allowed_(?:ips|routes|regions)|admin_only_routes|role_permissions|team_id"
    r"|(?:blocked|banned)(?:_\w+_list)?|block_requests\w*|enforced?_\w+|global_max_parallel_requests"
)
# Filters of content and of callers that are switched on by name, in a list of callbacks or checks.
_HOOK_LISTS = ("callbacks", "optional_pre_call_checks")
_GUARDING_HOOK = re.compile(r"guard|moderation|injection|presidio|secrets|banned|blocked|safety|limit", re.IGNORECASE)
_OFF: tuple[object, ...] = (None, False, "", [], {}, "false", "False")


def load_routes(path: Path | None, upstream: str | None, environ: Mapping[str, str]) -> Routes:
    routes = _read_file(path, environ) if path else Routes()
    if upstream:
        parts, key = urlsplit(checked_url(upstream, "--upstream")), checked_key(environ.get(UPSTREAM_KEY), UPSTREAM_KEY)
        url = parts._replace(path=parts.path or "/v1").geturl()
        route = Route("*", "*", providers.provider_at(url) or "openai", url, takes_caller_key=not key)
        routes.upstream = replace(route, key=key, secrets=(key,)) if key else route
    if not (path or upstream) or any(is_open(route) for listed in routes.deployments.values() for route in listed):
        for provider in sorted(providers.provider_names() - providers.SELF_HOSTED):
            if providers.usual_key(provider, environ):
                entry = {"model_name": "*", "litellm_params": {"model": f"{provider}/*"}}
                routes.hosted[provider] = read_deployment(entry, environ)[0]
    if not (path or upstream):
        routes.hosted.setdefault("openai", _on_callers_key("openai", environ))
        # A client that has logged in at Anthropic keeps paying its own way.
        anthropic = routes.hosted.get("anthropic") or _on_callers_key("anthropic", environ)
        anthropic = replace(anthropic, caller_key_prefix="sk-ant-", caller_vendor="anthropic")
        routes.homes = {"responses": routes.hosted["openai"], "messages": anthropic}
    for name in [*routes.aliases.values(), *(name for names in routes.fallbacks.values() for name in names)]:
        if not routes.find(name):
            raise ConfigError(f"{path}: the fallback or alias {name!r} is not in model_list; {routes.hint(name)}")
    return routes


def _on_callers_key(vendor: str, environ: Mapping[str, str]) -> Route:
    given = providers.usual_base_url(vendor, environ)
    url = given and checked_url(given, f"{vendor.upper()}_API_BASE")
    url = providers.messages_url(url) if vendor == "anthropic" else url
    return Route("*", "*", vendor, url, takes_caller_key=True, caller_vendor=vendor)


def _read_file(path: Path, environ: Mapping[str, str]) -> Routes:
    document = load_yaml(path, holds_secrets=True)
    try:
        # A slip in the name of a section would drop its guards without a word.
        known = (*_SECTIONS, "general_settings", "guardrails")
        config = section({"model_list": document} if isinstance(document, list) else document, "the file", known)
        variables = {str(name): str(value) for name, value in as_object(config.get("environment_variables")).items()}
        given = {name: value for name, value in variables.items() if not value.startswith("os.environ/")}
        routes, unused = _read_models(config, {**environ, **given})
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    unused |= _unused(config, _SETTINGS)
    # No setting of an included file makes a route, but one may guard access.
    for name in _listed(config.get("include")):
        if (file := path.parent / name).is_file():
            settings = _unused(as_object(load_yaml(file, holds_secrets=True)), ())
            unused |= {f"include[{name}].{key}": value for key, value in settings.items()}
    routes.pasted = _pasted(path, unused, _listed(config.get(ACCEPTED)), variables)
    return routes


def _read_models(config: Json, environ: Mapping[str, str]) -> tuple[Routes, Json]:
    """Returns the routes, and by their paths the settings of their entries that were not used."""
    if not isinstance(entries := config.get("model_list"), list) or not entries:
        raise ConfigError("model_list must list at least one entry, each with model_name and litellm_params")
    # `callbacks` is LiteLLM's own, though it looks like a slip for `fallbacks`.
    sections = (section(config.get(name), name, (*_SETTINGS, "callbacks")) for name in _WITH_SETTINGS)
    settings = {key: value for each in sections for key, value in each.items()}
    routes, unused = Routes(aliases=_aliases(settings), fallbacks=_fallbacks(settings)), dict[str, Any]()
    orders = [nested(entry, "litellm_params", "order") for entry in entries]
    for at in sorted(range(len(entries)), key=lambda at: orders[at] if isinstance(orders[at], int) else inf):
        try:
            route, left = read_deployment(entries[at], environ, config.get("credential_list"))
        except ConfigError as error:
            raise ConfigError(f"model_list[{at}]: {error}") from None
        unused |= {f"model_list[{at}].{key}": value for key, value in left.items()}
        if "drop_params" in settings and not route.relay:
            route = replace(route, params={"drop_params": bool(settings["drop_params"]), **route.params})
        routes.deployments.setdefault(route.name, []).append(route)
    return routes, unused


def _unused(config: Json, used_settings: Collection[str]) -> Json:
    """Returns, by their paths, the settings outside `model_list` that have no effect on routes."""
    unused: Json = {}
    for name, value in config.items():
        if str(name).endswith("_settings") and isinstance(value, dict):
            used = used_settings if name in _WITH_SETTINGS else ()
            unused |= {f"{name}.{key}": setting for key, setting in value.items() if key not in used}
        elif name not in _SECTIONS:
            unused[str(name)] = value
    return unused


def _listed(value: Any) -> list[str]:
    return list(map(str, value if isinstance(value, list) else filter(None, [value])))


def _aliases(settings: Json) -> dict[str, str]:
    aliases = settings.get("model_group_alias") or {}
    if not isinstance(aliases, dict) or not all(aliases.values()):
        raise ConfigError("model_group_alias must give each alias a model, as in {gpt-4: smart}")
    return {str(alias): str(as_object(target).get("model", target)) for alias, target in aliases.items()}


def _fallbacks(settings: Json) -> dict[str, list[str]]:
    given = settings.get("fallbacks") or []
    rules = [{"*": settings.get("default_fallbacks") or []}, *(given if isinstance(given, list) else [given])]
    if not all(isinstance(rule, dict) and all(isinstance(to, list | str) for to in rule.values()) for rule in rules):
        raise ConfigError("fallbacks must be written as [{smart: [cheap, local]}]")
    return {str(name): _listed(names) for rule in rules for name, names in rule.items()}


def _pasted(path: Path, unused: dict[str, Any], accepted: Collection[str], variables: Mapping[str, str]) -> Pasted:
    """Sorts the unused settings, and raises `ConfigError` for a guard that nothing here can stand in for."""
    if _MASTER_VARIABLE in variables:
        unused = unused | {f"environment_variables.{_MASTER_VARIABLE}": variables[_MASTER_VARIABLE]}
    in_force = {
        name: key.strip().lower().replace("-", "_")
        for name, value in unused.items()
        if value not in _OFF and name not in accepted and (key := name.rpartition(".")[2]) not in accepted
    }
    if guards := [name for name, key in in_force.items() if _is_guard(key, unused[name])]:
        raise Pasted(path).refusal(guards, "Leave them to a LiteLLM proxy that stays on the way to the model")
    sign_ins = [name for name, key in in_force.items() if _SIGN_IN.fullmatch(key)]
    # A misspelt master key counts, since it was meant to guard the proxy all the same.
    spellings = ["master_key", _MASTER_VARIABLE.lower()]
    master = next((name for name, key in in_force.items() if get_close_matches(key, spellings, cutoff=0.9)), "")
    if (value := str(unused.get(master, ""))).startswith("os.environ/"):
        value = variables.get(value.removeprefix("os.environ/"), value)
    return Pasted(path, [name for name in unused if name not in (master, *sign_ins)], sign_ins, master, value)


def _is_guard(key: str, value: Any) -> bool:
    if key in _HOOK_LISTS:
        hooks = value if isinstance(value, list) else [value]
        return any(isinstance(hook, str) and _GUARDING_HOOK.search(hook) for hook in hooks)
    return bool(_GUARD.fullmatch(key))
