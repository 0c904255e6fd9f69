"""Plays recorded sessions through the engine, as shadow mode would have seen them, and prices both ways."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from context_mode.costs.prices import Tier
from context_mode.costs.savings import USUAL_CALL_TOKENS, USUAL_READ_TOKENS, Account, SessionSavings
from context_mode.engine.config import Config
from context_mode.engine.engine import Engine
from context_mode.engine.options import Options
from context_mode.engine.shadow.trials import Forwarded, TrialResult
from context_mode.engine.standalone import standalone
from context_mode.evaluation.cases import Conversation
from context_mode.evaluation.recordings import RecordedCall, RecordedCompaction, RecordedSession
from context_mode.formats.answer import Answer, Usage
from context_mode.formats.content import as_arguments, with_marker
from context_mode.formats.entries import read_message
from context_mode.formats.events import as_objects, as_text
from context_mode.formats.message import Call, Json
from context_mode.formats.messages import SUBSCRIPTION_PREFIX
from context_mode.formats.request import Request
from context_mode.upstream.caller import Caller

_PATCHED_FILE = re.compile(r"\*\*\* Update File: (.+)\n((?:(?!\*\*\* ).*\n)*)")
# The engine treats a subscriber differently, and knows one by these headers. Nothing is sent anywhere.
_SUBSCRIBERS = {"claude": {"x-api-key": SUBSCRIPTION_PREFIX}, "codex": {"chatgpt-account-id": "recorded"}}
# A shorter line, such as a bracket, is found anywhere.
SHORTEST_LINE = 10
NEAR_LIMIT = 0.95


@dataclass
class SavingsReplay:
    policies: Path | None
    policy: str | None
    window: int | None
    _seen: set[str] = field(default_factory=set)

    async def run(self, conversations: Iterable[Conversation]) -> tuple[list[SessionSavings], int]:
        """Returns each session's figures, and the number of sessions that could not be priced."""
        sessions, left_out, engines = [], 0, dict[int | None, Engine]()
        async with AsyncExitStack() as stack:
            for number, conversation in enumerate(conversations):
                if (window := self.window or conversation.window) not in engines:
                    config = Config(window=window, policies=self.policies, calls_models=False)
                    engines[window] = await stack.enter_async_context(standalone(config))
                recording = conversation.recording
                if not (recording and recording.calls and conversation.model):
                    left_out += 1
                elif not self._seen.issuperset(call.id for call in recording.calls):
                    session = await self._session(engines[window], conversation, recording, f"savings-{number}")
                    sessions += [session] if any(session.paid.values()) else []
                    left_out += not any(session.paid.values())
        return sessions, left_out

    async def _session(
        self, engine: Engine, about: Conversation, recording: RecordedSession, tenant: str
    ) -> SessionSavings:
        caller = Caller.of(
            _SUBSCRIBERS[recording.client] if recording.has_subscription else {}, format=recording.format
        )
        options = Options(tenant, session="recorded", shadow=True, policy=self.policy or about.policy, caller=caller)
        tally = _Tally(recording, SessionSavings(about.id, about.heading, recording.client, recording.has_subscription))
        for call, following in zip(recording.calls, [*recording.calls[1:], None], strict=True):
            # A fork is played from its start, for the sake of the proxy's state, but a call is paid for once.
            is_new = call.id not in self._seen
            tally.begin(call)
            whole, own = (_request(recording, call, made) for made in (tally.behind_proxy, recording.compactions))
            reply = recording.items[call.length : following.length if following else None]
            answer = Answer(usage=call.usage, finish_reason="stop")
            choice, route = (
                options.choose(engine.policies, whole.model),
                replace(engine.routes(whole)[0], takes_caller_key=True),
            )
            given = own if len(own.messages) != len(whole.messages) else None
            result = await engine.trials.run(
                Forwarded(whole, options, choice, "", call.time, route, answer, given=given)
            )
            await engine.resources.recordings.settle()
            tally.add(call, result, own, reply, is_new)
            self._seen.add(call.id)
        return replace(tally.session, paid=dict(tally.paid.costs), with_proxy=dict(tally.ours.costs))


