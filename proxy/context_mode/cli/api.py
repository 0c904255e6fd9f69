"""Calls the running server's admin API for a command, so that only the server opens its stores."""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import click
import httpx
from pydantic import TypeAdapter, ValidationError

from context_mode.cli.flags import data_dir_flag, flag
from context_mode.cli.printing import echo_json, echo_lines, inert
from context_mode.errors import ConfigError, ContextModeError, RequestError
from context_mode.formats.message import Json
from context_mode.server.config import KEY_FILE, URL_FILE, VARIABLE, find_admin_key, is_loopback

Act = Callable[..., object]
Typed = TypeVar("Typed")

# Embedding a large document takes minutes.
TIMEOUT = httpx.Timeout(900, connect=5)
HOW_TO_CONNECT = "Start one with `context-mode serve`, or name a running one with --url or its --data-dir."


class Api:
    def __init__(self, url: str | None, data_dir: Path, tenant: str | None = None) -> None:
        self.url = _server_url(url, data_dir)
        try:
            key = find_admin_key(data_dir)
        except OSError as error:
            raise ConfigError(f"Cannot read {data_dir / KEY_FILE}: {error.strerror}. Set {VARIABLE}.") from None
        if not key:
            raise ConfigError(f"There is no admin key in {data_dir}. Set {VARIABLE}, or the server's --data-dir.")
        self._http = httpx.Client(
            base_url=f"{self.url}/context",
            headers={b"Authorization": f"Bearer {key}".encode()},
            params={"tenant": tenant} if tenant else None,
            timeout=TIMEOUT,
            trust_env=not is_loopback(httpx.URL(self.url).host),
        )

    def ask(self, kind: type[Typed], method: str, *path: str, **request: Any) -> Typed:
        """Calls a route, and reads its answer as the type that the route returns."""
        try:
            return TypeAdapter(kind).validate_python(self._call(method, *path, **request))
        except ValidationError:
            raise ConfigError(f"The server at {self.url} is of another version. Use that version's command.") from None

    def _call(
        self, method: str, *path: str, query: Json | None = None, body: Json | None = None, **request: Any
    ) -> Json:
        """Calls a route and returns its JSON. Each part of `path` is one segment, whatever it holds."""
        target = "/".join(quote(part, safe="", errors="replace").replace(".", "%2E") for part in path)
        given = {name: value for name, value in (query or {}).items() if value is not None}
        if body is not None:
            request["content"] = json.dumps(body)
        try:
            response = self._http.request(method, target, params=given, **request)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise ConfigError(f"No server answers at {self.url} ({error}). {HOW_TO_CONNECT}") from None
        except httpx.TransportError as error:
            raise ContextModeError(f"The server at {self.url} broke off ({type(error).__name__}).") from None
        try:
            answer = dict(response.json())
            if response.is_success:
                return answer
            message, code, param = (answer["error"][name] for name in ("message", "code", "param"))
        except (ValueError, TypeError, KeyError):
            problem = f"{self.url} answered {response.status_code}, and is not a context-mode server."
            raise ConfigError(f"{problem} {HOW_TO_CONNECT}") from None
        kind = RequestError if response.is_client_error else ContextModeError
        raise kind(inert(str(message)), code=code, status=response.status_code, param=param)

    def close(self) -> None:
        self._http.close()


def _server_url(given: str | None, data_dir: Path) -> str:
    try:
        url = given or (data_dir / URL_FILE).read_text("utf-8-sig")
    except OSError:
        raise ConfigError(f"No server has run with the data folder {data_dir}. {HOW_TO_CONNECT}") from None
    url = url.strip().rstrip("/").removesuffix("/v1")
    try:
        if (parsed := httpx.URL(url)).scheme in ("http", "https") and parsed.host:
            return url
    except httpx.InvalidURL:
        pass
    raise ConfigError(f"{url!r} is not a server's address. Give --url one such as http://127.0.0.1:8787.")


def through_api(describe: Callable[[Any], Iterable[str]]) -> Callable[[Act], Callable[..., None]]:
    """Hands a command its `Api`, and prints the answer that it returns: as JSON, or as `describe` words it."""

    def decorate(act: Act) -> Callable[..., None]:
        @flag("--url", "The server's address. Default: the one noted in the data folder.", metavar="URL")
        @data_dir_flag
        @click.option("--json", "as_json", is_flag=True, help="Print the answer as JSON.")
        @wraps(act)
        def command(url: str | None, data_dir: Path, as_json: bool, tenant: str | None = None, **given: Any) -> None:
            api = Api(url, data_dir, tenant)
            click.get_current_context().call_on_close(api.close)
            answer = act(api, **given)
            fields: Any = asdict(answer) if is_dataclass(answer) and not isinstance(answer, type) else answer
            if as_json:
                echo_json(fields)
            else:
                echo_lines(describe(answer))
            if fields.get("failed"):
                raise SystemExit(1)

        return command

    return decorate


def tenant_option(command: Callable[..., None]) -> Callable[..., None]:
    return click.option("--tenant", help="The tenant, where the server has client keys.", metavar="NAME")(command)
