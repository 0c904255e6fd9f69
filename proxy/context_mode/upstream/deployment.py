"""Makes one entry of a LiteLLM `model_list` into a route. A mistake raises `ConfigError` naming the key and its fix."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any
from urllib.parse import urlsplit

from pydantic import TypeAdapter, ValidationError

from context_mode.context.settings import Seconds, Tokens
from context_mode.errors import ConfigError
from context_mode.formats.events import as_object, as_objects, without
from context_mode.formats.message import Json
from context_mode.upstream import providers
from context_mode.upstream.routes import Route

_ENTRY = ("model_name", "litellm_params", "model_info")
_CONNECTION = frozenset(
    {"model", "custom_llm_provider", "api_base", "base_url", "api_key", "organization", "timeout"}
    | {"extra_headers", "headers", "base_model"}
)
# LiteLLM's balancing, retries and budgets. They have no effect here, and must not be taken for body fields.
_ROUTER = frozenset(
    {"rpm", "tpm", "weight", "order", "tags", "max_retries", "num_retries", "max_parallel_requests", "region_name"}
    | {"stream_timeout", "cooldown_time", "max_budget", "budget_duration", "guardrails", "fallbacks"}
)
_LITELLM_ONLY = frozenset(
    {"drop_params", "additional_drop_params", "allowed_openai_params", "cache_control_injection_points", "api_version"}
)
_BODY = frozenset({"extra_body", "temperature", "max_tokens", "reasoning_effort", "api_type", "num_ctx", "model_id"})
_INFO = frozenset(
    {"translate", "base_model", "max_input_tokens", "max_output_tokens", "max_tokens", "context_window"}
    | {"input_cost_per_token", "output_cost_per_token"}
)
# `max_tokens` is LiteLLM's old name for either limit, so it is not trusted to be the window.
_WINDOW_KEYS = ("max_input_tokens", "context_window")
_PRICE_NAME = re.compile("_cost.*token|token.*_cost")
_SECRET_NAME = re.compile(r"key|secret|token$|password|credential|authorization", re.IGNORECASE)


def read_deployment(entry: object, environ: Mapping[str, str], credentials: object = None) -> tuple[Route, Json]:
    """Returns the route, and by their paths the entry's settings that did not go into it."""
    fields = section(entry, "the entry", _ENTRY)
    if misplaced := min(fields.keys() & (_CONNECTION | _INFO), default=None):
        place = "model_info" if misplaced in _INFO else "litellm_params"
        raise ConfigError(f"{misplaced} belongs under {place}; move it there")
    given = section(fields.get("litellm_params"), "litellm_params", _CONNECTION | _ROUTER | _LITELLM_ONLY | _BODY)
    shared = {str(each.get("credential_name")): each.get("credential_values") for each in as_objects(credentials)}
    if (credential := given.pop("litellm_credential_name", None)) and str(credential) not in shared:
        raise ConfigError(f"litellm_credential_name {credential!r} is not in credential_list; add it there")
    params = _expand(as_object(credential and shared[str(credential)]) | given, environ, "litellm_params")
    info = _expand(section(fields.get("model_info"), "model_info", _INFO), environ, "model_info")
    route = _route(_name(_expand(fields.get("model_name"), environ, "model_name"), "model_name"), params, info, environ)
    used = (*route.info, *_CONNECTION, *route.params, "extra_body", "order")
    unused = {f"litellm_params.{key}": value for key, value in without(given, *used).items()}
    unused |= {f"model_info.{key}": info[key] for key in without(info, *route.info, "translate", *_WINDOW_KEYS)}
    return route, without(fields, *_ENTRY) | unused


