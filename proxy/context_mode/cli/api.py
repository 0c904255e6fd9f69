"""Calls the running server's admin API for a command, so that only the server opens its stores."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import click
import httpx
from pydantic import TypeAdapter, ValidationError

from context_mode.cli.flags import Decorator, data_dir_flag, flag, json_flag, together
from context_mode.cli.printing import as_json, echo, inert
from context_mode.errors import ConfigError, ContextModeError, RequestError
from context_mode.formats.message import Json
from context_mode.server.config import KEY_FILE, URL_FILE, VARIABLE, find_admin_key, is_loopback

Answer = TypeVar("Answer")

# Embedding a large document takes minutes.
TIMEOUT = httpx.Timeout(900, connect=5)
HOW_TO_CONNECT = "Start one with `context-mode serve`, or name a running one with --url or its --data-dir."

url_flag = flag("--url", "The server's address. Default: the one noted in the data folder.", metavar="URL")
tenant_flag = click.option("--tenant", help="The tenant, where the server has client keys.", metavar="NAME")


class Api:
    """A connection that lasts as long as the command."""

    def __init__(self, url: str | None, data_dir: Path, tenant: str | None = None) -> None:
        self.url = _server_url(url, data_dir)
        self.result: object = None
        """What `--json` prints. It is the last answer, unless the command puts its own report here."""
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
        click.get_current_context().call_on_close(self._http.close)

    def ask(
        self, kind: type[Answer], method: str, *path: str, body: Json | bytes = b"", headers: Any = None, **query: Any
    ) -> Answer:
        """Calls a route, and reads its answer as `kind`. Each part of `path` is one segment, whatever it holds."""
        if not all(path):
            raise click.UsageError("An id or a name is empty.")
        target = "/".join(quote(part, safe="", errors="replace").replace(".", "%2E") for part in path)
        given = {name: value for name, value in query.items() if value is not None}
        content = body if isinstance(body, bytes) else json.dumps(body)
        try:
            response = self._http.request(method, target, params=given, content=content, headers=headers)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise ConfigError(f"No server answers at {self.url} ({error}). {HOW_TO_CONNECT}") from None
        except httpx.TransportError as error:
            raise ContextModeError(f"The server at {self.url} broke off ({type(error).__name__}).") from None
        try:
            if response.is_success:
                self.result = answer = TypeAdapter(kind).validate_python(dict(response.json()))
                return answer
            message, code, param = (response.json()["error"][name] for name in ("message", "code", "param"))
        except ValidationError:
            raise ConfigError(f"The server at {self.url} is of another version. Use that version's command.") from None
        except (ValueError, TypeError, KeyError):
            problem = f"{self.url} answered {response.status_code}, and is not a context-mode server."
            raise ConfigError(f"{problem} {HOW_TO_CONNECT}") from None
        failure = RequestError if response.is_client_error else ContextModeError
        raise failure(inert(str(message)), code=code, status=response.status_code, param=param)


def _server_url(given: str | None, data_dir: Path) -> str:
    try:
        url = (given or (data_dir / URL_FILE).read_text("utf-8-sig")).strip().rstrip("/").removesuffix("/v1")
    except OSError:
        raise ConfigError(f"No server has run with the data folder {data_dir}. {HOW_TO_CONNECT}") from None
    with suppress(httpx.InvalidURL):
        if (parsed := httpx.URL(url)).scheme in ("http", "https") and parsed.host:
            return url
    raise ConfigError(f"{url!r} is not a server's address. Give --url one such as http://127.0.0.1:8787.")


def api_command(group: click.Group | None, usage: str, *parameters: Decorator) -> Decorator:
    """Makes a command of a function that takes an `Api` and gives the lines to print.

    `usage` is its name and its text arguments, such as "requests SESSION [WORDS]". It fails if its report lists
    anything under `failed`.
    """
    name, *words = usage.split()
    arguments = [click.argument(word.strip("[]").lower(), required=word[0] != "[") for word in words]

    def decorate(act: Callable[..., Iterable[str]]) -> Any:
        @wraps(act)
        def command(url: str | None, data_dir: Path, is_json: bool, tenant: str | None = None, **given: Any) -> None:
            api = Api(url, data_dir, tenant)
            lines = list(act(api, **given))
            echo(*([as_json(api.result)] if is_json else lines))
            if isinstance(api.result, dict) and api.result.get("failed"):
                raise SystemExit(1)

        register = group.command(name) if group else click.command(name)
        return together(register, *arguments, *parameters, url_flag, data_dir_flag, json_flag)(command)

    return decorate


def limit_flag(default: int) -> Decorator:
    return click.option("--limit", type=click.IntRange(1, 1000), default=default, show_default=True, help="How many.")


def failure_of_one(error: RequestError, *shared_causes: str) -> str:
    """Returns why one item of many was refused. Raises the error if its cause would refuse all the others too."""
    if {error.code, error.param} & {"invalid_admin_key", "unknown_route", *shared_causes}:
        raise error
    return str(error)
