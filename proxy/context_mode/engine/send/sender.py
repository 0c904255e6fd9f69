"""Sends a prepared body to its model, says what to try after a refusal, and makes the client's answer."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from context_mode.context.limits import CUT_BELOW, SMALLEST_CUT_PROMPT, Limits, Sample
from context_mode.context.policy import Policy
from context_mode.context.recall_tool import without_recall_tool
from context_mode.engine.models.known import KnownModels
from context_mode.engine.models.lifetimes import with_chosen_lifetime
from context_mode.engine.prepare.retriever import Retriever
from context_mode.engine.send.lookups import Lookups
from context_mode.engine.turn import Attempt, Prepared, Target, Turn
from context_mode.errors import UpstreamError
from context_mode.fallbacks import Fallback
from context_mode.formats.answer import Usage
from context_mode.formats.entries import read_message
from context_mode.formats.events import as_object, decode_json, encode_json, events_of
from context_mode.formats.format import Additions
from context_mode.formats.message import Json
from context_mode.formats.replies import Replies
from context_mode.formats.request import Request
from context_mode.upstream.additions import send_with_additions, with_additions
from context_mode.upstream.caller import Caller
from context_mode.upstream.gateway import Gateway
from context_mode.upstream.refusals import Overflow
from context_mode.upstream.reply import JSON_TYPE, STREAM_TYPE, Reply
from context_mode.upstream.routes import Route

MOST_REFITS = 3
TOO_MANY_BYTES = 413
ATTACHMENT_SHRINK = 4


def another_route_may_help(result: Reply | UpstreamError) -> bool:
    return isinstance(result, UpstreamError) or result.status in {408, 429} or result.status >= 500


def conformed(turn: Turn, prepared: Prepared) -> Json:
    """Returns the body with its provider's own rules applied."""
    return with_additions(prepared.body, _additions(turn, prepared), prepared.target.refused)[0]


@dataclass(frozen=True)
class Sender:
    gateway: Gateway
    retriever: Retriever
    models: KnownModels

    async def send(self, turn: Turn, prepared: Prepared) -> Attempt:
        # A summary call may have met a refusal while this request was being prepared.
        if (refused := self.models.refused(turn, prepared.target.route)) - prepared.target.refused:
            prepared = replace(prepared, target=replace(prepared.target, refused=refused))
        prepared = await with_chosen_lifetime(turn, prepared)
        target, hidden_usage, sent_at = prepared.target, dict[int, Usage](), time.time()
        body = without_recall_tool(prepared.body) if prepared.offers_tool else prepared.body
        call = partial(self._call, turn, target, hidden_usage)
        try:
            body, reply = await send_with_additions(body, _additions(turn, prepared), target.refused, call)
        except UpstreamError as error:
            return Attempt(prepared, conformed(turn, prepared), sent_at, error)
        await self.models.note_refused(turn, target.route, reply.refused)
        if reply.lacks_tools:
            turn.fallbacks.add(Fallback.TOOLS_LEFT_OUT)
        return Attempt(prepared, body, sent_at, reply, hidden_usage)

    async def finish(self, turn: Turn, attempt: Attempt) -> Reply:
        """Answers the model's calls to the recall tool, and gives the policy's fixed reply if there is no other."""
        prepared, result = attempt.prepared, attempt.result
        turn.fallbacks.update(prepared.fallbacks)
        if isinstance(result, Reply) and prepared.offers_tool:
            call = partial(self._call, turn, prepared.target, attempt.hidden_usage)
            try:
                result = await Lookups(turn, attempt, self.retriever, call).resolve(result)
            except UpstreamError as error:
                result = error
        if isinstance(result, Reply) and prepared.prompt.changed:
            result = _as_for_given_body(turn.request, attempt.body, result)
        if turn.policy.fallback_reply:
            spoken = await _if_it_speaks(result, turn.request.format.replies) if isinstance(result, Reply) else None
            return spoken or _fixed_reply(turn, turn.policy.fallback_reply)
        if isinstance(result, UpstreamError):
            return Reply(result.status, JSON_TYPE, encode_json(turn.request.format.replies.error_body(result)))
        return result

    async def forward(self, request: Request, caller: Caller, routes: Sequence[Route], policy: Policy) -> Reply:
        """Sends the request unchanged."""
        return (await self.forward_by_route(request, caller, routes, policy))[1]

    async def forward_by_route(
        self, request: Request, caller: Caller, routes: Sequence[Route], policy: Policy
    ) -> tuple[Route, Reply]:
        """Sends the request unchanged, and also returns the route that answered."""
        for route in routes[:-1]:
            with suppress(UpstreamError):
                reply = await self.gateway.send(route, request, caller, policy.fetch_urls)
                if not another_route_may_help(reply):
                    return route, reply
        return routes[-1], await self.gateway.send(routes[-1], request, caller, policy.fetch_urls)

    async def _call(self, turn: Turn, target: Target, hidden_usage: dict[int, Usage], body: Json) -> Reply:
        """Sends one round. Usage that only the proxy asked for moves from the stream to `hidden_usage`."""
        request = turn.request if body is turn.request.body else Request(body, format=turn.request.format)
        caller, fetch_urls = turn.options.caller, turn.policy.fetch_urls
        reply = await self.gateway.send(target.route, request, caller, fetch_urls, target.refused)
        if body.get("stream_options") == turn.request.body.get("stream_options"):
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
    if turn.request.body.get("stream"):
        data = replies.encoded(replies.fixed_events(whole)) + replies.end_marker
        return Reply(200, STREAM_TYPE, stream=_chained(data))
    return Reply(200, JSON_TYPE, encode_json(whole))


