"""Takes a request through its steps. The server, `replay`, `eval` and `ContextManager` all drive this engine."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from context_mode.context.policy import DAY, Mode
from context_mode.engine import remembering
from context_mode.engine.config import Config
from context_mode.engine.options import Choice, Options
from context_mode.engine.policies import Policies
from context_mode.engine.prepare.compactor import Compactor
from context_mode.engine.prepare.loader import TurnLoader
from context_mode.engine.prepare.preparer import Preparer
from context_mode.engine.prepare.retriever import Retriever
from context_mode.engine.record.cost_estimator import CostEstimator
from context_mode.engine.record.recording import Recorder, Recording
from context_mode.engine.resources import Resources
from context_mode.engine.send.sender import Sender, another_route_may_help, learned_limits, retry_target
from context_mode.engine.shadow import ShadowRunner
from context_mode.engine.turn import UNMANAGED, Prepared, Target, Turn
from context_mode.errors import ContextLengthError, StoreError
from context_mode.fallbacks import Fallback
from context_mode.formats.message import Json
from context_mode.formats.request import Request
from context_mode.sessions.keys import owner_of, session_id
from context_mode.sessions.scoped_store import ScopedStore, sweep
from context_mode.upstream.reply import Reply
from context_mode.upstream.routes import Route
from context_mode.upstream.tokenizers import tokenizer_for

EXPIRY_SECONDS = 600


@dataclass(frozen=True)
class Completion:
    """An answered request. The receiver must close `reply`, which records it."""

    reply: Reply
    turn: Turn | None = None
    """None for a request that was forwarded unchanged, as is `prepared`."""
    prepared: Prepared | None = None
    unmanaged: Fallback | None = None
    """Why it was forwarded, if not because of its mode."""
    shadow: str | None = None
    """The request's id in mode `shadow`. It is empty if the client named no session."""


