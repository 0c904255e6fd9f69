"""Plays recorded sessions through the engine, as shadow mode would have seen them, and prices both ways."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from context_mode.costs.prices import Prices, Tier
from context_mode.costs.totals import share
from context_mode.engine.config import Config
from context_mode.engine.engine import Engine
from context_mode.engine.options import Options
from context_mode.engine.shadow import Forwarded, TrialResult
from context_mode.evaluation.conversations import Conversation
from context_mode.evaluation.recordings import RecordedCall, RecordedCompaction, RecordedSession
from context_mode.evaluation.replay import Engines
from context_mode.formats.answer import Answer, Usage
from context_mode.formats.content import as_arguments
from context_mode.formats.entries import read_message
from context_mode.formats.events import as_objects, as_text
from context_mode.formats.message import Call, Json
from context_mode.formats.messages import SUBSCRIPTION_PREFIX
from context_mode.upstream.caller import Caller

PURPOSES = {
    "reading_prefix": "Reading the system text and tools",
    "reading_history": "Reading the history",
    "new_messages": "Sending new messages",
    "cache_misses": "Sending it all again, after a pause or a compaction",
    "replies": "Replies",
    "summaries": "Summaries",
    "reading_again": "Reading files again",
}
# A model that has lost a file's text reads the file again, in one more call.
USUAL_READ_TOKENS, USUAL_CALL_TOKENS = 2000, 100
# A shorter line, such as a bracket, is found anywhere.
SHORTEST_LINE = 10
NEAR_LIMIT = 0.95

_PATCHED_FILE = re.compile(r"\*\*\* Update File: (.+)\n((?:(?!\*\*\* ).*\n)*)")
# The engine treats a subscriber differently, and knows one by these headers. Nothing is sent anywhere.
_SUBSCRIBERS = {"claude": {"x-api-key": SUBSCRIPTION_PREFIX}, "codex": {"chatgpt-account-id": "recorded"}}


@dataclass
class SessionSavings:
    id: str
    title: str
    client: str = ""
    has_subscription: bool = False
    in_dollars: bool = True
    """False if only the proportions of its prices are known."""
    priced_as: dict[str, str] = field(default_factory=dict)
    """For each of its models that has no listed price, the earlier version whose prices were used."""
    calls: int = 0
    paid: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PURPOSES, 0.0))
    with_proxy: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PURPOSES, 0.0))
    cost_share: float = 1
    client_compactions: int = 0
    proxy_compactions: int = 0
    edits: int = 0
    """Edits whose old text the client's own prompt held."""
    edits_without_text: int = 0
    refused: int = 0
    """Calls that the policy could not have made fit. They are counted at what was paid."""


async def play_sessions(found: Iterable[Conversation], config: Config, policy: str | None) -> list[SessionSavings]:
    """Returns each session's figures. Nothing is paid in one without recorded usage or without a known price."""
    sessions, seen = list[SessionSavings](), set[str]()
    async with Engines() as engines:
        for conversation in found:
            session = SessionSavings(conversation.id, conversation.heading)
            if (recording := conversation.recording) and recording.calls and conversation.model:
                if seen.issuperset(call.id for call in recording.calls):
                    continue
                engine = await engines.get(replace(config, window=config.window or conversation.window))
                options = Options(f"savings-{len(sessions)}", policy=policy or conversation.policy)
                await _Player(recording, session).play(engine, options, seen)
            sessions.append(session)
    return sessions


@dataclass
class _Account:
    """Divides the cost of one session's calls by purpose."""

    costs: dict[str, float]
    prefix_tokens: int = 0
    last_prompt_tokens: int = 0

    def add_call(self, usage: Usage, prices: Prices) -> None:
        self.prefix_tokens = self.prefix_tokens or usage.prompt_tokens
        prefix, uncached = min(usage.cached_tokens, self.prefix_tokens), usage.prompt_tokens - usage.cached_tokens
        missed = max(0, min(self.last_prompt_tokens, usage.prompt_tokens) - usage.cached_tokens) / max(1, uncached)
        replies = usage.completion_tokens * prices.output
        sending = prices.cost(usage) - usage.cached_tokens * prices.read - replies
        self.costs["reading_prefix"] += prefix * prices.read
        self.costs["reading_history"] += (usage.cached_tokens - prefix) * prices.read
        self.costs["cache_misses"] += sending * missed
        self.costs["new_messages"] += sending * (1 - missed)
        self.costs["replies"] += replies
        self.last_prompt_tokens = usage.prompt_tokens

    def call_on_top(self, new_tokens: int, reply_tokens: int) -> Usage:
        """Returns the usage of a call that adds `new_tokens` to the last prompt, which is still cached."""
        return Usage(self.last_prompt_tokens + new_tokens, reply_tokens, self.last_prompt_tokens, new_tokens)