def _route(name: str, params: Json, info: Json, environ: Mapping[str, str]) -> Route:
    provider, model = _provider_and_model(params)
    translate = _read(bool, info, "translate", "model_info")
    # Only Ollama's own API takes `num_ctx`.
    relay = provider in {*providers.HOSTED_RELAYS, *providers.SELF_HOSTED} and not translate and "num_ctx" not in params
    key = checked_key(params.get("api_key") or providers.usual_key(provider, environ), f"the key for {provider}")
    url = params.get("api_base") or params.get("base_url") or providers.usual_base_url(provider, environ)
    if provider in providers.SELF_HOSTED and not url:
        raise ConfigError("litellm_params.api_base is missing; write one such as http://localhost:8000/v1")
    if provider in providers.NEED_KEY and not key and url == providers.HOSTED_RELAYS.get(provider):
        variable = providers.key_variables(provider)[0]
        raise ConfigError(f"litellm_params.api_key is missing; add it, or export {variable}")
    url = checked_url(url, "litellm_params.api_base") if url else None
    if url and provider in providers.OLLAMA:
        url = url.removesuffix("/v1") + ("/v1" if relay else "")
    headers = {"openai-organization": params["organization"]} if params.get("organization") else {}
    for each in ("headers", "extra_headers"):
        headers |= _read(dict[str, str | int], params, each) or {}
    headers = {header.lower(): str(value).strip() for header, value in headers.items()}
    named = {**params, **headers, "api_key": key}
    secrets = (value for each, value in named.items() if isinstance(value, str) and _SECRET_NAME.search(each))
    extra_body = _read(dict[str, Any], params, "extra_body") or {}
    rest = without(params, *_CONNECTION, *_ROUTER, *(each for each in params if "_cost" in each))
    both = params | info
    priced = (each for each in both if _PRICE_NAME.search(each) and both[each] not in (None, ""))
    prices = {each: _read(float, both, each, "model_info") or 0.0 for each in priced}
    windows = [*(_read(Tokens, info, each, "model_info") for each in _WINDOW_KEYS), _read(Tokens, params, "num_ctx")]
    return Route(
        name=name,
        model=model,
        provider=provider,
        base_url=url,
        relay=relay,
        native_urls={"messages": providers.messages_url(url)} if provider == "anthropic" and not translate else {},
        window=next(filter(None, windows), None),
        timeout=_read(Seconds, params, "timeout"),
        key=key,
        secrets=tuple(dict.fromkeys(secret.removeprefix("Bearer ") for secret in secrets)),
        headers=headers,
        params=without(rest, *_LITELLM_ONLY, "extra_body") | extra_body if relay else rest,
        extra_body=extra_body,
        info=prices | ({"base_model": str(both["base_model"])} if both.get("base_model") else {}),
    )


def section(value: object, where: str, known: Collection[str]) -> Json:
    """Reads a mapping, and refuses a typo. LiteLLM has more keys, so only one very like a known key counts as one."""
    if not isinstance(value, dict | None):
        raise ConfigError(f"{where} must be a mapping, such as `{min(known)}: ...`")
    fields = {str(key): item for key, item in (value or {}).items()}
    for key in fields:
        nearest = [] if key in known else get_close_matches(key.lower(), known, n=1, cutoff=0.85)
        # Prices come in many near-identical kinds.
        if nearest and not (key.startswith(("input_cost_per_", "output_cost_per_")) and len(key) >= len(nearest[0])):
            raise ConfigError(f"unknown key {key!r} in {where}; did you mean {nearest[0]!r}?")
    return fields


def checked_url(url: object, where: str) -> str:
    try:
        parts = urlsplit(str(url).strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ConfigError(f"{where} is not a web address; write one such as http://localhost:8000/v1")
    if parts.username or parts.password:
        raise ConfigError(f"{where} holds a user name or password; give it as the key, or under extra_headers")
    return parts._replace(path=parts.path.rstrip("/").removesuffix("/chat/completions"), fragment="").geturl()


def checked_key(given: object, where: str) -> str | None:
    key = str(given or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(f"{where} holds a character that no key has; copy it again")
    return key or None


def _expand(value: Any, environ: Mapping[str, str], where: str) -> Any:
    """Replaces each `os.environ/NAME` with the variable's value."""
    if isinstance(value, dict):
        return {key: _expand(item, environ, f"{where}.{key}") for key, item in value.items()}
    if not (isinstance(value, str) and value.startswith("os.environ/")):
        return value
    if not environ.get(variable := value.removeprefix("os.environ/").strip()):
        raise ConfigError(f"{where} reads the environment variable {variable}, which is not set; export it")
    return environ[variable]


def _name(value: object, where: str) -> str:
    if not isinstance(value, str | int | float) or not str(value).strip():
        raise ConfigError(f"{where} is missing; write a name such as openai/gpt-4o")
    return str(value).strip()


def _read(kind: Any, fields: Json, key: str, where: str = "litellm_params") -> Any:
    """Returns a setting as the given type, or None if it is absent or empty."""
    try:
        return TypeAdapter(kind).validate_python(fields[key]) if fields.get(key) else None
    except ValidationError as error:
        raise ConfigError(f"{where}.{key}: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None


def _provider_and_model(params: Json) -> tuple[str, str]:
    name = _name(params.get("model"), "litellm_params.model")
    if given := params.get("custom_llm_provider"):
        name = f"{given}/{name.removeprefix(f'{given}/')}"
    prefix, slash, rest = name.partition("/")
    provider, model = providers.split_model(f"{prefix.lower()}/{rest}" if slash else name)
    if slash and not provider:
        nearest = get_close_matches(prefix.lower(), providers.provider_names(), n=1, cutoff=0.8)
        guess = f"did you mean {nearest[0]!r}? " if nearest else ""
        fix = f"{guess}For an OpenAI-compatible server write openai/{name}"
        raise ConfigError(f"litellm_params.model: unknown provider {prefix!r}; {fix}")
    if not provider and (params.get("api_base") or params.get("base_url")):
        return "openai", model
    if not provider and "*" in model and model != "*":
        raise ConfigError(f"litellm_params.model: a wildcard needs its provider, as in openai/{model}")
    return provider, model
