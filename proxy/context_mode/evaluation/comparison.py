"""Runs `eval`: sends every probe to every contender, and replays turns to measure the cache.

A conversation without probes is scored on those turns. The evidence of one is what its real reply borrowed from text
that a policy folded.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice

from context_mode.context.reply_evidence import Borrowed, borrowed, lost
from context_mode.engine.config import Config
from context_mode.engine.engine import Engine
from context_mode.engine.standalone import DEFAULT_MODEL
from context_mode.errors import ConfigError, ContextLengthError, ContextModeError, UpstreamError
from context_mode.evaluation.contenders import Baseline, Contender, SentPrompt, transcript_of
from context_mode.evaluation.conversations import Conversation, Probe
from context_mode.evaluation.replay import Engines, listed_window
from context_mode.evaluation.scores import Result, Score, share_answered, share_kept
from context_mode.formats.entries import is_setting, read_message
from context_mode.formats.message import Json, Message
from context_mode.formats.request import Request

DEFAULT_WINDOW = 8192
REPLAYED_CASES = 5
# Forks of one conversation share at least this many messages.
SHARED_OPENING = 2
# A key, a model's name or an address is wrong, so every later probe would be refused alike.
FATAL_STATUSES = frozenset({401, 402, 403, 404, *range(500, 600)})

Outcomes = dict[Contender, SentPrompt | ContextModeError]


@dataclass
class Coverage:
    """Counts how much of the plain conversations their replies could judge."""

    turns: int = 0
    """Requests that have a real reply."""
    folded: int = 0
    """Those of which a policy left something out."""
    with_evidence: int = 0
    swapped: int = 0
    """Folded turns that were measured again, with other conversations in place of their folded text."""
    by_chance: int = 0
    """Those that seemed to have evidence even so."""


@dataclass
class EvalRun:
    """One run of `eval`. It asks the model if `config.calls_models`, and `config.window` overrides the files'."""

    conversations: Sequence[Conversation]
    contenders: Sequence[Contender]
    config: Config
    model: str | None
    max_tokens: int
    turns: int
    """How many of a conversation's last requests are replayed."""
    checks_agreement: bool
    coverage: Coverage = field(default_factory=Coverage)
    _results: dict[Contender, list[Result]] = field(default_factory=lambda: defaultdict(list))
    _replayed_tokens: Counter[Contender] = field(default_factory=Counter)
    _cached_tokens: Counter[Contender] = field(default_factory=Counter)
    _was_answered: bool = False

    @property
    def steps(self) -> int:
        return sum(len(self._replayed(at)) + len(one.probes or ()) for at, one in enumerate(self.conversations))

    async def run(self, on_step: Callable[[], object]) -> list[Score]:
        async with Engines() as engines:
            for number, conversation in enumerate(self.conversations):
                window = self.config.window or conversation.window or listed_window(_own_model(conversation))
                config = replace(self.config, window=window or DEFAULT_WINDOW)
                # The replayed turns are many and their answers are known, so no model is paid for them.
                asking, offline = await engines.get(config), await engines.get(replace(config, calls_models=False))
                for at, probe in enumerate(conversation.probes or ()):
                    await self._probe(asking, number, at, probe)
                    on_step()
                await self._replay(offline, asking, number, on_step)
        results, cached, replayed = self._results, self._cached_tokens, self._replayed_tokens
        return [
            Score.of(one.name, isinstance(one, Baseline), results[one], cached[one], replayed[one])
            for one in self.contenders
        ]

    async def _probe(self, engine: Engine, number: int, at: int, probe: Probe) -> None:
        case = self.conversations[number]
        request, used = self._request(engine, case, case.messages_for(probe)), None
        if self.checks_agreement:
            right = read_message({"role": "assistant", "content": "\n".join(probe.answer)}) if probe.answer else None
            if reply := case.reply_to(probe.upto) if probe.upto else right:
                used = borrowed(transcript_of(engine, request.messages, request.model), reply)
        result = Result(case.id, at, probe.ask or f"the first {probe.upto} messages", lost=probe.evidence)
        outcomes = await self._send(engine, f"probes-{number}", request)
        self._note(outcomes, result, probe.answer or probe.evidence, partial(_by_labels, probe, used))

    async def _replay(self, engine: Engine, asking: Engine, number: int, on_step: Callable[[], object]) -> None:
        conversation, previous = self.conversations[number], dict[Contender, SentPrompt]()
        unrelated = [] if conversation.is_case else _unrelated_messages(self.conversations, number)
        for turn, length in self._replayed(number):
            request = self._request(engine, conversation, conversation.messages[:length])
            outcomes = await self._send(engine, f"turns-{number}", request)
            prompts = {contender: sent for contender, sent in outcomes.items() if isinstance(sent, SentPrompt)}
            for contender in prompts.keys() & previous.keys():
                self._replayed_tokens[contender] += prompts[contender].tokens
                self._cached_tokens[contender] += prompts[contender].cached_after(previous[contender])
            previous |= prompts
            if not conversation.is_case and (reply := conversation.reply_to(length)):
                evidence = self._evidence(engine, request, reply, prompts.values(), unrelated)
                if not evidence:
                    outcomes = {contender: sent for contender, sent in outcomes.items() if contender not in prompts}
                elif self.config.calls_models:
                    request = self._request(asking, conversation, conversation.messages[:length])
                    outcomes = await self._send(asking, f"probes-{number}", request)
                result = Result(conversation.id, length, conversation.newest_text(length), turn=turn)
                self._note(outcomes, result, [one.text for one in evidence], partial(_by_reply, evidence))
            on_step()

    def _replayed(self, number: int) -> list[tuple[str, int]]:
        """Returns the requests to replay. There is one more than `turns`, since the first only fills the cache."""
        conversation = self.conversations[number]
        is_left_out = not self.turns or (conversation.is_case and number >= REPLAYED_CASES)
        return [] if is_left_out else list(conversation.requests().items())[-self.turns - 1 :]

    def _request(self, engine: Engine, conversation: Conversation, entries: list[Json]) -> Request:
        model, keys = self.model or _own_model(conversation) or DEFAULT_MODEL, conversation.format.output_keys
        # OpenAI's reasoning models refuse the older name, and some other servers know only that one.
        is_hosted = engine.config.calls_models and engine.resources.routes.resolve(model)[0].host == "api.openai.com"
        limit = dict.fromkeys(keys) | {keys[0 if is_hosted else -1]: self.max_tokens}
        return conversation.request(entries, model=model, **limit)

    async def _send(self, engine: Engine, tenant: str, request: Request) -> Outcomes:
        """Sends the request to each contender under a tenant of its own, so that none reuses another's compactions."""
        outcomes: Outcomes = {}
        for contender in self.contenders:
            try:
                outcomes[contender] = sent = await contender.send(engine, f"{tenant}-{contender.name}", request)
                self._was_answered |= sent.answer is not None
            except (ContextLengthError, UpstreamError) as error:
                # Once there are answers, which were paid for, a failure is only counted.
                if error.status in FATAL_STATUSES and not self._was_answered:
                    raise ConfigError(f"{error}\nCheck --model, --upstream and the provider's key variable.") from error
                outcomes[contender] = error
        return outcomes

    def _note(
        self, outcomes: Outcomes, blank: Result, points: list[str], judge: Callable[[Result, SentPrompt], Result]
    ) -> None:
        """Adds each contender's result. `judge` fills in what a prompt kept, and an answer should make `points`."""
        for contender, sent in outcomes.items():
            if isinstance(sent, SentPrompt):
                answered = None if sent.answer is None else 100 * share_answered(points, sent.answer)
                result = replace(blank, tokens=sent.tokens, answer=sent.answer, answered=answered)
                result = judge(replace(result, fallbacks=sent.fallbacks), sent)
            else:
                result = replace(blank, error=str(sent), answered=0 if self.config.calls_models else None)
            self._results[contender].append(result)

    def _evidence(
        self, engine: Engine, request: Request, reply: Message, prompts: Iterable[SentPrompt], unrelated: list[Json]
    ) -> list[Borrowed]:
        """Returns what the reply took from text that any policy folded, and counts the turn in `coverage`."""
        self.coverage.turns += 1
        if not (left := [sent.unfolded for sent in prompts if sent.unfolded is not None]):
            return []
        transcript, least = transcript_of(engine, request.messages, request.model), min(left, key=len)
        evidence = [one for one in borrowed(transcript, reply) if not all(map(one.is_in, left))]
        self.coverage.folded += 1
        self.coverage.with_evidence += bool(evidence)
        kept = {message.digest for message in least}
        folded = [at for at, message in enumerate(transcript.messages) if message.digest not in kept]
        if 0 < len(folded) <= len(unrelated):
            swaps = dict(zip(folded, unrelated, strict=False))
            swapped = [swaps.get(at, entry) for at, entry in enumerate(transcript.raw)]
            self.coverage.swapped += 1
            self.coverage.by_chance += bool(lost(transcript_of(engine, swapped, request.model), least, reply))
        return evidence


