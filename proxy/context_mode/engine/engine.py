"""The life of a request, in `Engine.complete`. The server, `replay`, `eval` and `ContextManager` all drive it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from context_mode.context.policy import DAY, Mode
from context_mode.embeddings.embedders import Embedders
from context_mode.engine.config import Config
from context_mode.engine.journal import Journal
from context_mode.engine.models.summary_calls import SummaryCalls
from context_mode.engine.models.windows import Windows
from context_mode.engine.options import Choice, Options
from context_mode.engine.policies import Policies
from context_mode.engine.prepare.compactions import Compactions
from context_mode.engine.prepare.compactor import Compactor
from context_mode.engine.prepare.drafts import Drafts
from context_mode.engine.prepare.indexes import Indexes
from context_mode.engine.prepare.opener import Opener
from context_mode.engine.prepare.pasts import Pasts
from context_mode.engine.prepare.preparer import Preparer
from context_mode.engine.prepare.reader import Reader
from context_mode.engine.prepare.retriever import Retriever
from context_mode.engine.prepare.summariser import Summariser
from context_mode.engine.record.conflicts import Conflicts
from context_mode.engine.record.cost_estimator import CostEstimator
from context_mode.engine.record.recorder import Recorder
from context_mode.engine.record.recording import Recording
from context_mode.engine.record.reporter import Reporter
from context_mode.engine.record.rule_watch import RuleWatch
from context_mode.engine.record.stored_history import with_history_saved
from context_mode.engine.record.tap import Tap
from context_mode.engine.remembering import Remembering, has_memory
from context_mode.engine.resources import Resources
from context_mode.engine.send.refits import Refits
from context_mode.engine.send.sender import Sender, another_route_may_help
from context_mode.engine.shadow.forwarder import Forwarder, ShadowIds
from context_mode.engine.shadow.trials import Trials
from context_mode.engine.turn import Prepared, Turn
from context_mode.errors import ContextLengthError, StoreError
from context_mode.fallbacks import Fallback
from context_mode.formats.message import Json
from context_mode.formats.request import Request
from context_mode.knowledge.documents import Documents
from context_mode.memory.memory import Memory
from context_mode.sessions.checkpoints import Checkpoints
from context_mode.sessions.keys import owner_of
from context_mode.sessions.scoped_store import ScopedStore, sweep
from context_mode.sessions.session import session_id
from context_mode.upstream.reply import Reply
from context_mode.upstream.routes import Route
from context_mode.upstream.tokenizers import tokenizer_for

EXPIRY_SECONDS = 600


@dataclass(frozen=True)
class Completion:
    """An answered request. The receiver must close `reply`, which records it."""

    reply: Reply
    turn: Turn | None = None
    """None for a request that was forwarded as it came, as is `prepared`."""
    prepared: Prepared | None = None
    unmanaged: Fallback | None = None
    """Why it was forwarded, if not because of its mode."""
    shadow: ShadowIds | None = None


class Engine:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.policies = Policies.load(config.policies)
        self.resources = resources = Resources(config)
        store, gateway, jobs = resources.store, resources.gateway, resources.model_jobs

        # What is kept between requests. The admin API reads these too.
        self.reader = Reader()
        self.checkpoints = Checkpoints(store)
        self.embedders = Embedders(gateway.embed, models=config.data_dir / "models")
        self.documents = Documents(store, resources.vectors.passages, self.embedders)
        self.indexes = Indexes(resources.vectors.chunks, resources.vector_saves)
        self.memory = Memory(store, self.embedders, jobs, config.calls_models)
        self._compactions = Compactions(store)
        self._remembering = Remembering(self.memory)
        self._windows = Windows(store, gateway, config.window)
        journal = Journal(store, config.on_count)
        self.summary_calls = SummaryCalls(resources.routes, gateway, self._windows, journal, resources.recordings)

        # The steps of a request.
        drafts = Drafts(store, Summariser(self.summary_calls), jobs) if config.calls_models else None
        compactor = Compactor(self._compactions, drafts, self.checkpoints, resources.metrics, jobs)
        retriever = Retriever(self.indexes, self.documents, self._remembering, self.embedders, config.calls_models)
        self._opener = Opener(resources, self.reader, self.checkpoints)
        self._preparer = Preparer(compactor, retriever, Pasts(store, self._remembering))
        self.sender = Sender(gateway, retriever, self._windows)
        self._recorder = self._new_recorder(journal, compactor)
        self.trials = Trials(
            self._opener, self._windows, self._preparer, compactor, self.summary_calls, self._recorder, self.reader
        )
        self._shadow = Forwarder(self.sender, self.trials, self._recorder)

    def _new_recorder(self, journal: Journal, compactor: Compactor) -> Recorder:
        resources, remembering = self.resources, self._remembering
        rules = RuleWatch(
            remembering, Conflicts(resources.store, self.summary_calls if self.config.calls_models else None)
        )
        return Recorder(
            journal,
            self._opener.finder,
            CostEstimator(resources.store, self.reader, self.config.client_limit),
            remembering,
            Reporter(resources.metrics),
            resources.recordings,
            follow_ups=(self._windows.learn_from_usage, compactor.follow_up, remembering.follow_up, rules.follow_up),
        )

    async def complete(self, request: Request, options: Options) -> Completion:
        """Answers a request: choose, read, prepare, send, refit, record.

        The only retries are a refit and the route's own fallbacks.
        """
        choice = self._choose(request, options)
        routes = self.routes(request)
        if choice.mode is Mode.OFF or request.held_by_provider:
            return await self._forward(request, options, choice, routes)
        if self._is_shadowed(choice):
            reply, ids = await self._shadow.forward(request, options, choice, routes)
            return Completion(reply, shadow=ids)

        turn = await self._opener.open(request, options, choice, routes[0])
        async with Recording(turn, self._recorder) as recording:
            for route in routes:
                refits = Refits(turn, await self._windows.target(turn, route))
                while target := refits.next_target:
                    prepared = await self._preparer.prepare(turn, target)
                    attempt = recording.hold(await self.sender.send(turn, prepared))
                    await refits.consider(attempt)
                if lesson := refits.lesson:
                    await self._windows.learn(turn, *lesson)
                if route is routes[-1] or not another_route_may_help(attempt.result):
                    break
                turn.fallbacks.add(Fallback.MODEL_FALLBACK)
            answered = await self.sender.finish(turn, attempt)
            answered = replace(answered, reply=await with_history_saved(turn, answered.reply))
            return Completion(recording.watch(answered), turn, prepared)

    async def build(self, request: Request, options: Options, *, dry: bool = False) -> tuple[Turn, Prepared] | None:
        """Returns what would be sent, for a caller that sends it itself, or None if it would be forwarded as it came.

        A `dry` run changes nothing.
        """
        choice = self._choose(request, options)
        route = self.routes(request)[0]
        if choice.mode is Mode.OFF or request.held_by_provider or self._is_shadowed(choice):
            return None
        turn = replace(await self._opener.open(request, options, choice, route), dry=dry)
        prepared = await self._preparer.prepare(turn, await self._windows.target(turn, route))
        turn.fallbacks.update(prepared.fallbacks)
        if not dry:
            await self._recorder.note_session(turn)
            self.resources.recordings.start(self._recorder.record_built(turn, prepared))
        return turn, prepared

    async def count_tokens(self, request: Request, options: Options) -> tuple[Route, Json, int]:
        """Returns the route and the body that this request would take, and our own count of its prompt."""
        route = self.routes(request)[0]
        # A prompt that is too large to send can still be counted.
        with suppress(ContextLengthError):
            if built := await self.build(request, options, dry=True):
                prepared = built[1]
                return route, prepared.body, round(prepared.layers.total * prepared.target.limits.ratio)
        tokenizer = tokenizer_for(route.model)
        transcript = await self.reader.read(request, tokenizer, "")
        return route, request.body, request.schema_tokens(tokenizer) + transcript.system_tokens + transcript.tokens()

    def writer_for_forwarded(self, request: Request, options: Options, began: float) -> ScopedStore | None:
        """Returns the store for a request that was no turn, or None if it names nobody who could be deleted."""
        tenant, person = options.tenant, options.person or request.person
        if not (person or options.session):
            return None
        # Those without a name are filed by the day, so that each day's entry runs out.
        session = session_id(tenant, person, options.session or f"forwarded-{began // DAY:.0f}")
        retention = options.choose(self.policies, request.model).policy.retention
        return ScopedStore(self.resources.store, owner_of(tenant, person), session, retention, began, listed=False)

    async def _forward(self, request: Request, options: Options, choice: Choice, routes: Sequence[Route]) -> Completion:
        unmanaged = None if choice.mode is Mode.OFF else Fallback.HISTORY_NOT_MANAGED
        send = partial(self.sender.forward, caller=options.caller, routes=routes, policy=choice.policy)
        may_remember = unmanaged and choice.policy.memory.across_conversations and not self._is_shadowed(choice)
        if may_remember and has_memory(turn := await self._opener.open(request, options, choice, routes[0])):
            reply = await self._remembered(turn, send)
        else:
            reply = await send(request)
        self._recorder.reporter.report_forwarded(request, reply.status, unmanaged)
        if unmanaged:
            self.resources.recordings.start(self._recorder.record_unmanaged(choice, unmanaged))
        return Completion(reply, unmanaged=unmanaged)

    async def _remembered(self, turn: Turn, send: Callable[[Request], Awaitable[Reply]]) -> Reply:
        """Sends a turn whose history the provider holds with the person's memories, and files it once it has ended."""
        turn.store.listed = False
        reply, memories = await self._remembering.send_held(turn, send)
        tap = Tap(turn.request.format, reply)

        async def file() -> None:
            with self._remembering.expecting(turn):
                await self._remembering.file(turn, tap.status, await tap.answer(), memories.sources)

        async def close() -> None:
            self.resources.recordings.start(file())
            await reply.aclose()

        return tap.reply(close)

    def _choose(self, request: Request, options: Options) -> Choice:
        choice = options.choose(self.policies, request.model)
        is_managed = choice.mode is not Mode.OFF and not self._is_shadowed(choice)
        options.check_history_is_stored(choice.policy, is_managed=is_managed)
        return choice

    def _is_shadowed(self, choice: Choice) -> bool:
        return self.config.shadow or choice.mode is Mode.SHADOW

    def routes(self, request: Request) -> Sequence[Route]:
        if self.config.calls_models:
            return self.resources.routes.resolve(request.model, request.format)
        provider, _, model = request.model.rpartition("/")
        return [Route(request.model, model, provider or "openai")]

    def forget_cached_text(self) -> None:
        """Empties the caches after a deletion, so that this process does not hold the text."""
        for cache in (self.memory, self._opener, self.indexes, self._compactions):
            cache.clear()

    async def __aenter__(self) -> Self:
        await self.resources.start()
        self._upkeep = [asyncio.create_task(self._keep_up())]
        if self.config.calls_models:
            self._upkeep.append(asyncio.create_task(self.embedders.keep_fetched(self._embedders_needed)))
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._upkeep:
            task.cancel()
        await self.resources.aclose()

    async def _embedders_needed(self) -> set[str]:
        policies = self.policies.by_name.values()
        names = {name for policy in policies for name in (policy.recall.embedder, policy.memory.embedder)}
        with suppress(StoreError):
            names |= await self.documents.embedders()
        return names

    async def _keep_up(self) -> None:
        self.resources.model_jobs.start(self.embedders.warm())
        while True:
            self.memory.store.cache.expire()
            retentions = [policy.retention for policy in self.policies.by_name.values()]
            expire_vectors = partial(self.resources.vectors.chunks.expire, max(retentions))
            expire_sessions = partial(sweep, self.resources.store, self.memory.session_expired)
            for chore in (self.resources.migrate, expire_sessions, expire_vectors):
                with suppress(StoreError):
                    await chore()
            await asyncio.sleep(min([EXPIRY_SECONDS, *filter(None, retentions)]))
