"""Prints the admin API's answers about requests as lines for a terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from context_mode.admin.request_types import (
    FALLBACK_WORDS,
    ClientMessage,
    MessageRow,
    Preview,
    PromptMessage,
    RequestDetail,
    RequestList,
    RequestRow,
)
from context_mode.cli.printing import opening, section, table
from context_mode.cli.totals import trial
from context_mode.context.material.listing import Listing

SHORT_OPENING = 50
LAYERS = {"constraints": "instructions and pins", "memory": "summary", "tail": "recent messages", "recall": "recalled"}


def request_list(answer: RequestList) -> Iterator[str]:
    rows = (
        (
            *(row.id, row.messages, row.status, row.route, row.tokens_before, row.tokens_after),
            *(row.rating, opening(row.opening, SHORT_OPENING), _remarks(row)),
        )
        for row in answer.requests
    )
    headings = ("request", "message", "status", "route", "before", "after", "rating", "text", "reason")
    return table(headings, rows, "No requests.")


def _remarks(row: RequestRow) -> str:
    return ", ".join([opening(row.error) or row.reason + " (compacted)" * row.compacted, *row.fallbacks])


def comparison(answer: RequestDetail | Preview) -> Iterator[str]:
    """Sets what the client sent beside the prompt that the proxy made of it."""
    request = answer if isinstance(answer, RequestDetail) else None
    if request and request.found:
        yield from (search.verdict for search in (request.found, request.shadow_found) if search)
        return
    yield f"mode {answer.mode}, route {answer.route}: {answer.reason}"
    if request and request.error:
        yield f"status {request.status}: {request.error}"
    if answer.layers is None:
        return
    if answer.seen:
        layers = ", ".join(f"{LAYERS[name]} {tokens:,}" for name, tokens in asdict(answer.layers).items())
        yield f"{answer.tokens_before:,} tokens became {answer.tokens_after:,} ({layers})"
    if answer.recall_reason:
        yield f"recall: {answer.recall_reason}"
    yield from (f"fallback {name}: {FALLBACK_WORDS.get(name, '')}" for name in answer.fallbacks)
    if request and request.shadow:
        yield from section("Not sent: what the policy would have done", trial(request.shadow))
    yield from material(answer.material)
    rows = ((_number(sent), sent.role, _fate(sent), opening(sent.text)) for sent in answer.sent)
    yield from section("The client sent", table(("message", "role", "fate", "text"), rows, "Nothing."))
    if answer.seen:
        yield from section("The prompt", (line for seen in answer.seen for line in message(seen)))


def material(listings: Sequence[Listing]) -> Iterator[str]:
    """Lists each long text, the messages that hold its versions, and why it was sent or not."""
    rows = [
        (
            opening(each.name, SHORT_OPENING),
            _numbers(each.positions),
            _numbers(each.shown),
            each.tokens,
            f"{each.fate.replace('_', ' ')}: {each.reason}",
        )
        for each in listings
    ]
    if rows:
        yield from section("Material", table(("name", "versions in messages", "sent", "tokens", "why"), rows, ""))


def _numbers(positions: Sequence[int]) -> str:
    return ", ".join(str(position + 1) for position in positions)


def _fate(sent: ClientMessage) -> str:
    in_part = sent.parts and not sent.whole and sent.fate != "shortened"
    fate = sent.fate.replace("_", " ") + " in part" * bool(in_part)
    return fate + ", without reasoning" * bool(sent.reasoning_left_out)


def _number(said: MessageRow) -> int | None:
    return None if said.position is None else said.position + 1


def message(said: MessageRow) -> Iterator[str]:
    yield f"[{said.role}]" if said.position is None else f"[message {_number(said)}, {said.role}]"
    blocks = said.blocks if isinstance(said, PromptMessage) else []
    yield from (block.text for block in blocks if not block.follows)
    yield said.text
    yield from (block.text for block in blocks if block.follows)
