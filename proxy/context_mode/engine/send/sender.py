"""Sends a prepared body to its model, and turns what comes back into the client's answer."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial, reduce
from operator import add, setitem

from context_mode.context.budget import output_that_fits
from context_mode.context.policy import Policy
from context_mode.engine.prepare.retriever import Retriever
from context_mode.engine.send.fixed_reply import or_fixed_reply
from context_mode.engine.send.lookups import Lookups
from context_mode.engine.send.usage_chunks import UsageChunks
from context_mode.engine.turn import Answered, Attempt, Prepared, Target, Turn
from context_mode.errors import UpstreamError
from context_mode.fallbacks import Fallback
from context_mode.formats import CHAT
from context_mode.formats.answer import Usage
from context_mode.formats.events import encode_json
from context_mode.formats.message import Json
from context_mode.formats.request import Request
from context_mode.upstream.dialects import conform
from context_mode.upstream.gateway import Caller, Gateway
from context_mode.upstream.reply import JSON_TYPE, Reply
from context_mode.upstream.routes import Route


def another_route_may_help(result: Reply | UpstreamError) -> bool:
    return isinstance(result, UpstreamError) or result.status in {408, 429} or result.status >= 500


def conformed(turn: Turn, prepared: Prepared) -> Json:
    """The body with its provider's own rules applied."""
    return conform(
        prepared.target.route,
        prepared.target.traits,
        turn.request.format,
        prepared.body,
        rewritten=prepared.prompt.changed,
        stable=prepared.stable,
        mark_cache=turn.policy.cache_markers,
    )


class Sender:
    def __init__(self, gateway: Gateway, retriever: Retriever) -> None:
        self._gateway = gateway
        self._retriever = retriever
        self._usage_chunks = UsageChunks()

    async def send(self, turn: Turn, prepared: Prepared) -> Attempt:
        body = conformed(turn, prepared)
        hidden_usage: dict[int, Usage] = {}
        attempt = partial(Attempt, prepared, body, time.time(), hidden_usage=hidden_usage)
        try:
            return attempt(await self._call(turn, prepared.target, body, hidden_usage))
        except UpstreamError as error:
            return attempt(error)

    async def finish(self, turn: Turn, attempt: Attempt) -> Answered:
        """Answers the model's calls to the recall tool, and gives the policy's fixed reply if there is no other."""
        prepared, result = attempt.prepared, attempt.result
        turn.fallbacks.update(prepared.fallbacks)
        answered = partial(Answered, prepared, billed=lambda: _sum_of(attempt.hidden_usage))
        if isinstance(result, Reply) and prepared.frame.offers_tool:
            lookups = self._lookups(turn, attempt)
            answered = partial(answered, billed=lambda: lookups.billed or _sum_of(attempt.hidden_usage))
            try:
                result = await lookups.resolve(result)
            except UpstreamError as error:
                result = error
        if turn.policy.fallback_reply:
            return answered(await or_fixed_reply(turn, result, turn.policy.fallback_reply))
        if isinstance(result, Reply):
            return answered(result)
        body = turn.request.format.replies.error_body(result)
        return answered(Reply(result.status, JSON_TYPE, encode_json(body)))

    async def forward(self, request: Request, caller: Caller, routes: Sequence[Route], policy: Policy) -> Reply:
        """The request as it came."""
        return (await self.forward_by_route(request, caller, routes, policy))[1]

    async def forward_by_route(
        self, request: Request, caller: Caller, routes: Sequence[Route], policy: Policy
    ) -> tuple[Route, Reply]:
        """The same, with the route that answered."""

        async def call(route: Route) -> Reply:
            return await self._gateway.send(
                route, request.format.name, request.body, caller, raw=request.raw, fetch_urls=policy.fetch_urls
            )

        for route in routes[:-1]:
            with suppress(UpstreamError):
                if not another_route_may_help(reply := await call(route)):
                    return route, reply
        return routes[-1], await call(routes[-1])

    async def _call(self, turn: Turn, target: Target, body: Json, hidden_usage: dict[int, Usage]) -> Reply:
        request, route = turn.request, target.route

        async def send(body: Json) -> Reply:
            raw = request.raw if body is request.body else None
            return await self._gateway.send(
                route, request.format.name, body, turn.options.caller, raw=raw, fetch_urls=turn.policy.fetch_urls
            )

        goes_as_it_came = body is request.body and route.relay
        if request.format is not CHAT or goes_as_it_came or target.traits.prices is None:
            return await send(body)
        return await self._usage_chunks.send(route, body, send, partial(setitem, hidden_usage, len(hidden_usage)))

    def _lookups(self, turn: Turn, attempt: Attempt) -> Lookups:
        prepared, format = attempt.prepared, turn.request.format

        async def send(body: Json, added_tokens: int) -> Reply:
            if asked := format.output_limit(body):
                allowed = output_that_fits(prepared.target.limits, prepared.layers.total + added_tokens, asked)
                body = format.with_output_limit(body, allowed) if allowed < asked else body
            return await self._call(turn, prepared.target, body, attempt.hidden_usage)

        async def search(query: str, room: int) -> str:
            return (await self._retriever.search(turn, prepared.compaction.cut.horizon, query, room)).block

        return Lookups(
            format.name,
            attempt.body,
            transcript=turn.transcript,
            settings=turn.policy.recall,
            # Lookups may take half of what is reserved for the answer.
            room=(prepared.budget.prompt + prepared.budget.window) // 2 - prepared.layers.total,
            send=send,
            search=search,
            on_results=turn.looked_up.extend,
            on_overflow=partial(turn.fallbacks.add, Fallback.OVERFLOW_REFITTED),
        )


def _sum_of(rounds: dict[int, Usage]) -> Usage | None:
    return reduce(add, rounds.values()) if rounds else None
