"""Runs the proxy's engine inside your own program, as `ContextManager`."""

import asyncio
import json
import logging
import secrets
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Protocol, Self

from pydantic import TypeAdapter, ValidationError

from context_mode.context.policy import WindowSize
from context_mode.context.recall_tool import without_recall_tool
from context_mode.engine.config import Config
from context_mode.engine.engine import Engine
from context_mode.engine.options import Options, mode_named
from context_mode.engine.standalone import DEFAULT_MODEL, EngineThread, own_caller
from context_mode.errors import ConfigError, RequestError
from context_mode.formats.chat import check_message
from context_mode.formats.message import RESULT_ROLES, SYSTEM_ROLES, Json
from context_mode.formats.request import Request
from context_mode.sessions.keys import DEFAULT_TENANT

log = logging.getLogger(__name__)

ROLES = sorted({"user", "assistant", *SYSTEM_ROLES, *RESULT_ROLES})

Content = str | Iterable[Mapping[str, Any]] | None


class MessageObject(Protocol):
    """A message object, such as the `message` of a choice from the `openai` client."""

    def model_dump(self) -> Any: ...


class ContextManager:
    """Keeps the whole history of one conversation, and builds requests from it that fit the model's window.

    With no arguments it needs no key, network or server. `docs/python.md` describes each argument.
    """

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        *,
        window: int | str | None = None,
        policy: str | None = None,
        policies: str | PathLike[str] | None = None,
        summary: Literal["extractive", "model"] | None = None,
        upstream: str | None = None,
        api_key: str | None = None,
        data_dir: str | PathLike[str] | None = None,
        redis_url: str | None = None,
        chroma_url: str | None = None,
    ) -> None:
        config = Config(
            upstream=upstream and str(upstream),
            window=_window(window),
            policies=_path(policies),
            redis_url=redis_url,
            chroma_url=chroma_url,
            calls_models=_calls_models(summary, upstream),
        )
        if folder := _path(data_dir):
            config = replace(config, data_dir=folder)
        self._model = model
        self._history: list[Json] = []
        self._thread: EngineThread | None = EngineThread.shared(config, temporary=not folder)
        engine = self._thread.engine
        engine.policies.choose(policy, model)
        # Managers share an engine, but one with temporary state must not find another's compactions.
        tenant = DEFAULT_TENANT if folder or redis_url else secrets.token_hex(8)
        self._options = Options(tenant, policy=policy or "")
        if config.calls_models:
            self._options = replace(self._options, caller=own_caller(engine, api_key))

    @property
    def messages(self) -> list[dict[str, Any]]:
        """A copy of the whole history."""
        return list(_copied(self._history))

    def add_message(
        self, role: str | Mapping[str, Any] | MessageObject, content: Content = None, **fields: Any
    ) -> None:
        """Appends a message: a role with its content and other fields, or a whole message in place of the role."""
        given = {"role": role} if isinstance(role, str) else _copied(role)
        if not isinstance(given, dict):
            raise RequestError("add_message takes a role and its content, or one whole message.")
        message = given | _copied({"content": given.get("content") if content is None else content, **fields})
        check_message(message, len(self._history))
        message["role"] = message["role"].lower()
        if message["role"] not in ROLES:
            raise RequestError(f"There is no role {message['role']!r}; the roles are {', '.join(ROLES)}.")
        if message["content"] is None and message["role"] != "assistant":
            raise RequestError(f"A {message['role']} message needs content.")
        self._history.append(message)

    def build_request(self, prompt: Content = None, mode: str | None = None, **fields: Any) -> dict[str, Any]:
        """Returns the arguments of `client.chat.completions.create` for the history, with `prompt` as a user message.

        The prompt is not added to the history: add it with the reply, once the call has succeeded. Leave it out to
        send the history as it stands, as in a tool loop. `fields`, such as `tools` and `max_tokens`, are counted
        against the window and go into the request.
        """
        return self._submit(prompt, mode, fields).result()

    async def abuild_request(self, prompt: Content = None, mode: str | None = None, **fields: Any) -> dict[str, Any]:
        """Does what `build_request` does, without blocking the event loop."""
        return await asyncio.wrap_future(self._submit(prompt, mode, fields))

    def close(self) -> None:
        """Stops the engine and removes temporary state, unless another manager still uses them."""
        self._thread = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def _submit(self, prompt: Content, mode: str | None, fields: Json) -> Future[Json]:
        if not (running := self._thread):
            raise RequestError("This manager is closed. Make a new one, and add this one's `messages` to it.")
        if not running.thread.is_alive():
            raise ConfigError("This manager was made before the process forked. Make one in each worker.")
        if "messages" in fields:
            raise RequestError("The messages come from the history. Add them with add_message.")
        asked = [] if prompt is None else [{"role": "user", "content": _copied(prompt)}]
        if not (messages := [*self._history, *asked]):
            raise RequestError("There is nothing to send. Give a prompt, or call add_message first.")
        request = Request.read({"model": self._model, "messages": messages} | _copied(fields))
        options = replace(self._options, mode=mode_named(str(mode)) if mode else None)
        return asyncio.run_coroutine_threadsafe(self._fitted(running.engine, request, options), running.loop)

    async def _fitted(self, engine: Engine, request: Request, options: Options) -> Json:
        body = request.body
        if built := await engine.build(request, options):
            turn, prepared = built
            # The proxy would learn the window from the model's refusal, which never comes back here.
            if prepared.target.limits.window is None:
                raise ConfigError(f"The window of {request.model!r} is not known. Give it, as in window=8192.")
            if turn.fallbacks:
                log.warning("context-mode fell back: %s", ", ".join(turn.fallbacks.names))
            body = prepared.body
            if prepared.offers_tool:
                # Only the proxy sees the model's calls, so only it can answer that one.
                body = without_recall_tool(body)
        return dict(_copied(body))


def _copied(value: object) -> Any:
    """Returns it as plain JSON values that share nothing with the original."""
    try:
        return json.loads(json.dumps(value, default=_plain))
    except (TypeError, ValueError) as error:
        raise RequestError(f"Messages and fields must be made of JSON values: {error}.") from None


def _plain(value: object) -> object:
    if dump := getattr(value, "model_dump", None):
        return dump(mode="json", exclude_unset=True, exclude_none=True)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    raise TypeError(f"{type(value).__name__} is not one")


def _window(window: int | str | None) -> int | None:
    try:
        return None if window is None else int(TypeAdapter(WindowSize).validate_python(window))
    except ValidationError as error:
        raise ConfigError(f"window: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None


def _calls_models(summary: str | None, upstream: str | None) -> bool:
    writer = summary.lower() if summary else "model" if upstream else "extractive"
    if writer not in {"model", "extractive"}:
        raise ConfigError(f"summary must be 'extractive' or 'model', not {summary!r}.")
    return writer == "model"


def _path(path: str | PathLike[str] | None) -> Path | None:
    return Path(path).expanduser().absolute() if path else None