class _Player:
    """Plays one session's calls, and adds up its figures in `session`."""

    def __init__(self, recording: RecordedSession, session: SessionSavings) -> None:
        self.recording, self.session = recording, session
        session.client, session.has_subscription = recording.client, recording.has_subscription
        self.paid, self.ours = _Account(session.paid), _Account(session.with_proxy)
        self.behind_proxy: list[RecordedCompaction] = []
        """The client's own compactions that it would have made behind the proxy too."""
        self.read_again: set[str] = set()

    async def play(self, engine: Engine, options: Options, seen: set[str]) -> None:
        """Plays a fork from its start, for the sake of the proxy's state, but counts no call that has been `seen`."""
        recording, lengths = self.recording, [call.length for call in self.recording.calls]
        headers = _SUBSCRIBERS[recording.client] if recording.has_subscription else {}
        options = replace(options, session="recorded", shadow=True, caller=Caller.of(headers, format=recording.format))
        for call, previous, following in zip(recording.calls, [0, *lengths[:-1]], [*lengths[1:], None], strict=True):
            compactions = [each for each in recording.compactions if previous < each.length <= call.length]
            # The client compacts anyway if the proxy has cut no more than it would.
            is_full = self.ours.last_prompt_tokens >= self.paid.last_prompt_tokens * NEAR_LIMIT
            self.behind_proxy += [each for each in compactions if each.is_manual or is_full]
            whole, own = (recording.request(call, made) for made in (self.behind_proxy, recording.compactions))
            choice = options.choose(engine.policies, whole.model)
            route = replace(engine.routes(whole)[0], takes_caller_key=True)
            answer = Answer(usage=call.usage, finish_reason="stop")
            given = own if len(own.messages) != len(whole.messages) else None
            sent = Forwarded(whole, options, choice, "", call.time, route, answer, given=given)
            result = await engine.trials.run(sent)
            await engine.resources.recordings.wait_for_all()
            usage = result.bill.with_proxy if result.bill and result.prepared else call.usage
            if call.id not in seen:
                prompt = result.prepared.prompt.messages if result.prepared else own.messages
                lacking = self._edits_without_text(recording.entries(call.length, following), own.messages, prompt)
                self._count(call, usage, result, compactions, list(lacking))
            seen.add(call.id)
            self.paid.last_prompt_tokens, self.ours.last_prompt_tokens = call.usage.prompt_tokens, usage.prompt_tokens
        self.session.cost_share = share(sum(self.ours.costs.values()), sum(self.paid.costs.values())) or 1

    def _count(
        self, call: RecordedCall, usage: Usage, result: TrialResult, made: list[RecordedCompaction], lacking: list[str]
    ) -> None:
        """Counts a call, the compactions that the client `made` before it, and the files that it was `lacking`."""
        session, price_list, tier = self.session, result.target.traits.price_list, Tier.of(call.fields)

        def cost(usage: Usage) -> float:
            return price_list.at(usage.prompt_tokens, tier).cost(usage)

        for each in made:
            session.paid["summaries"] += cost(each.usage or self.paid.call_on_top(0, each.summary_tokens))
            if each in self.behind_proxy:
                session.with_proxy["summaries"] += cost(self.ours.call_on_top(0, each.summary_tokens))
        for summary in result.trial.summaries:
            session.with_proxy["summaries"] += summary.cost or summary.relative_cost * price_list.at(0).fresh
        for account, used in ((self.paid, call.usage), (self.ours, usage)):
            account.add_call(used, price_list.at(used.prompt_tokens, tier))
        if result.trial.compacted:
            self.read_again.clear()
        reading = cost(self.ours.call_on_top(USUAL_READ_TOKENS, USUAL_CALL_TOKENS))
        session.with_proxy["reading_again"] += reading * len(set(lacking) - self.read_again)
        self.read_again.update(lacking)
        session.calls += 1
        session.client_compactions += len(made)
        session.proxy_compactions += result.trial.compacted
        session.edits_without_text += len(lacking)
        session.refused += result.prepared is None
        session.in_dollars &= price_list.in_dollars or bool(price_list.borrowed_from)
        if price_list.borrowed_from:
            session.priced_as[call.fields.get("model", self.recording.model)] = price_list.borrowed_from

    def _edits_without_text(self, reply: list[Json], own: Sequence[Json], prompt: Sequence[Json]) -> Iterator[str]:
        """Yields the file of each edit whose old text was in the client's own prompt, and is not in the proxy's."""
        edits = [edit for entry in reply for call in read_message(entry).calls for edit in _edits(call) if edit[1]]
        theirs, ours = ("\n".join(read_message(one).full_text for one in each if edits) for each in (own, prompt))
        for path, text in edits:
            lines = [line for line in map(str.strip, text.split("\n")) if len(line) >= SHORTEST_LINE]
            if lines and _holds(theirs, lines):
                self.session.edits += 1
                if not _holds(ours, lines):
                    yield path


def _edits(call: Call) -> Iterator[tuple[str, str]]:
    """Yields the file and the old text of each edit in a call, in the shapes of Claude Code and of Codex."""
    arguments, patch = as_arguments(call.arguments), call.arguments
    for edit in (arguments, *as_objects(arguments.get("edits"))):
        yield as_text(arguments.get("file_path")), as_text(edit.get("old_string"))
    if not patch.startswith("*** "):
        patch = patch.replace("\\n", "\n").replace('\\"', '"').replace("\\\\", "\\")
    for path, hunks in _PATCHED_FILE.findall(patch):
        yield path, "\n".join(line[1:] for line in hunks.split("\n") if line.startswith(("-", " ")))


def _holds(prompt: str, lines: Sequence[str]) -> bool:
    return all(line in prompt or json.dumps(line, ensure_ascii=False)[1:-1] in prompt for line in lines)