class Engine:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.policies = Policies.load(config.policies)
        self.resources = resources = Resources(config)
        self.memory, self.documents, self.embedders = resources.memory, resources.documents, resources.embedders
        self._loader = TurnLoader(resources)
        self.reader = self._loader.reader
        self._preparer = Preparer(resources, Compactor(resources), Retriever(resources))
        self.sender = Sender(resources.gateway, self._preparer.retriever, resources.models)
        self._recorder = Recorder(resources, CostEstimator(self.reader, config.client_limit), self._preparer.compactor)
        self.trials = ShadowRunner(self._loader, self._preparer, self.sender, self._recorder)

    async def complete(self, request: Request, options: Options) -> Completion:
        """Answers a request: choose, load, prepare, send, refit, record.

        The only retries are a refit and the route's own fallbacks.
        """
        choice, routes = self._choose(request, options), self.routes(request)
        if choice.mode is Mode.OFF or request.held_by_provider:
            return await self._forward(request, options, choice, routes)
        if self._is_shadowed(choice):
            reply, id = await self.trials.forward(request, options, choice, routes)
            return Completion(reply, shadow=id)

        turn = await self._loader.load(request, options, choice, routes[0])
        async with Recording(turn, self._recorder) as recording:
            for route in routes:
                attempts = []
                target: Target | None = await self.resources.models.target(turn, route)
                while target:
                    prepared = await self._preparer.prepare(turn, target)
                    attempts.append(attempt := recording.hold(await self.sender.send(turn, prepared)))
                    target = retry_target(turn, attempts)
                if learned := learned_limits(attempts):
                    await self.resources.models.learn(turn, *learned)
                if route is routes[-1] or not another_route_may_help(attempt.result):
                    break
                turn.fallbacks.add(Fallback.MODEL_FALLBACK)
            return Completion(await recording.watch(await self.sender.finish(turn, attempt)), turn, prepared)

    async def build(self, request: Request, options: Options, *, dry: bool = False) -> tuple[Turn, Prepared] | None:
        """Returns what would be sent, for a caller that sends it itself, or None if it would be forwarded unchanged.

        A `dry` run changes nothing. Any other is recorded before it returns, so that the next call finds the record.
        """
        choice, route = self._choose(request, options), self.routes(request)[0]
        if choice.mode is Mode.OFF or request.held_by_provider or self._is_shadowed(choice):
            return None
        turn = replace(await self._loader.load(request, options, choice, route), dry=dry)
        prepared = await self._preparer.prepare(turn, await self.resources.models.target(turn, route))
        turn.fallbacks.update(prepared.fallbacks)
        if not dry:
            self.resources.recordings.start(self._recorder.record_built(turn, prepared))
            await self.resources.recordings.wait_for_all()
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
        """Returns a store for a request that was forwarded unchanged, or None if it names no person or session."""
        tenant, person = options.tenant, options.person or request.person
        if not (person or options.session):
            return None
        # Those without a name are filed by the day, so that each day's entry runs out.
        session = session_id(tenant, person, options.session or f"forwarded-{began // DAY:.0f}")
        retention = options.choose(self.policies, request.model).policy.retention
        return ScopedStore(self.resources.store, owner_of(tenant, person), session, retention, began, listed=False)

    def routes(self, request: Request) -> Sequence[Route]:
        if self.config.calls_models:
            return self.resources.routes.resolve(request.model, request.format)
        provider, _, model = request.model.rpartition("/")
        return [Route(request.model, model, provider or "openai")]

    def forget_cached_text(self) -> None:
        """Empties the caches after a deletion, so that this process does not hold the text."""
        for cache in (self.memory, self._loader, self._preparer.retriever, self._preparer.compactor):
            cache.clear()

    async def __aenter__(self) -> Self:
        await self.resources.start()
        self.resources.model_jobs.start(self.embedders.warm())
        self._upkeep = [asyncio.create_task(self._keep_expiring())]
        if self.config.calls_models:
            self._upkeep.append(asyncio.create_task(self.embedders.keep_fetched(self._embedders_needed)))
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._upkeep:
            task.cancel()
        await self.resources.aclose()

    async def _forward(self, request: Request, options: Options, choice: Choice, routes: Sequence[Route]) -> Completion:
        """Sends a request in mode `off` unchanged. One whose history the provider holds may be given memories."""
        send = partial(self.sender.forward, caller=options.caller, routes=routes, policy=choice.policy)
        if choice.mode is Mode.OFF:
            reply = await send(request)
            self.resources.metrics.report(request, Mode.OFF.value, Mode.FULL.value, reply.status)
            return Completion(reply)
        has_memory = choice.policy.memory.across_conversations and (options.person or request.person)
        if has_memory and not self._is_shadowed(choice):
            turn = await self._loader.load(request, options, choice, routes[0])
            turn.store.listed = False
            reply = self._recorder.filed_when_closed(turn, *await remembering.send_held(self.resources, turn, send))
        else:
            reply = await send(request)
        why = Fallback.HISTORY_NOT_MANAGED
        self.resources.metrics.report(request, Mode.OFF.value, UNMANAGED, reply.status, why)
        self.resources.recordings.start(self.resources.journal.count_unmanaged(choice, why))
        return Completion(reply, unmanaged=why)

    def _choose(self, request: Request, options: Options) -> Choice:
        choice = options.choose(self.policies, request.model)
        options.check_history_is_stored(choice.policy, is_managed=choice.mode.manages and not self.config.shadow)
        return choice

    def _is_shadowed(self, choice: Choice) -> bool:
        return self.config.shadow or choice.mode is Mode.SHADOW

    async def _embedders_needed(self) -> set[str]:
        policies = self.policies.by_name.values()
        names = {name for policy in policies for name in (policy.recall.embedder, policy.memory.embedder)}
        with suppress(StoreError):
            names |= await self.documents.embedders()
        return names

    async def _keep_expiring(self) -> None:
        while True:
            self.memory.store.cache.expire()
            retentions = [policy.retention for policy in self.policies.by_name.values()]
            expire_vectors = partial(self.resources.vectors.chunks.expire, max(retentions))
            expire_sessions = partial(sweep, self.resources.store, self.memory.session_expired)
            # The migrations are tried again if the store was down at the start.
            for chore in (self.resources.migrate, expire_sessions, expire_vectors):
                with suppress(StoreError):
                    await chore()
            await asyncio.sleep(min([EXPIRY_SECONDS, *filter(None, retentions)]))
