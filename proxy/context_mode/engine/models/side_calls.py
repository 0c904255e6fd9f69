"""The proxy's own questions to a model. They share nothing with the client's request but its key, and are billed."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from context_mode.costs.prices import Prices
from context_mode.engine.models.windows import Windows
from context_mode.engine.turn import Target, Turn
from context_mode.errors import ContextLengthError, UpstreamError
from context_mode.formats import CHAT
from context_mode.formats.answer import Answer, Usage
from context_mode.formats.entries import read_message
from context_mode.formats.format import Question
from context_mode.formats.message import Json
from context_mode.jobs.background import Background
from context_mode.jobs.computing import compute
from context_mode.sessions.journal import Journal
from context_mode.sessions.records import Spending
from context_mode.upstream.gateway import Gateway
from context_mode.upstream.routes import Routes

REFUSED_FIELD = (400, 422)


class SideCalls:
    def __init__(
        self, routes: Routes, gateway: Gateway, windows: Windows, journal: Journal, recording: Background
    ) -> None:
        self._routes = routes
        self._gateway = gateway
        self._windows = windows
        self._journal = journal
        self._recording = recording

    async def target(self, turn: Turn, own: Target) -> Target:
        """`own` is the request's, which in a refit knows more than has been shared."""
        model = turn.policy.summary.model
        route = self._routes.resolve(model, turn.request.format.name)[0] if model else own.route
        target = await self._windows.target(turn, route, own_model=route == own.route)
        return replace(target, limits=target.limits.stricter(own.limits)) if route == own.route else target

    async def ask(self, turn: Turn, target: Target, messages: Sequence[Json], max_tokens: int) -> Answer:
        """An overflow is learned from, and raised as `ContextLengthError`."""
        route = target.route
        # Some upstreams speak only the client's format, and none is better served by a bridge.
        format = turn.request.format if self._gateway.speaks(route, turn.request.format.name) else CHAT
        question = Question(route.name, route.known_as, messages, max_tokens, target.traits.thinks)
        for body in format.questions(question, turn.request.body):
            try:
                reply, answer = await self._gateway.ask(route, format.name, body, turn.options.caller)
            except asyncio.CancelledError:
                # The provider has read the prompt, and bills it.
                self._recording.start(self._record(turn, target, messages, Answer()))
                raise
            if reply.overflow or reply.status not in REFUSED_FIELD:
                break
        if overflow := reply.overflow:
            counted = _size(turn, messages)
            limits = target.limits.after_overflow(counted, max_tokens, overflow.limit, overflow.prompt_tokens)
            if overflow.limit:
                await self._windows.learn(turn, target, replace(target, limits=limits))
            raise ContextLengthError(f"{route.name} refused the proxy's own request as too long.")
        if reply.status != 200:
            raise UpstreamError(f"{route.name} answered the proxy's own request with {reply.status}.")
        self._recording.start(self._record(turn, target, messages, answer))
        return answer

    async def _record(self, turn: Turn, target: Target, messages: Sequence[Json], answer: Answer) -> None:
        reported = usage = answer.usage if answer.usage and answer.usage.prompt_tokens else None
        if usage is None:
            asked = await compute(_size, turn, messages)
            written = turn.transcript.tokenizer.count(answer.text)
            usage = Usage(round(asked * target.limits.ratio), round(written * target.limits.ratio))
        spending = Spending(
            prompt_tokens=usage.prompt_tokens,
            completion_tokens=usage.completion_tokens,
            reported=reported is not None,
            cost=target.traits.price_list.cost(usage),
            relative_cost=(target.traits.prices or Prices()).cost(usage),
        )
        await self._journal.write_side_call(turn, spending)


def _size(turn: Turn, messages: Sequence[Json]) -> int:
    return sum(read_message(message).size(turn.transcript.tokenizer) for message in messages)