async def _chained(first: bytes, rest: AsyncIterator[bytes] | None = None) -> AsyncIterator[bytes]:
    yield first
    while rest and (data := await anext(rest, None)) is not None:
        yield data


def silent_cut(prepared: Prepared, usage: Usage | None) -> Overflow | None:
    """Notices from the usage that a local server dropped what did not fit, and answered from the rest."""
    is_cut = usage and not usage.is_sum and Sample(prepared.layers.total, usage.prompt_tokens).was_cut
    is_trusted = is_cut and not prepared.target.traits.prices and not prepared.has_media
    return Overflow(limit=usage.prompt_tokens) if usage and is_trusted else None


def retry_target(turn: Turn, attempts: Sequence[Attempt]) -> Target | None:
    """Returns the target to try after these attempts on one route, or None if the last one stands."""
    prepared, reply = attempts[-1].prepared, attempts[-1].result
    if not isinstance(reply, Reply) or len(attempts) > MOST_REFITS:
        return None
    target, format, overflow = prepared.target, turn.request.format, reply.overflow
    # Most replies need not be read, since only a free server cuts, and only a large prompt shows it.
    if not (overflow or target.traits.prices) and prepared.layers.total * CUT_BELOW > SMALLEST_CUT_PROMPT:
        overflow = silent_cut(prepared, format.replies.answer_of(reply.body).usage)
    if overflow:
        turn.fallbacks.add(Fallback.OVERFLOW_REFITTED)
        limits = target.limits.after_overflow(prepared.layers.total, format.output_limit(prepared.body) or 0, *overflow)
        return replace(target, limits=limits, stated=limits)
    if reply.stale_reasoning and not target.refused_reasoning:
        turn.fallbacks.add(Fallback.REASONING_LEFT_OUT)
        return replace(target, traits=replace(target.traits, binds_reasoning=True), refused_reasoning=True)
    if reply.status == TOO_MANY_BYTES:
        # Only the attachments of messages that have been answered may be left out.
        sent = [(at, read_message(entry)) for at, entry in prepared.prompt.history]
        if any(message.attachments for at, message in sent if at is not None and at < turn.transcript.answered_length):
            size = sum(message.media_bytes for _, message in sent)
            limits = replace(target.limits, media_bytes=size // ATTACHMENT_SHRINK)
            return replace(target, limits=limits, stated=limits)
    return None


def learned_limits(attempts: Sequence[Attempt]) -> tuple[Target, Target] | None:
    """Returns the target that was believed and the one that worked, if a refit was seen to work."""
    *refused, last = attempts
    if not (refused and isinstance(last.result, Reply) and last.result.status == 200):
        return None
    believed, worked = refused[0].prepared.target, last.prepared.target
    if not any(attempt.prepared.has_media for attempt in refused):
        return believed, worked
    # The size of an image is a guess, so only a window that the server named is believed.
    overflows = (attempt.result.overflow for attempt in reversed(refused) if isinstance(attempt.result, Reply))
    named = next((overflow.limit for overflow in overflows if overflow and overflow.limit), None)
    stated = believed.limits.stricter(Limits(named, includes_output=False))
    return believed, replace(worked, limits=replace(stated, media_bytes=worked.limits.media_bytes))
