"""Defines the ways of fitting a conversation that `eval` compares: the proxy's policies, and two simpler baselines."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from itertools import takewhile

from context_mode.context.policy import Mode, Policy
from context_mode.context.transcript import Transcript
from context_mode.engine.config import Config
from context_mode.engine.engine import Engine
from context_mode.engine.options import Options
from context_mode.engine.policies import Policies
from context_mode.engine.standalone import own_caller
from context_mode.errors import ConfigError, ContextLengthError, UpstreamError
from context_mode.formats.entries import read_message
from context_mode.formats.events import as_object, decode_json
from context_mode.formats.message import Json, Message
from context_mode.formats.request import Request
from context_mode.text.search.postings import unspaced_parts
from context_mode.text.words import terms
from context_mode.upstream.reply import Reply
from context_mode.upstream.tokenizers import tokenizer_for

# BM25's constants, as the Anserini toolkit sets them.
SATURATION, LENGTH_WEIGHT = 0.9, 0.4


@dataclass(frozen=True)
class SentPrompt:
    """What a contender sent. `schemas` is the size of the tools, and `answer` is None if no model was asked."""

    messages: Sequence[Message]
    sizes: Sequence[int]
    schemas: int
    answer: str | None = None
    fallbacks: tuple[str, ...] = ()
    unfolded: Sequence[Message] | None = None
    """What a policy left of the history, without the blocks that it added. It is None if nothing was folded."""

    @classmethod
    def of(cls, engine: Engine, request: Request, entries: Iterable[Json]) -> "SentPrompt":
        tokenizer, messages = tokenizer_for(request.model), [read_message(one, engine.reader) for one in entries]
        return cls(messages, [message.size(tokenizer) for message in messages], request.schema_tokens(tokenizer))

    @property
    def tokens(self) -> int:
        return self.schemas + sum(self.sizes)

    def cached_after(self, previous: "SentPrompt") -> int:
        """Returns the size of the tools and the leading messages that the last request also had."""
        same = (one.digest == other.digest for one, other in zip(self.messages, previous.messages, strict=False))
        shared = sum(takewhile(bool, same))
        return sum(self.sizes[:shared]) + (self.schemas if self.schemas == previous.schemas else 0)


@dataclass(frozen=True)
class PolicyContender:
    name: str
    policy: str
    mode: Mode

    async def send(self, engine: Engine, tenant: str, request: Request) -> SentPrompt:
        options, answer = Options(tenant, policy=self.policy, mode=self.mode), None
        if engine.config.calls_models:
            done = await engine.complete(request, replace(options, caller=own_caller(engine)))
            answer, turn, prepared = await _answer_in(done.reply, request), done.turn, done.prepared
            await engine.resources.recordings.wait_for_all()
        else:
            turn, prepared = await engine.build(request, options) or (None, None)
        if not (turn and prepared):
            sent = SentPrompt.of(engine, request, request.messages)
            if sent.tokens > (window := engine.config.window or sent.tokens):
                raise ContextLengthError(f"Untouched, its {sent.tokens:,} tokens do not fit the window of {window:,}.")
            return replace(sent, answer=answer)
        tail, history = prepared.tail, turn.transcript
        left = [*history.raw_system, *(tail.shortened.get(at) or history.raw[at] for at in tail.positions)]
        is_whole = left == [*history.raw_system, *history.raw]
        unfolded = None if is_whole else [read_message(entry, engine.reader) for entry in left]
        sent = SentPrompt.of(engine, Request(prepared.body, format=request.format), prepared.prompt.messages)
        return replace(sent, answer=answer, fallbacks=turn.fallbacks.names, unfolded=unfolded)


@dataclass(frozen=True)
class Baseline:
    """Keeps the system text and the newest message, and fills the window with the earlier ones that it chooses."""

    name: str
    choose: Callable[[Transcript, int], Sequence[int]]

    async def send(self, engine: Engine, tenant: str, request: Request) -> SentPrompt:
        transcript, positions = transcript_of(engine, request.messages, request.model), []
        if (newest := len(transcript) - 1) >= 0:
            taken = transcript.system_tokens + request.schema_tokens(transcript.tokenizer) + transcript.tokens(newest)
            room = (engine.config.window or 0) - (request.output_limit or 0) - taken
            positions = [*self.choose(transcript, room), newest]
        sent = SentPrompt.of(engine, request, [*transcript.raw_system, *(transcript.raw[at] for at in positions)])
        if not engine.config.calls_models:
            return sent
        # What a baseline picks need not be a valid request, so the model gets it quoted in one message.
        quoted = "\n".join(f"{transcript.messages[at].role}: {transcript.messages[at].full_text}" for at in positions)
        body = request.format.with_entries(request.body, [*transcript.raw_system, {"role": "user", "content": quoted}])
        routes = engine.resources.routes.resolve(request.model, request.format)
        reply = await engine.sender.forward(Request(body, format=request.format), own_caller(engine), routes, Policy())
        return replace(sent, answer=await _answer_in(reply, request))


Contender = PolicyContender | Baseline


def contenders_for(config: Config, model: str, policies: Iterable[str], modes: Sequence[Mode]) -> list[Contender]:
    """Returns each policy in each mode, then the baselines. With no mode given, a policy runs in its own."""
    known, chosen = Policies.load(config.policies), []
    for name, policy in (known.choose(name, model) for name in policies):
        for mode in modes or [policy.mode]:
            if mode is not policy.mode and not policy.allow_mode_header:
                raise ConfigError(f"The policy {name!r} fixes the mode at {policy.mode}. Leave --mode out.")
            chosen.append(PolicyContender(f"{name}/{mode}", name, mode))
    return [*dict.fromkeys(chosen), Baseline("sliding window", sliding_window), Baseline("bm25", bm25)]


def transcript_of(engine: Engine, entries: list[Json], model: str) -> Transcript:
    return Transcript.read(entries, tokenizer_for(model), known=engine.reader)


def sliding_window(transcript: Transcript, room: int) -> Sequence[int]:
    newest = len(transcript) - 1
    return [at for at in range(newest) if transcript.tokens(at, newest) <= room]


def bm25(transcript: Transcript, room: int) -> Sequence[int]:
    """Chooses the messages that best match the newest one. Of equal matches, the later wins."""
    *history, query = (message.derive(_term_counts) for message in transcript.messages)
    holders = Counter(term for counts in history for term in counts.keys() & query.keys())
    usual_length = max(1, sum(counts.total() for counts in history)) / max(1, len(history))

    def score(at: int) -> tuple[float, int]:
        counts = history[at]
        damping = SATURATION * (1 + LENGTH_WEIGHT * (counts.total() / usual_length - 1))
        rarity = {term: math.log((len(history) + 1) / (holders[term] + 0.5)) for term in counts.keys() & query.keys()}
        return math.fsum(rarity[term] * counts[term] / (counts[term] + damping) for term in rarity), at

    kept = []
    for at in sorted(range(len(history)), key=score, reverse=True):
        if (size := transcript.tokens(at, at + 1)) <= room:
            room -= size
            kept.append(at)
    return sorted(kept)


def _term_counts(message: Message) -> Counter[str]:
    return Counter(terms(message.full_text) + unspaced_parts(message.full_text))


async def _answer_in(reply: Reply, request: Request) -> str:
    async with aclosing(reply):
        if reply.status == 200:
            answer = request.format.replies.answer_of(reply.body)
            return "\n".join(filter(None, [answer.text, *(f"{call.name} {call.arguments}" for call in answer.calls)]))
    cause = as_object(as_object(decode_json(reply.body)).get("error")).get("message") or "no reason given"
    raise UpstreamError(f"The model answered {reply.status}: {str(cause)[:300]}", status=reply.status)