def _own_model(conversation: Conversation) -> str | None:
    return None if conversation.is_case else conversation.model


def _unrelated_messages(conversations: Sequence[Conversation], number: int) -> list[Json]:
    """Returns as many messages of other conversations as this one has. No reply here can have borrowed from them."""
    in_turn = (conversations[(number + step) % len(conversations)] for step in range(len(conversations)))
    histories = ([entry for entry in conversation.messages if not is_setting(entry)] for conversation in in_turn)
    own = next(histories)
    others = (history for history in histories if history[:SHARED_OPENING] != own[:SHARED_OPENING])
    return list(islice(chain.from_iterable(others), len(own)))


def _by_reply(evidence: Sequence[Borrowed], result: Result, sent: SentPrompt) -> Result:
    missing = [f"{one.text} (from: {one.source})" for one in evidence if not one.is_in(sent.messages)]
    return replace(result, kept=100 * (1 - len(missing) / len(evidence)), lost=missing)


def _by_labels(probe: Probe, used: Sequence[Borrowed] | None, result: Result, sent: SentPrompt) -> Result:
    prompt = "\n".join(message.full_text for message in sent.messages)
    kept = share_kept(probe.evidence, prompt)
    return replace(
        result,
        kept=100 * kept,
        lost=[item for item in probe.evidence if kept < 1 and share_kept([item], prompt) < 1],
        stale_only=bool(probe.stale) and kept < 0.5 and share_kept(probe.stale, prompt) >= 0.5,
        flagged=None if used is None else not all(one.is_in(sent.messages) for one in used),
    )
