"""Defines the ways of fitting a conversation that `eval` compares. Each turns a request into a prompt."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Protocol

from context_mode.context.policy import Mode, Policy
from context_mode.context.transcript import Transcript
from context_mode.engine.engine import Engine
from context_mode.engine.options import Options
from context_mode.engine.standalone import build, own_caller
from context_mode.errors import ContextLengthError, UpstreamError
from context_mode.evaluation.baselines import Baseline
from context_mode.formats.entries import read_message
from context_mode.formats.events import as_object, decode_json
from context_mode.formats.format import Format
from context_mode.formats.message import Json, Message
from context_mode.formats.request import Request
from context_mode.upstream.reply import Reply
from context_mode.upstream.tokenizers import tokenizer_for


@dataclass(frozen=True)
class SentPrompt:
    """What a contender sent. `schemas` is the size of the tools, and `answer` is None if no model was asked."""

    messages: Sequence[Message]
    sizes: Sequence[int]
    schemas: int
    answer: str | None = None
    fallbacks: tuple[str, ...] = ()
    unfolded: Sequence[Message] | None = None
    """What a policy left of the history, without the blocks that it added. None for a baseline."""

    @property
    def text(self) -> str:
        return "\n".join(message.full_text for message in self.messages)

    @property
    def tokens(self) -> int:
        return self.schemas + sum(self.sizes)

    def cached_after(self, previous: "SentPrompt") -> int:
        """Returns the size of the tools and the leading messages that the last request also had."""
        cached = self.schemas if self.schemas == previous.schemas else 0
        for message, size, earlier in zip(self.messages, self.sizes, previous.messages, strict=False):
            if message.digest != earlier.digest:
                break
            cached += size
        return cached


@dataclass(frozen=True)
class CaseSender:
    """Sends one case's requests under a tenant of their own, so that no other case's compactions affect them."""

    engine: Engine
    tenant: str
    known: dict[Hashable, Message] = field(default_factory=dict)

    def options(self, policy: str = "", mode: Mode | None = None) -> Options:
        options = Options(self.tenant, policy=policy, mode=mode)
        return replace(options, caller=own_caller(self.engine)) if self.engine.config.calls_models else options

    def transcript(self, request: Request) -> Transcript:
        return Transcript.read(request.messages, tokenizer_for(request.model), known=self.known)

    def read(self, entries: Iterable[Json]) -> list[Message]:
        return [read_message(entry, self.known) for entry in entries]

    def sent(self, request: Request, entries: Iterable[Json]) -> SentPrompt:
        tokenizer = tokenizer_for(request.model)
        messages = self.read(entries)
        return SentPrompt(messages, [message.size(tokenizer) for message in messages], request.schema_tokens(tokenizer))


class Contender(Protocol):
    @property
    def name(self) -> str: ...

    async def send(self, sender: CaseSender, request: Request) -> SentPrompt: ...


@dataclass(frozen=True)
class PolicyContender:
    policy: str
    mode: Mode

    @property
    def name(self) -> str:
        return f"{self.policy}/{self.mode}"

    async def send(self, sender: CaseSender, request: Request) -> SentPrompt:
        engine, options, answer = sender.engine, sender.options(self.policy, self.mode), None
        if engine.config.calls_models:
            done = await engine.complete(request, options)
            answer, turn, prepared = await _answer_in(done.reply, request.format), done.turn, done.prepared
            await engine.resources.recordings.settle()
        else:
            turn, prepared = await build(engine, request, options) or (None, None)
        if not (turn and prepared):
            return replace(_untouched(sender, request), answer=answer)
        tail = prepared.tail
        left = (tail.shortened.get(at) or turn.transcript.raw[at] for at in tail.positions)
        unfolded = sender.read([*turn.transcript.raw_system, *left])
        sent = sender.sent(Request(prepared.body, format=request.format), prepared.prompt.messages)
        return replace(sent, answer=answer, fallbacks=turn.fallbacks.names, unfolded=unfolded)


def _untouched(sender: CaseSender, request: Request) -> SentPrompt:
    sent = sender.sent(request, request.messages)
    if sent.tokens > (window := sender.engine.config.window or sent.tokens):
        raise ContextLengthError(f"Untouched, its {sent.tokens:,} tokens do not fit the window of {window:,}.")
    return replace(sent, unfolded=sent.messages)


@dataclass(frozen=True)
class BaselineContender:
    name: str
    choose: Baseline

    async def send(self, sender: CaseSender, request: Request) -> SentPrompt:
        engine, tokenizer = sender.engine, tokenizer_for(request.model)
        transcript = sender.transcript(request)
        positions: list[int] = []
        if (newest := len(transcript) - 1) >= 0:
            taken = transcript.system_tokens + request.schema_tokens(tokenizer) + transcript.tokens(newest)
            room = (engine.config.window or 0) - (request.output_limit or 0) - taken
            positions = [*self.choose(transcript, room), newest]
        sent = sender.sent(request, [*transcript.raw_system, *(transcript.raw[at] for at in positions)])
        if not engine.config.calls_models:
            return sent
        # What a baseline picks need not be a valid request, so the model gets it quoted in one message.
        quoted = "\n".join(f"{transcript.messages[at].role}: {transcript.messages[at].full_text}" for at in positions)
        body = request.format.with_entries(request.body, [*transcript.raw_system, {"role": "user", "content": quoted}])
        routes = engine.resources.routes.resolve(request.model, request.format)
        asked = Request(body, format=request.format)
        reply = await engine.sender.forward(asked, sender.options().caller, routes, Policy())
        return replace(sent, answer=await _answer_in(reply, request.format))


async def _answer_in(reply: Reply, format: Format) -> str:
    async with aclosing(reply):
        if reply.status == 200:
            answer = format.replies.answer_of(reply.body)
            return "\n".join(filter(None, [answer.text, *(f"{call.name} {call.arguments}" for call in answer.calls)]))
    cause = as_object(as_object(decode_json(reply.body)).get("error")).get("message") or "no reason given"
    raise UpstreamError(f"The model answered {reply.status}: {str(cause)[:300]}", status=reply.status)
