"""Sends a prepared body to its model, and turns what comes back into the client's answer."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

from context_mode.context.policy import Policy
from context_mode.context.recall_tool import without_recall_tool
from context_mode.engine.models.windows import Windows, with_chosen_lifetime
from context_mode.engine.prepare.retriever import Retriever
from context_mode.engine.send.lookups import Lookups
from context_mode.engine.turn import Answered, Attempt, Prepared, Target, Turn
from context_mode.errors import UpstreamError
from context_mode.fallbacks import Fallback
from context_mode.formats.answer import Usage
from context_mode.formats.events import as_object, decode_json, encode_json, events_of
from context_mode.formats.format import Additions
from context_mode.formats.message import Json
from context_mode.formats.replies import Replies
from context_mode.formats.request import Request
from context_mode.upstream.caller import Caller
from context_mode.upstream.gateway import Gateway
from context_mode.upstream.reply import JSON_TYPE, STREAM_TYPE, Reply, send_with_additions, with_additions
from context_mode.upstream.routes import Route


def another_route_may_help(result: Reply | UpstreamError) -> bool:
    return isinstance(result, UpstreamError) or result.status in {408, 429} or result.status >= 500


def conformed(turn: Turn, prepared: Prepared) -> Json:
    """Returns the body with its provider's own rules applied."""
    additions = prepared.target.additions(turn, rewritten=prepared.prompt.changed, stable=prepared.stable)
    return with_additions(prepared.body, additions, prepared.target.refused)[0]


@dataclass(frozen=True)
class Sender:
    gateway: Gateway
    retriever: Retriever
    windows: Windows

    async def send(self, turn: Turn, prepared: Prepared) -> Attempt:
        # A summary call may have met a refusal while this request was being prepared.
        if (refused := self.windows.refused(turn, prepared.target.route)) - prepared.target.refused:
            prepared = replace(prepared, target=replace(prepared.target, refused=refused))
        prepared = await with_chosen_lifetime(turn, prepared)
        target, hidden_usage, sent_at = prepared.target, dict[int, Usage](), time.time()
        body = without_recall_tool(prepared.body) if prepared.offers_tool else prepared.body
        call = partial(self._call, turn, target, hidden_usage)
        try:
            body, reply = await send_with_additions(body, _additions(turn, prepared), target.refused, call)
        except UpstreamError as error:
            return Attempt(prepared, conformed(turn, prepared), sent_at, error)
        await self.windows.note_refused(turn, target.route, reply.refused)
        if reply.lacks_tools:
            turn.fallbacks.add(Fallback.TOOLS_LEFT_OUT)
        return Attempt(prepared, body, sent_at, reply, hidden_usage)

    async def finish(self, turn: Turn, attempt: Attempt) -> Answered:
        """Answers the model's calls to the recall tool, and gives the policy's fixed reply if there is no other."""
        prepared, result = attempt.prepared, attempt.result
        turn.fallbacks.update(prepared.fallbacks)
        lookups = None
        if isinstance(result, Reply) and prepared.offers_tool:
            call = partial(self._call, turn, prepared.target, attempt.hidden_usage)
            lookups = Lookups(turn, attempt, self.retriever, call)
            try:
                result = await lookups.resolve(result)
            except UpstreamError as error:
                result = error
        if isinstance(result, Reply) and prepared.prompt.changed:
            result = _as_for_given_body(turn.request, attempt.body, result)
        if turn.policy.fallback_reply:
            spoken = await _if_it_speaks(result, turn.request.format.replies) if isinstance(result, Reply) else None
            result = spoken or _fixed_reply(turn, turn.policy.fallback_reply)
        elif isinstance(result, UpstreamError):
            result = Reply(result.status, JSON_TYPE, encode_json(turn.request.format.replies.error_body(result)))

        def billed() -> Usage | None:
            hidden = attempt.hidden_usage.values()
            return (lookups and lookups.billed) or (reduce(add, hidden) if hidden else None)

        return Answered(prepared, result, billed)

    async def forward(self, request: Request, caller: Caller, routes: Sequence[Route], policy: Policy) -> Reply:
        """Sends the request unchanged."""
        return (await self.forward_by_route(request, caller, routes, policy))[1]

    async def forward_by_route(
        self, request: Request, caller: Caller, routes: Sequence[Route], policy: Policy
    ) -> tuple[Route, Reply]:
        """Sends the request unchanged, and also returns the route that answered."""
        send = partial(self.gateway.send, raw=request.raw, fetch_urls=policy.fetch_urls)
        for route in routes[:-1]:
            with suppress(UpstreamError):
                if not another_route_may_help(reply := await send(route, request.format, request.body, caller)):
                    return route, reply
        return routes[-1], await send(routes[-1], request.format, request.body, caller)

    async def _call(self, turn: Turn, target: Target, hidden_usage: dict[int, Usage], body: Json) -> Reply:
        """Sends one round. Usage that only the proxy asked for moves from the stream to `hidden_usage`."""
        request, caller, fetch_urls = turn.request, turn.options.caller, turn.policy.fetch_urls
        raw = request.raw if body is request.body else None
        reply = await self.gateway.send(target.route, request.format, body, caller, raw, fetch_urls, target.refused)
        if body.get("stream_options") == request.body.get("stream_options"):
            return reply
        number = len(hidden_usage)

        def without_usage(events: bytes) -> bytes:
            shown, usage = request.format.replies.without_usage(events)
            hidden_usage.update({number: usage} if usage else {})
            return shown

        return reply.with_events(without_usage)


