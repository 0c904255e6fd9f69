"""Reads the `X-Context-*` headers of a request, and writes those of its response."""

from starlette.datastructures import Headers

from context_mode.context.policy import Mode
from context_mode.engine.engine import Completion
from context_mode.engine.options import Options, mode_named
from context_mode.engine.turn import UNMANAGED
from context_mode.errors import RequestError
from context_mode.server.access import Client
from context_mode.sessions.histories import HistoryPart
from context_mode.sessions.keys import session_of

LONGEST_VALUE = 256
SESSION_NAMES = ("x-context-session", "x-openwebui-chat-id", "x-litellm-session-id", "x-session-id")
SUB_AGENT_NAME = "x-claude-code-agent-id"
RESPONSE_HEADERS = tuple(
    f"X-Context-{name}" for name in ("Mode", "Route", "Session", "Request", "Tokens-Before", "Tokens-After", "Degraded")
)


def options_of(headers: Headers, client: Client) -> Options:
    given = {name.decode("latin-1"): value for name, value in headers.raw}

    def text(name: str) -> str:
        value = given.get(name, b"")
        if len(value) > LONGEST_VALUE:
            raise RequestError(f"The header {name} is longer than {LONGEST_VALUE} bytes.", code="header_too_long")
        # Escapes keep apart two names that differ only in bytes that are not UTF-8.
        return value.decode(errors="backslashreplace").strip()

    # A mistyped `off` is refused, since it would leave a private conversation in memory.
    if (memory := text("x-context-memory").lower()) not in {"", "on", "off"}:
        raise RequestError(f"X-Context-Memory takes on or off, not {memory!r}.", code="bad_memory_header")
    if (history := text("x-context-history").lower()) not in {"", HistoryPart.STORED, HistoryPart.REGENERATE}:
        problem = f"X-Context-History takes only stored or regenerate, not {history!r}."
        raise RequestError(problem, code="bad_history_header")
    session = next(filter(None, map(text, (*SESSION_NAMES, *client.caller.format.session_headers))), "")
    return Options(
        tenant=client.tenant,
        credential=client.credential,
        person=text("x-context-user"),
        project=text("x-context-project"),
        # A sub-agent has a history of its own, so it gets a session of its own.
        session=f"{session}.{agent}" if session and (agent := text(SUB_AGENT_NAME)) else session,
        resume=text("x-context-resume"),
        remembers=memory != "off",
        history_part=HistoryPart(history) if history else HistoryPart.ANY_PART,
        mode=mode_named(mode) if (mode := text("x-context-mode")) else None,
        policy=text("x-context-policy"),
        allowed_policies=client.policies,
        caller=client.caller,
    )


def headers_of(completion: Completion) -> dict[str, str]:
    turn, prepared = completion.turn, completion.prepared
    if cause := completion.unmanaged:
        return {"X-Context-Mode": Mode.OFF.value, "X-Context-Route": UNMANAGED, "X-Context-Degraded": cause.value}
    if completion.shadow is not None:
        values = (Mode.SHADOW.value, Mode.FULL.value, session_of(completion.shadow), completion.shadow)
        return {name: value for name, value in zip(RESPONSE_HEADERS, values, strict=False) if value}
    if turn is None or prepared is None:
        return {"X-Context-Mode": Mode.OFF.value, "X-Context-Route": Mode.FULL.value}
    sizes = (prepared.tokens_before, prepared.layers.total)
    given = (turn.mode.value, prepared.route, turn.session.id, turn.id, *sizes, ", ".join(turn.fallbacks.names))
    return {name: str(value) for name, value in zip(RESPONSE_HEADERS, given, strict=True) if value != ""}


def span_attributes(completion: Completion) -> dict[str, str | int]:
    """Returns what the response's headers say, under names such as `tokens_before`."""
    named = {name.removeprefix("X-Context-").lower(): value for name, value in headers_of(completion).items()}
    return {name.replace("-", "_"): int(value) if "tokens" in name else value for name, value in named.items()}
