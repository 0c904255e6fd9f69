"""Finds the compaction that stands for a request, and makes a new one when its mode asks for it."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from context_mode.context.budget import Budget
from context_mode.context.compaction import Compaction, modes
from context_mode.context.policy import Mode
from context_mode.context.prompt.tail import Tail
from context_mode.engine.metrics import Metrics
from context_mode.engine.prepare.cached_prompt import cached_prompt_of
from context_mode.engine.prepare.compactions import Compactions
from context_mode.engine.prepare.drafts import Drafts, Wanted
from context_mode.engine.prepare.summariser import CachedPrompt
from context_mode.engine.turn import Exchange, Prepared, Target, Turn
from context_mode.fallbacks import Fallback
from context_mode.jobs.background import Background
from context_mode.jobs.computing import compute, compute_if_slow
from context_mode.sessions.checkpoints import Checkpoints
from context_mode.sessions.records import Checkpoint, Layers
from context_mode.sessions.session import new_id

log = logging.getLogger(__name__)


class Compactor:
    def __init__(
        self,
        compactions: Compactions,
        drafts: Drafts | None,
        checkpoints: Checkpoints,
        metrics: Metrics,
        model_jobs: Background,
    ) -> None:
        """Without `drafts`, every summary is extractive."""
        self._compactions = compactions
        self._drafts = drafts
        self._checkpoints = checkpoints
        self._metrics = metrics
        self._model_jobs = model_jobs

    async def settle(
        self,
        turn: Turn,
        target: Target,
        budget: Budget,
        mode: Mode,
        situation: modes.Situation,
        cached_prompt: Callable[[Compaction], CachedPrompt | None],
    ) -> modes.Keep:
        """Returns the compaction for this request. `cached_prompt` gives the prompt that a standing one leads to."""
        transcript, restore = turn.transcript, turn.steering.restore
        if reason := await compute_if_slow(modes.reason_to_send_whole, mode, transcript, budget, situation):
            return modes.Keep(Compaction(), reason)
        found, store_answered = await self._compactions.standing(turn, mode)
        # A history that does not extend the last one may differ from it only in text that its client moves.
        if store_answered and not turn.session.continues and not (found and found.length >= transcript.answered):
            loose = await self._compactions.loosely_standing(turn, mode, found.cut.horizon + 1 if found else 0)
            found = loose.with_instructions(transcript, budget) if loose else found
        standing = found or (restore.compaction if restore else Compaction())
        situation = replace(situation, restored=bool(restore and not found))
        order = await compute_if_slow(modes.plan, mode, transcript, budget, standing, situation)
        if isinstance(order, modes.Keep):
            is_new = found is not None and await self._adopt(turn, target, budget, found)
            return replace(order, reason=order.compaction.reason, just_made=True) if is_new else order
        draft = None
        # A summary that cannot be stored would be paid for again on every turn.
        if store_answered and order.wants_summary and (drafts := self._drafts_for(turn, target, mode)):
            with turn.fallbacks.on_bug(Fallback.SUMMARY_FAILED):
                is_warm = turn.session.continues and not situation.cold
                cached = await compute(cached_prompt, standing) if is_warm else None
                draft = await drafts.for_cut(Wanted(turn, target, budget, order.cut.at, order.cut.at, cached))
        made = await compute(order.carried_out, transcript, draft, budget, mode)
        stands = made if turn.dry else await self._commit(turn, target, budget, mode, standing, made)
        return modes.Keep(stands, stands.reason, just_made=stands is made, wanted_summary=order.wants_summary)

    async def follow_up(self, exchange: Exchange) -> None:
        turn, prepared = exchange.turn, exchange.prepared
        if prepared.compaction.length:
            await self._compactions.keep_alive(turn, prepared.mode, prepared.compaction)
        if exchange.is_answered_turn and turn.session.continues:
            self._model_jobs.start(self._look_ahead(turn, prepared))

    async def _look_ahead(self, turn: Turn, prepared: Prepared) -> None:
        """Has the next summary written before it is needed, while the cache is warm."""
        drafts, budget = self._drafts_for(turn, prepared.target, prepared.mode), prepared.budget
        upcoming = partial(modes.upcoming_place, prepared.mode, turn.transcript, budget, prepared.kept)
        if drafts and (place := await compute_if_slow(upcoming)):
            cached = await compute(cached_prompt_of, turn, prepared, prepared.past)
            stop = max(place, turn.transcript.answered)
            await drafts.find_or_write(Wanted(turn, prepared.target, budget, place, stop, cached))

    async def _adopt(self, turn: Turn, target: Target, budget: Budget, found: Compaction) -> bool:
        """Gives the session a checkpoint of a compaction that another session made. Says whether it lacked one."""
        latest, restore = turn.session.latest, turn.steering.restore
        if (latest and latest.length >= found.length) or turn.session.side or turn.dry or turn.options.shadow:
            return False
        with turn.fallbacks.on_failure():
            own = [each for each in await self._checkpoints.of(turn.session.id) if each.kind == "compaction"]
            if all(each.after.head != found.head for each in own):
                earlier = (each.after for each in reversed(own) if turn.transcript.holds(each.length, each.prefix))
                before = restore.compaction if restore else next(earlier, Compaction())
                await self._save_checkpoint(turn, target, budget, before, found)
                return True
        return False

    async def _save_checkpoint(
        self, turn: Turn, target: Target, budget: Budget, before: Compaction, after: Compaction
    ) -> None:
        checkpoint = await compute_if_slow(_checkpoint, turn, target, budget, before, after)
        await self._checkpoints.save(turn.store, checkpoint, turn.policy.checkpoints, turn.policy.retention)

    def _drafts_for(self, turn: Turn, target: Target, mode: Mode) -> Drafts | None:
        is_wanted = mode.summarises and turn.policy.summary.writer == "model" and turn.may_pay
        return self._drafts if is_wanted and self._drafts and self._drafts.may_write(turn, target) else None

    async def _commit(
        self, turn: Turn, target: Target, budget: Budget, mode: Mode, standing: Compaction, made: Compaction
    ) -> Compaction:
        def serves(rival: Compaction) -> bool:
            """What is stored may have been made for another window."""
            return rival != standing and rival.tokens(turn.transcript) <= budget.room

        # A checkpoint, a metric and a log line each tell of a compaction that a model saw.
        if (stands := await self._compactions.save(turn, mode, made, serves)) is not made or turn.options.shadow:
            return stands
        with turn.fallbacks.on_failure():
            await self._save_checkpoint(turn, target, budget, standing, made)
        self._metrics.compactions.labels(made.writer).inc()
        fields = {"session": turn.session.id, "reason": made.reason, "folded": made.cut.at, "summary": made.writer}
        log.info("compaction", extra={"fields": fields | {"pins": len(made.pins)}})
        return made


def _checkpoint(turn: Turn, target: Target, budget: Budget, before: Compaction, after: Compaction) -> Checkpoint:
    def layers(compaction: Compaction) -> Layers:
        tail = Tail.of(turn.transcript, compaction.cut)
        return Layers.of(budget.fixed, compaction.head, tail, turn.transcript.tokenizer)

    return Checkpoint(
        id=new_id(turn.session.id),
        time=time.time(),
        reason=after.reason,
        tenant=turn.options.tenant,
        person=turn.options.person,
        credential=turn.credential.id,
        request=turn.id,
        length=len(turn.transcript),
        prefix=turn.transcript.prefixes[-1],
        window=target.limits.window,
        before=before,
        after=replace(after, spare_pins=()),
        layers_before=layers(before),
        layers_after=layers(after),
        carried=turn.steering.carried(after, turn.transcript, turn.policy.pins),
    )