def _additions(turn: Turn, prepared: Prepared) -> Additions:
    request, target = turn.request, prepared.target
    additions: Additions = {"tool": lambda _: prepared.body} if prepared.offers_tool else {}
    additions |= target.additions(turn, rewritten=prepared.prompt.changed, stable=prepared.stable)

    def asking_for_usage(body: Json) -> Json:
        goes_as_it_came = body is request.body and target.route.relay
        return body if goes_as_it_came else request.format.replies.asking_for_usage(body)

    return additions | ({"stream_options": asking_for_usage} if target.traits.prices else {})


def _as_for_given_body(request: Request, sent: Json, reply: Reply) -> Reply:
    """Makes what the reply says about the prompt, such as a citation's index, true of the client's own history."""
    if reply.status != 200 or not (edit := request.format.reply_edit(request.body, sent)):
        return reply
    if reply.stream is None:
        return replace(reply, body=encode_json(edit(as_object(decode_json(reply.body)))))
    return reply.with_events(lambda data: request.format.replies.encoded(map(edit, events_of(data))) or data)


async def _if_it_speaks(reply: Reply, replies: Replies) -> Reply | None:
    """Returns the reply if it says something, or refuses the client. A stream is held back until that is known."""
    if reply.stream is None:
        return reply if 200 < reply.status < 500 or replies.answer_of(reply.body).says_something else None
    held = []
    with suppress(UpstreamError):
        async for data in reply.stream:
            held.append(data)
            if replies.answer_of_stream(data).says_something:
                return replace(reply, stream=_chained(b"".join(held), reply.stream))
    return None


def _fixed_reply(turn: Turn, text: str) -> Reply:
    """Returns the policy's own answer, for when the upstream gives none, or an empty one."""
    turn.fallbacks.add(Fallback.FIXED_REPLY)
    replies = turn.request.format.replies
    whole = replies.fixed_reply(text, turn.id, turn.request.model, int(turn.time))
    if turn.request.streams:
        data = replies.encoded(replies.fixed_events(whole)) + replies.end_marker
        return Reply(200, STREAM_TYPE, stream=_chained(data))
    return Reply(200, JSON_TYPE, encode_json(whole))


async def _chained(first: bytes, rest: AsyncIterator[bytes] | None = None) -> AsyncIterator[bytes]:
    yield first
    while rest and (data := await anext(rest, None)) is not None:
        yield data
