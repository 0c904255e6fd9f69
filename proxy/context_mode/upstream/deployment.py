"""One entry of a LiteLLM `model_list`, made into a route. A mistake raises `ConfigError` naming the key and its fix."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any
from urllib.parse import urlsplit

from pydantic import TypeAdapter, ValidationError

from context_mode.context.settings import Seconds, Tokens
from context_mode.errors import ConfigError
from context_mode.formats.events import as_object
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
_SECRET_NAME = re.compile(r"key|secret|token$|password|credential|authorization", re.IGNORECASE)


def read_deployment(entry: object, environ: Mapping[str, str]) -> Route:
    fields = section(entry, "the entry", _ENTRY)
    name = _text(_expand(fields.get("model_name"), environ, "model_name"), "model_name")
    params, info = (
        _expand(section(fields.get(key), key, known), environ, key)
        for key, known in (("litellm_params", _CONNECTION | _ROUTER | _LITELLM_ONLY | _BODY), ("model_info", _INFO))
    )
    if key := min(fields.keys() & (_CONNECTION | _INFO), default=None):
        raise ConfigError(f"{key} belongs under {'model_info' if key in _INFO else 'litellm_params'}; move it there")
    provider, model = _provider_and_model(params)
    base_url = params.get("api_base") or params.get("base_url") or providers.usual_base_url(provider, environ)
    translate = _read(bool, info.get("translate", False), "model_info.translate")
    # Only Ollama's own API takes `num_ctx`.
    relay = provider in {*providers.HOSTED_RELAYS, *providers.SELF_HOSTED} and not translate and "num_ctx" not in params
    key = checked_key(params.get("api_key") or providers.usual_key(provider, environ), f"the key for {provider}")
    headers = _headers(params)
    _check_reachable(provider, base_url, key)
    base_url = _base_url(provider, base_url, relay)
    extra_body: Json = _read(dict[str, Any], params.get("extra_body") or {}, "litellm_params.extra_body")
    return Route(
        name=name,
        model=model,
        provider=provider,
        base_url=base_url,
        relay=relay,
        native_urls={"messages": providers.messages_url(base_url)} if provider == "anthropic" and not translate else {},
        window=_window(params, info),
        timeout=_read(Seconds, params["timeout"], "litellm_params.timeout") if params.get("timeout") else None,
        key=key,
        secrets=_secrets({**params, **headers, "api_key": key}),
        headers=headers,
        params=_params(params, extra_body, relay),
        extra_body=extra_body,
        info=_prices(params | info),
    )


def unused_in(entry: Json, route: Route) -> dict[str, Any]:
    """Returns the settings of an entry that did not go into its route, by their paths."""
    used = {
        "litellm_params": {*_CONNECTION, *route.params, *route.info, "extra_body", "order", "litellm_credential_name"},
        "model_info": {*route.info, "translate", "max_input_tokens", "context_window"},
    }
    unused = {str(key): value for key, value in entry.items() if key not in _ENTRY}
    for name, keys in used.items():
        unused |= {f"{name}.{key}": value for key, value in as_object(entry.get(name)).items() if key not in keys}
    return unused


def section(value: object, where: str, known: Collection[str]) -> Json:
    """Reads a mapping, and refuses a typo.

    LiteLLM has more keys than are known here, so only one that is very like a known key counts as a typo.
    """
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise ConfigError(f"{where} must be a mapping, such as `{min(known)}: ...`")
    for key in map(str, value):
        nearest = [] if key in known else get_close_matches(key.lower(), known, n=1, cutoff=0.85)
        # Prices come in many near-identical kinds.
        if nearest and not (key.startswith(("input_cost_per_", "output_cost_per_")) and len(key) >= len(nearest[0])):
            raise ConfigError(f"unknown key {key!r} in {where}; did you mean {nearest[0]!r}?")
    return {str(key): item for key, item in value.items()}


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
    if isinstance(value, dict):
        return {key: _expand(item, environ, f"{where}.{key}") for key, item in value.items()}
    if isinstance(value, str) and value.startswith("os.environ/"):
        variable = value.removeprefix("os.environ/").strip()
        if not environ.get(variable):
            raise ConfigError(f"{where} reads the environment variable {variable}, which is not set; export it")
        return environ[variable]
    return value


def _text(value: object, where: str) -> str:
    if not isinstance(value, str | int | float) or not str(value).strip():
        raise ConfigError(f"{where} is missing; write a name such as openai/gpt-4o")
    return str(value).strip()


def _read(kind: Any, value: object, where: str) -> Any:
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        raise ConfigError(f"{where}: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None


def _provider_and_model(params: Json) -> tuple[str, str]:
    name = _text(params.get("model"), "litellm_params.model")
    if given := params.get("custom_llm_provider"):
        name = f"{given}/{name.removeprefix(f'{given}/')}"
    prefix, slash, rest = name.partition("/")
    provider, model = providers.split_model(f"{prefix.lower()}/{rest}" if slash else name)
    if slash and not provider:
        nearest = get_close_matches(prefix.lower(), providers.provider_names(), n=1, cutoff=0.8)
        fix = f"did you mean {nearest[0]!r}? " if nearest else ""
        raise ConfigError(
            f"litellm_params.model: unknown provider {prefix!r}; {fix}"
            f"For an OpenAI-compatible server write openai/{name}"
        )
    if not provider and (params.get("api_base") or params.get("base_url")):
        return "openai", model
    if not provider and "*" in model and model != "*":
        raise ConfigError(f"litellm_params.model: a wildcard needs its provider, as in openai/{model}")
    return provider, model


def _check_reachable(provider: str, base_url: str | None, key: str | None) -> None:
    if provider in providers.SELF_HOSTED and not base_url:
        raise ConfigError("litellm_params.api_base is missing; write one such as http://localhost:8000/v1")
    if provider in providers.NEED_KEY and not key and base_url == providers.HOSTED_RELAYS.get(provider):
        raise ConfigError(
            f"litellm_params.api_key is missing; add it, or export {providers.key_variables(provider)[0]}"
        )


def _base_url(provider: str, given: str | None, relay: bool) -> str | None:
    if not given:
        return None
    url = checked_url(given, "litellm_params.api_base")
    return url.removesuffix("/v1") + ("/v1" if relay else "") if provider in providers.OLLAMA else url


def _window(params: Json, info: Json) -> int | None:
    # In `model_info`, `max_tokens` is LiteLLM's old name for either limit, so it is not trusted to be the window.
    for where, source, key in (
        ("model_info", info, "max_input_tokens"),
        ("model_info", info, "context_window"),
        ("litellm_params", params, "num_ctx"),
    ):
        if source.get(key):
            return int(_read(Tokens, source[key], f"{where}.{key}"))
    return None


def _headers(params: Json) -> dict[str, str]:
    given = {"openai-organization": params["organization"]} if params.get("organization") else {}
    for key in ("headers", "extra_headers"):
        given |= _read(dict[str, str | int], params.get(key) or {}, f"litellm_params.{key}")
    return {name.lower(): str(value).strip() for name, value in given.items()}


def _secrets(values: Json) -> tuple[str, ...]:
    found = (value for name, value in values.items() if isinstance(value, str) and _SECRET_NAME.search(name))
    return tuple(dict.fromkeys(value.removeprefix("Bearer ") for value in found))


def _params(params: Json, extra_body: Json, relay: bool) -> Json:
    rest = {key: value for key, value in params.items() if key not in _CONNECTION | _ROUTER and "_cost" not in key}
    if not relay:
        return rest
    return {key: value for key, value in rest.items() if key not in _LITELLM_ONLY and key != "extra_body"} | extra_body


def _prices(given: Json) -> Json:
    prices = {key: _read(float, value, key) for key, value in given.items() if "_cost" in key and "token" in key}
    return prices | ({"base_model": str(given["base_model"])} if given.get("base_model") else {})
