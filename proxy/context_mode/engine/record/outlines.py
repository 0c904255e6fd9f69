"""Describes the two prompts of a request to the model of the cache: the proxy's and the client's own."""

from collections.abc import Sequence

from context_mode.costs.cache_model import LOOK_BACK, Outline
from context_mode.engine.turn import Prepared, Turn
from context_mode.formats.entries import KnownMessages, read_message
from context_mode.formats.markers import breakpoint_stops, marker_stops
from context_mode.formats.message import SYSTEM_ROLES, Json, Message, digest_of
from context_mode.formats.request import Request


def proxy_outline(turn: Turn, prepared: Prepared, body: Json, markers: str | None, known: KnownMessages) -> Outline:
    """Outlines `body`, which is the prepared one as it goes upstream. `markers` says whose markers count."""
    transcript, prompt = turn.transcript, prepared.prompt
    history = (
        transcript.messages[at] if at is not None and entry is transcript.raw[at] else read_message(entry, known)
        for at, entry in prompt.history
    )
    messages = [*(read_message(entry, known) for entry in prompt.system), *history]
    return _outline(turn, Request(body, None, turn.request.format), messages, markers)


def client_outline(turn: Turn, markers: str | None, known: KnownMessages) -> Outline:
    if turn.given:
        return _outline(turn, turn.given, [read_message(entry, known) for entry in turn.given.messages], markers)
    return _outline(turn, turn.request, [*turn.transcript.system, *turn.transcript.messages], markers)


def _outline(turn: Turn, request: Request, messages: Sequence[Message], markers: str | None) -> Outline:
    tokenizer = turn.transcript.tokenizer
    start = next((at for at, message in enumerate(messages) if message.role not in SYSTEM_ROLES), len(messages))
    system, history = messages[:start], messages[start:]
    stops = None
    if markers:
        found = (marker_stops if markers == "anthropic" else breakpoint_stops)(request.format, request.body)
        stops = {min(max(0, stop - start), len(history)): is_long for stop, is_long in found.items()}
    replies = [message.role == "assistant" for message in history]
    return Outline(
        lead=digest_of(*request.schemas, *(message.digest for message in system))[:12],
        lead_tokens=request.schema_tokens(tokenizer) + sum(message.size(tokenizer) for message in system),
        digests=[message.digest for message in history],
        sizes=[message.size(tokenizer) for message in history],
        requests=[at for at in range(1, len(history)) if replies[at] and not replies[at - 1]],
        markers=stops,
        look_back=LOOK_BACK[markers],
    )
