"""Makes the proxy's own calls to a model, for summaries and checks. They use the request's key, and are billed."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from context_mode.costs.prices import Prices, Tier
from context_mode.engine.journal import Journal
from context_mode.engine.models.known import KnownModels
from context_mode.engine.turn import Target, Turn
from context_mode.errors import ContextLengthError, UpstreamError
from context_mode.formats import CHAT
from context_mode.formats.answer import Answer, Usage
from context_mode.formats.entries import read_message
from context_mode.formats.events import as_object
from context_mode.formats.format import Additions, Format
from context_mode.formats.message import FRAMING_TOKENS, Json
from context_mode.formats.request import Request
from context_mode.jobs import Background, compute
from context_mode.sessions.records import Spending
from context_mode.text.tokens import Tokenizer
from context_mode.upstream.additions import send_with_additions
from context_mode.upstream.gateway import Gateway
from context_mode.upstream.routes import Route
from context_mode.upstream.spans import TracedCall

SAMPLES = 16
SAMPLE_CHARACTERS = 1000


@dataclass(frozen=True)
class SummaryCalls:
    """Makes the calls. One that overflows raises `ContextLengthError`, and any other failure `UpstreamError`."""

    gateway: Gateway
    models: KnownModels
    journal: Journal
    recordings: Background

    def are_allowed(self, turn: Turn, own: Target) -> bool:
        """Tells whether the summary model may be called. It may not on a Claude subscription."""
        return turn.options.caller.allows_own_calls(self._route(turn, own))

    async def target(self, turn: Turn, own: Target) -> Target:
        """Returns the summary model. `own` is the request's, which in a refit knows more than has been shared."""
        route = self._route(turn, own)
        target = await self.models.target(turn, route, own_model=route == own.route)
        return replace(target, limits=target.limits.stricter(own.limits)) if route == own.route else target

    async def ask(self, turn: Turn, target: Target, messages: Sequence[Json], max_tokens: int) -> Answer:
        """Asks in a prompt that shares nothing with the client's."""
        route, like = target.route, turn.request.body
        # Some upstreams speak only the client's format, and none is better served by a bridge.
        format = turn.request.format if self.gateway.native(route, turn.request.format) else CHAT
        additions = format.output_additions(max_tokens, route.known_as, like)
        if target.traits.thinks:
            additions["effort"] = format.with_low_effort
        return await self._call(turn, target, format, format.own_request(route.name, messages, like), additions)

    async def ask_on_top(self, turn: Turn, own: Target, body: Json, instruction: str, max_tokens: int) -> Answer:
        """Asks at the end of a prompt that `own` was sent, so that its cache serves all but the instruction."""
        format = turn.request.format
        prompt = format.prompt_of(body)
        additions = own.additions(turn, rewritten=True, stable=len(format.entries(prompt)))
        additions |= format.output_additions(max_tokens, own.route.known_as, body)
        # At Anthropic another choice of tool loses the cache of the messages.
        choice = as_object(body.get("tool_choice")).get("type", body.get("tool_choice"))
        if format.has_tools(prompt) and (own.traits.markers != "anthropic" or choice not in (None, "auto")):
            additions["tool_choice"] = format.without_calls
        return await self._call(turn, own, format, prompt, additions, instruction)

    def _route(self, turn: Turn, own: Target) -> Route:
        model = turn.policy.summary.model
        return self.gateway.routes.resolve(model, turn.request.format)[0] if model else own.route

    async def _call(
        self, turn: Turn, target: Target, format: Format, body: Json, additions: Additions, last: str = ""
    ) -> Answer:
        route = target.route
        if not turn.options.caller.allows_own_calls(route):
            raise UpstreamError("The proxy makes no calls of its own on a Claude subscription.")

        def finished(body: Json) -> Request:
            # The instruction comes after the markers, since no later request would read it from the cache.
            return Request(format.with_user_turn(body, last) if last else body, format=format)

        span = TracedCall(self.gateway.tracing, "summary", request := finished(body), turn.options.caller)
        span.set_route(route, turn.session.id)
        send = partial(self.gateway.send, route, caller=span.caller, refused=target.refused)
        try:
            with span.ending_on_error():
                sent, reply = await send_with_additions(body, additions, target.refused, lambda it: send(finished(it)))
                await self.models.note_refused(turn, route, reply.refused)
                answer = await reply.answer(format.replies)
        except asyncio.CancelledError:
            # The provider has read the prompt, and bills it.
            self.recordings.start(self._record(turn, target, request, Answer()))
            raise
        span.end(reply.status, answer)
        if (overflow := reply.overflow) and overflow.limit:
            tokenizer, messages = turn.transcript.tokenizer, request.messages
            counted = await compute(lambda: sum(read_message(entry).size(tokenizer) for entry in messages))
            counted += request.schema_tokens(tokenizer)
            limits = target.limits.after_overflow(counted, format.output_limit(sent) or 0, *overflow)
            await self.models.learn(turn, target, replace(target, limits=limits))
        if overflow:
            raise ContextLengthError(f"{route.name} refused the proxy's own request as too long.")
        if reply.status != 200:
            raise UpstreamError(f"{route.name} answered the proxy's own request with {reply.status}.")
        self.recordings.start(self._record(turn, target, request, answer))
        return answer

    async def _record(self, turn: Turn, target: Target, request: Request, answer: Answer) -> None:
        reported = usage = answer.usage if answer.usage and answer.usage.prompt_tokens else None
        if usage is None:
            prompt = await compute(_guessed_size, turn.transcript.tokenizer, request)
            written = turn.transcript.tokenizer.count(answer.text)
            usage = Usage(round(prompt * target.limits.ratio), round(written * target.limits.ratio))
        prices, tier = target.traits.price_list, Tier.of(request.body)
        spending = Spending(
            prompt_tokens=usage.prompt_tokens,
            completion_tokens=usage.completion_tokens,
            reported=reported is not None,
            cost=prices.cost(usage, tier),
            relative_cost=prices.relative_cost(usage, tier) or Prices().cost(usage),
        )
        await self.journal.write_side_call(turn, spending)


def _guessed_size(tokenizer: Tokenizer, request: Request) -> float:
    """Sizes a prompt by samples of its text, since all of it has been tokenised once already."""
    messages = [read_message(entry) for entry in request.messages]
    text = "\n".join([*request.schemas, *(message.full_text + message.reasoning for message in messages)])
    starts = range(0, len(text), max(SAMPLE_CHARACTERS, len(text) // SAMPLES))
    sample = "".join(text[at : at + SAMPLE_CHARACTERS] for at in starts)
    beside_text = sum(FRAMING_TOKENS + message.media_tokens for message in messages)
    return tokenizer.count(sample) * len(text) / max(1, len(sample)) + beside_text
