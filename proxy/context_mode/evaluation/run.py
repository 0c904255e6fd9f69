"""Puts every probe to every contender, and replays turns: for the cache, and to score a plain conversation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from context_mode.context.policy import Mode
from context_mode.context.reply_evidence import Borrowed, borrowed
from context_mode.engine.config import Config
from context_mode.engine.policies import Policies
from context_mode.engine.standalone import DEFAULT_MODEL, standalone
from context_mode.errors import ConfigError, ContextLengthError, ContextModeError, UpstreamError
from context_mode.evaluation.baselines import bm25, sliding_window
from context_mode.evaluation.cases import Case, Conversation, Probe
from context_mode.evaluation.contenders import BaselineContender, CaseSender, Contender, PolicyContender, SentPrompt
from context_mode.evaluation.real_replies import Judge, scored, strangers_to
from context_mode.evaluation.replay import listed_window, requests_in
from context_mode.evaluation.scores import Coverage, Result, Score
from context_mode.evaluation.scoring import share_answered, share_kept
from context_mode.formats.entries import read_message
from context_mode.formats.message import Json, Message
from context_mode.formats.request import Request

DEFAULT_WINDOW = 8192
REPLAYED_CASES = 5
LONGEST_QUESTION = 200
# A key, a model's name or an address is wrong, so every later probe would be refused alike.
HOPELESS_STATUSES = frozenset({401, 402, 403, 404})

Outcomes = dict[Contender, SentPrompt | ContextModeError]


def contenders_for(config: Config, model: str, policies: Sequence[str], modes: Sequence[Mode]) -> list[Contender]:
    """Returns each policy in each mode, then the baselines. With no mode given, a policy runs in its own."""
    known, chosen = Policies.load(config.policies), []
    for name, policy in (known.choose(name, model) for name in policies or [""]):
        for mode in modes or [policy.mode]:
            if mode is not policy.mode and not policy.allow_mode_header:
                raise ConfigError(f"The policy {name!r} fixes the mode at {policy.mode}. Leave --mode out.")
            chosen.append(PolicyContender(name, mode))
    baselines = BaselineContender("sliding window", sliding_window), BaselineContender("bm25", bm25)
    return [*dict.fromkeys(chosen), *baselines]


@dataclass
class Evaluation:
    """One run of `eval`. It asks the model if `config.calls_models`, and `config.window` overrides the files'."""

    conversations: Sequence[Conversation]
    contenders: Sequence[Contender]
    config: Config
    model: str | None
    """None for each plain conversation's own."""
    max_tokens: int
    turns: int
    """How many of a conversation's last requests are replayed."""
    checks_agreement: bool = False
    coverage: Coverage = field(default_factory=Coverage)

    def __post_init__(self) -> None:
        self.scores = {one: Score(one.name, isinstance(one, BaselineContender)) for one in self.contenders}

    @property
    def cases(self) -> list[Case]:
        return [conversation for conversation in self.conversations if isinstance(conversation, Case)]

    @property
    def steps(self) -> int:
        replayed = sum(len(self._replayed(number)) for number in range(len(self.conversations)))
        return replayed + sum(len(case.probes) for case in self.cases)

    async def run(self, on_step: Callable[[], object]) -> list[Score]:
        windows = list(map(self._window, self.conversations))
        for window in sorted(set(windows)):
            config = replace(self.config, window=window)
            # The replayed turns are many and their answers are known, so no model is paid for them.
            async with standalone(config) as asking, standalone(replace(config, calls_models=False)) as replaying:
                for number in (number for number, own in enumerate(windows) if own == window):
                    probes = CaseSender(asking, f"probes-{number}")
                    await self._probe(probes, self.conversations[number], on_step)
                    await self._replay(CaseSender(replaying, f"turns-{number}"), probes, number, on_step)
        return list(self.scores.values())

    async def _probe(self, sender: CaseSender, case: Conversation, on_step: Callable[[], object]) -> None:
        if not isinstance(case, Case):
            return
        for number, probe in enumerate(case.probes):
            request = self._request(sender, case, case.messages_for(probe))
            reply = _reply_to(probe, case) if self.checks_agreement else None
            used = borrowed(sender.transcript(request), reply) if reply else None
            result = Result(case.id, number, probe.label, lost=tuple(probe.evidence))
            self._note(await self._send(sender, request), result, partial(_scored, probe, used))
            on_step()

    async def _replay(self, sender: CaseSender, probes: CaseSender, number: int, on_step: Callable[[], object]) -> None:
        conversation = self.conversations[number]
        is_plain = not isinstance(conversation, Case)
        judge = Judge(sender, self.coverage, strangers_to(self.conversations, number) if is_plain else ())
        names = {length: name for name, length in requests_in(conversation)}
        previous: dict[Contender, SentPrompt] = {}
        for length in self._replayed(number):
            request = self._request(sender, conversation, conversation.messages[:length])
            outcomes = await self._send(sender, request)
            prompts = {contender: sent for contender, sent in outcomes.items() if isinstance(sent, SentPrompt)}
            for contender in prompts.keys() & previous.keys():
                self.scores[contender].replayed_tokens += prompts[contender].tokens
                self.scores[contender].cached_tokens += prompts[contender].cached_after(previous[contender])
            previous |= prompts
            if is_plain and (reply := conversation.reply_to(length)):
                evidence = judge.evidence(sender.transcript(request), reply, prompts.values())
                if not evidence:
                    outcomes = {contender: sent for contender, sent in outcomes.items() if contender not in prompts}
                elif self.config.calls_models:
                    asked = self._request(probes, conversation, conversation.messages[:length])
                    outcomes = await self._send(probes, asked)
                question = conversation.newest_text(length)[:LONGEST_QUESTION]
                result = Result(conversation.id, length, question, turn=names[length])
                self._note(outcomes, result, partial(scored, evidence))
            on_step()

    async def _send(self, sender: CaseSender, request: Request) -> Outcomes:
        outcomes: Outcomes = {}
        for contender in self.contenders:
            own = replace(sender, tenant=f"{sender.tenant}-{contender.name}")
            try:
                outcomes[contender] = await contender.send(own, request)
            except (ContextLengthError, UpstreamError) as error:
                self._stop_if_hopeless(error, outcomes)
                outcomes[contender] = error
        return outcomes

    def _note(self, outcomes: Outcomes, result: Result, score: Callable[[Result, SentPrompt], Result]) -> None:
        failed = replace(result, answered=0 if self.config.calls_models else None)
        for contender, outcome in outcomes.items():
            noted = score(result, outcome) if isinstance(outcome, SentPrompt) else replace(failed, error=str(outcome))
            self.scores[contender].results.append(noted)

    def _stop_if_hopeless(self, error: ContextModeError, outcomes: Outcomes) -> None:
        """Stops at a failure before any answer. A later one is only counted, so that paid answers are not lost."""
        if error.status in HOPELESS_STATUSES or error.status >= 500:
            answers = [result.answer for score in self.scores.values() for result in score.results]
            answers += [sent.answer for sent in outcomes.values() if isinstance(sent, SentPrompt)]
            if all(answer is None for answer in answers):
                raise ConfigError(f"{error}\nCheck --model, --upstream and the provider's key variable.") from error

    def _replayed(self, number: int) -> list[int]:
        """Returns the lengths to replay. There is one more than `turns`, since the first only fills the cache."""
        conversation = self.conversations[number]
        is_left_out = not self.turns or (isinstance(conversation, Case) and number >= REPLAYED_CASES)
        return [] if is_left_out else conversation.request_lengths()[-self.turns - 1 :]

    def _model(self, conversation: Conversation) -> str | None:
        return self.model or (None if isinstance(conversation, Case) else conversation.model)

    def _window(self, conversation: Conversation) -> int:
        model = None if isinstance(conversation, Case) else conversation.model
        return self.config.window or conversation.window or (model and listed_window(model)) or DEFAULT_WINDOW

    def _request(self, sender: CaseSender, conversation: Conversation, entries: list[Json]) -> Request:
        engine = sender.engine
        format = conversation.format
        model = self._model(conversation) or DEFAULT_MODEL
        # OpenAI's reasoning models refuse the older name, and some other servers know only that one.
        is_hosted = engine.config.calls_models and engine.resources.routes.resolve(model)[0].host == "api.openai.com"
        body = {"model": model, format.output_keys[0 if is_hosted else -1]: self.max_tokens}
        tools = {"tools": conversation.tools} if conversation.tools else {}
        return Request(format.with_entries(body | tools, entries), format=format)


def _reply_to(probe: Probe, case: Case) -> Message | None:
    """Returns the real next message, or else the right answer."""
    if probe.upto:
        return case.reply_to(probe.upto)
    return read_message({"role": "assistant", "content": "\n".join(probe.answer)}) if probe.answer else None


def _scored(probe: Probe, used: Sequence[Borrowed] | None, result: Result, sent: SentPrompt) -> Result:
    prompt = sent.text
    kept = share_kept(probe.evidence, prompt)
    return replace(
        result,
        kept=100 * kept,
        lost=tuple(item for item in probe.evidence if kept < 1 and share_kept([item], prompt) < 1),
        stale_only=bool(probe.stale) and kept < 0.5 and share_kept(probe.stale, prompt) >= 0.5,
        tokens=sent.tokens,
        answer=sent.answer,
        answered=None if sent.answer is None else 100 * share_answered(probe.answer or probe.evidence, sent.answer),
        fallbacks=sent.fallbacks,
        flagged=None if used is None else not all(one.is_in(sent.messages) for one in used),
    )