@dataclass
class _Tally:
    """One session's figures so far."""

    recording: RecordedSession
    session: SessionSavings
    paid: Account = field(default_factory=Account)
    ours: Account = field(default_factory=Account)
    length: int = 0
    read_again: set[str] = field(default_factory=set)
    behind_proxy: list[RecordedCompaction] = field(default_factory=list)
    """The client's own compactions that it would have made behind the proxy too."""
    client_summaries: list[tuple[Usage, Usage]] = field(default_factory=list)
    """The client's calls for a summary just before the newest request, alone and behind the proxy."""

    def begin(self, call: RecordedCall) -> None:
        """Notes the compactions since the last call. The client makes one anyway if the proxy cut no more than it."""
        self.client_summaries = []
        for each in (each for each in self.recording.compactions if self.length < each.length <= call.length):
            is_kept = each.is_manual or self.ours.last_prompt_tokens >= self.paid.last_prompt_tokens * NEAR_LIMIT
            self.behind_proxy += [each] * is_kept
            behind = self.ours.call_on_top(0, each.summary_tokens) if is_kept else Usage()
            self.client_summaries.append((each.usage or self.paid.call_on_top(0, each.summary_tokens), behind))
        self.length = call.length

    def add(self, call: RecordedCall, result: TrialResult, own: Request, reply: Sequence[Json], is_new: bool) -> None:
        session = self.session
        prices, tier, prepared = result.target.traits.price_list, Tier.of(call.fields), result.prepared
        usage = result.bill.with_proxy if result.bill and prepared else call.usage
        if not is_new:
            self.paid.last_prompt_tokens, self.ours.last_prompt_tokens = call.usage.prompt_tokens, usage.prompt_tokens
            return
        for usage_alone, usage_behind in self.client_summaries:
            self.paid.add_other("summaries", usage_alone, prices, tier)
            self.ours.add_other("summaries", usage_behind, prices, tier)
            session.client_compactions += 1
        self.paid.add_call(call.usage, prices, tier)
        self.ours.add_call(usage, prices, tier)
        for summary in result.trial.summaries:
            self.ours.costs["summaries"] += summary.cost or summary.relative_cost * prices.at(0).fresh
        session.calls += 1
        session.in_dollars &= prices.in_dollars or bool(prices.borrowed_from)
        if prices.borrowed_from:
            session.priced_as[own.model] = prices.borrowed_from
        session.refused += prepared is None
        session.proxy_compactions += result.trial.compacted
        if result.trial.compacted:
            self.read_again.clear()
        for path in self._edits_without_text(reply, own, prepared.prompt.messages if prepared else own.messages):
            session.edits_without_text += 1
            if path not in self.read_again:
                self.read_again.add(path)
                again = self.ours.call_on_top(USUAL_READ_TOKENS, USUAL_CALL_TOKENS)
                self.ours.add_other("reading_again", again, prices, tier)

    def _edits_without_text(self, reply: Sequence[Json], own: Request, prompt: Sequence[Json]) -> Iterator[str]:
        """Yields the file of each edit whose old text was in the client's own prompt, and is not in the proxy's."""
        entries = own.format.entries({own.format.history_key: list(reply)})
        edits = [edit for entry in entries for call in read_message(entry).calls for edit in _edits(call) if edit[1]]
        theirs, ours = (_text_of(each) if edits else "" for each in (own.messages, prompt))
        for path, text in edits:
            lines = [line for line in map(str.strip, text.split("\n")) if len(line) >= SHORTEST_LINE]
            if lines and _holds(theirs, lines):
                self.session.edits += 1
                yield from [] if _holds(ours, lines) else [path]


def _request(recording: RecordedSession, call: RecordedCall, compactions: Sequence[RecordedCompaction]) -> Request:
    format = recording.format
    body = recording.body | call.fields | {format.history_key: recording.history(call.length, compactions)}
    if "cache_control" in body and body.get("system"):
        # Claude Code marks the end of its system text too.
        body["system"] = with_marker(body["system"], {"cache_control": body["cache_control"]}, "text")
    return Request(body, format=format)


def _edits(call: Call) -> Iterator[tuple[str, str]]:
    """Yields the file and the old text of each edit in a call, in the shapes of Claude Code and of Codex."""
    arguments = as_arguments(call.arguments)
    for edit in (arguments, *as_objects(arguments.get("edits"))):
        yield as_text(arguments.get("file_path")), as_text(edit.get("old_string"))
    patch = call.arguments
    if not patch.startswith("*** "):
        patch = patch.replace("\\n", "\n").replace('\\"', '"').replace("\\\\", "\\")
    for path, hunks in _PATCHED_FILE.findall(patch):
        yield path, "\n".join(line[1:] for line in hunks.split("\n") if line.startswith(("-", " ")))


def _text_of(entries: Sequence[Json]) -> str:
    return "\n".join(read_message(entry).full_text for entry in entries)


def _holds(prompt: str, lines: Sequence[str]) -> bool:
    return all(line in prompt or json.dumps(line, ensure_ascii=False)[1:-1] in prompt for line in lines)
