"""Finds the compaction that stands for a request, and makes a new one when its mode asks for it.

A compaction is stored under the prefix hash of the messages that it was made for, and only if none is there. So edits
and forks find their own, and replicas that race send the same bytes. A *loose* copy is stored under the hash of only
those messages that its head rests on, for clients that change the others.
"""

import logging
import time
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

from cachetools import TTLCache

from context_mode.context.budget import Budget
from context_mode.context.compaction import Compaction, modes
from context_mode.context.compaction.stored import SpokenHistory
from context_mode.context.policy import Mode
from context_mode.context.prompt.tail import Tail
from context_mode.engine.prepare.summariser import CachedPrompt, SummaryJob, cached_prompt_of
from context_mode.engine.resources import Resources
from context_mode.engine.turn import Prepared, Target, Turn
from context_mode.errors import DamagedRecordError
from context_mode.fallbacks import Fallback
from context_mode.formats.message import digest_of
from context_mode.jobs import compute, compute_if_slow
from context_mode.sessions.keys import PrefixKeys, new_id
from context_mode.sessions.records import Checkpoint, Layers
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.storage.store import Change, Put, Touch, decode, encode

Rebuild = Callable[[Compaction], CachedPrompt | None]
"""Gives the cached prompt that a standing compaction leads to."""

LOOSE = "head"

log = logging.getLogger(__name__)


class Compactor:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        # These serve while the store fails, each with the store of the request that made it.
        self._unsaved: TTLCache[str, tuple[Compaction, ScopedStore]] = TTLCache(512, ttl=300)
        # A standing compaction is read on every turn, and its head is rendered once.
        self._decoded = lru_cache(maxsize=512)(_checked)

    async def find_or_make(
        self, turn: Turn, target: Target, budget: Budget, mode: Mode, situation: modes.Situation, cached_prompt: Rebuild
    ) -> modes.Keep:
        """Returns the compaction for this request."""
        transcript, restore = turn.transcript, turn.operator_edits.restore
        if reason := await compute_if_slow(modes.reason_to_send_whole, mode, transcript, budget, situation):
            return modes.Keep(Compaction(), reason)
        found, store_answered = await self._standing(turn, mode, budget)
        standing = found or (restore.compaction if restore else Compaction())
        situation = replace(situation, restored=bool(restore and not found))
        order = await compute_if_slow(modes.plan, mode, transcript, budget, standing, situation)
        if isinstance(order, modes.Keep):
            is_new = found is not None and await self._adopt(turn, target, budget, found)
            return replace(order, reason=order.compaction.reason, just_made=True) if is_new else order

        draft = None
        # A summary that cannot be stored would be paid for again on every turn.
        if store_answered and order.wants_summary and self._may_call(turn, target, mode):
            with turn.fallbacks.on_bug(Fallback.SUMMARY_FAILED):
                is_warm = turn.session.continues and not situation.cold
                cached = await compute(cached_prompt, standing) if is_warm else None
                job = SummaryJob(self._resources, turn, target, budget, order.cut.at, order.cut.at, cached)
                draft = await job.by_deadline()
        made = await compute(order.carried_out, transcript, draft, budget, mode)

        def serves(rival: Compaction) -> bool:
            """Tells whether one that was stored first will do. It may have been made for another window."""
            return rival != standing and rival.tokens(transcript) <= budget.room

        stands = made if turn.dry else await self._save(turn, mode, made, serves)
        # A checkpoint, a metric and a log line each tell of a compaction that a model saw.
        if stands is made and not (turn.dry or turn.options.shadow):
            with turn.fallbacks.on_failure():
                await self._save_checkpoint(turn, target, budget, standing, made)
            self._resources.metrics.compactions.labels(made.writer).inc()
            fields = {"session": turn.session.id, "reason": made.reason, "folded": made.cut.at, "summary": made.writer}
            log.info("compaction", extra={"fields": fields | {"pins": len(made.pins)}})
        return modes.Keep(stands, stands.reason, just_made=stands is made, wanted_summary=order.wants_summary)

    def look_ahead(self, turn: Turn, prepared: Prepared) -> None:
        """Has the next summary written before it is needed, while the cache is warm."""
        mode, budget, target = prepared.mode, prepared.budget, prepared.target

        async def write() -> None:
            if place := await compute_if_slow(modes.upcoming_place, mode, turn.transcript, budget, prepared.kept):
                cached = await compute(cached_prompt_of, turn, prepared, prepared.past)
                stop = max(place, turn.transcript.answered_length)
                await SummaryJob(self._resources, turn, target, budget, place, stop, cached).find_or_write()

        if turn.session.continues and self._may_call(turn, target, mode):
            self._resources.model_jobs.start(write())

    def _may_call(self, turn: Turn, target: Target, mode: Mode) -> bool:
        return self._resources.config.calls_models and turn.may_pay and self._resources.summarises(turn, target, mode)

    def clear(self) -> None:
        self._unsaved.clear()
        self._decoded.cache_clear()

    async def _standing(self, turn: Turn, mode: Mode, budget: Budget) -> tuple[Compaction | None, bool]:
        """Returns the newest compaction that was made for a prefix of this request, and whether the store answered."""
        transcript, keys, found, store_answered = turn.transcript, _keys(turn, mode), None, False
        with turn.fallbacks.on_failure():
            found, store_answered = await keys.newest(turn.store.get, self._decoded, turn.fallbacks), True
        for length in range(len(transcript), found.length if found else 0, -1) if self._unsaved else ():
            if (unsaved := self._unsaved.get(keys.at(length))) and not await unsaved[1].is_deleted():
                return await self._save(turn, mode, unsaved[0], lambda _: True), store_answered
        # A history that does not extend the last one may differ from it only in text that its client moves.
        if store_answered and not turn.session.continues and not (found and found.length >= transcript.answered_length):
            spoken = SpokenHistory.of(transcript)
            beyond = bisect_right(spoken.positions, found.cut.verbatim_from) if found else 0
            search = partial(keys._replace(kind=LOOSE, hashes=spoken.prefixes).newest, turn.store.get)
            with turn.fallbacks.on_failure():
                loose = await search(lambda data, _: spoken.placed(self._decoded(data, None)), turn.fallbacks, beyond)
                found = loose.with_instructions(transcript, budget) if loose else found
        return found, store_answered

    async def _save(self, turn: Turn, mode: Mode, made: Compaction, serves: Callable[[Compaction], bool]) -> Compaction:
        """Returns the one that stands: `made`, or a rival's that was stored first and `serves`."""
        # A client that trims its history on every turn would never find it again.
        if turn.session.trims and turn.session.latest and turn.session.latest.just_trimmed:
            return made
        keys, data, spoken = _keys(turn, mode), encode(made), SpokenHistory.of(turn.transcript)
        key, changes = keys.at(made.length), []
        if loose := spoken.counted(made):
            changes.append(Put(keys._replace(kind=LOOSE, hashes=spoken.prefixes).at(loose.basis), encode(loose)))
        self._unsaved[key] = made, turn.store
        with turn.fallbacks.on_failure():
            await turn.store.write([Put(key, data, if_absent=True)])
            winner = (await turn.store.get([key]))[0] or data
            self._unsaved.pop(key, None)
            with turn.fallbacks.on_failure():
                if winner != data and serves(rival := _checked(winner, made.length)):
                    return rival
            await turn.store.write(changes if winner == data else [Put(key, data), *changes])
        return made

    async def _adopt(self, turn: Turn, target: Target, budget: Budget, found: Compaction) -> bool:
        """Gives the session a checkpoint of a compaction that another session made. Says whether it lacked one."""
        latest, restore = turn.session.latest, turn.operator_edits.restore
        if (latest and latest.length >= found.length) or turn.session.side or turn.dry or turn.options.shadow:
            return False
        with turn.fallbacks.on_failure():
            own = [each for each in await self._resources.checkpoints.of(turn.session.id) if each.kind == "compaction"]
            if all(each.after.head != found.head for each in own):
                earlier = (each.after for each in reversed(own) if turn.transcript.holds(each.length, each.prefix))
                before = restore.compaction if restore else next(earlier, Compaction())
                await self._save_checkpoint(turn, target, budget, before, found)
                return True
        return False

    async def _save_checkpoint(
        self, turn: Turn, target: Target, budget: Budget, before: Compaction, after: Compaction
    ) -> None:
        def layers(compaction: Compaction) -> Layers:
            tail = Tail.of(turn.transcript, compaction.cut)
            return Layers.of(budget.fixed, compaction.head, tail, turn.transcript.tokenizer)

        checkpoint = Checkpoint(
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
            layers_before=await compute_if_slow(layers, before),
            layers_after=await compute_if_slow(layers, after),
            carried=await compute_if_slow(turn.operator_edits.carried, after, turn.transcript, turn.policy.pins),
        )
        await self._resources.checkpoints.save(turn.store, checkpoint, turn.policy.checkpoints)


def renewal(turn: Turn, prepared: Prepared) -> list[Change]:
    """Returns the change that keeps a request's compaction stored for as long as its session is."""
    return [Touch(_keys(turn, prepared.mode).at(length))] if (length := prepared.compaction.length) else []


def _keys(turn: Turn, mode: Mode) -> PrefixKeys:
    # A restore starts afresh, without the compactions that it undid.
    restore = turn.operator_edits.restore.id if turn.operator_edits.restore else ""
    return PrefixKeys("compaction", turn.transcript, digest_of(turn.policy.fingerprint, mode, restore)[:12])


def _checked(data: bytes, length: int | None) -> Compaction:
    compaction = decode(Compaction, data)
    cut = compaction.cut
    positions = [cut.at, cut.task or 0, *cut.kept, *compaction.instructions, *dict(cut.excerpts)]
    if length not in (None, compaction.length) or not all(0 <= position < compaction.length for position in positions):
        raise DamagedRecordError("A stored compaction does not match its history.")
    return compaction
