"""Writes down what each request sent and cost. It runs after the answer, so it never delays one."""

import time
from collections.abc import Mapping

from context_mode.context.policy import Mode
from context_mode.embeddings.embedders import LOCAL
from context_mode.engine.config import OnCount
from context_mode.engine.options import Choice
from context_mode.engine.turn import Prepared, Turn
from context_mode.fallbacks import Fallback
from context_mode.formats.message import digest_of
from context_mode.jobs.computing import compute_if_slow
from context_mode.memory.quoting import emptied
from context_mode.sessions.counters import day_fields, request_counters, side_call_counters, trial_side_call_counters
from context_mode.sessions.keys import Part, day_key, session_key
from context_mode.sessions.records import UNSENT, Layers, RequestRecord, Spending, Trial, View
from context_mode.sessions.texts import Texts, history_changes, stored_length
from context_mode.storage.codec import decode, encode
from context_mode.storage.store import AddToFields, Change, PutFields, Store, Touch

# Daily totals mix policies, so one with a short retention must not expire them.
SHARED_SECONDS = 400 * 86400
_RARELY_WRITTEN = (Part.CHAIN, Part.CHECKPOINTS, Part.CONFLICTS, Part.RATINGS, Part.TEXTS)


class Journal:
    def __init__(self, store: Store, on_count: OnCount | None = None) -> None:
        self._store = store
        self._on_count = on_count

    async def write_history(self, turn: Turn) -> int:
        """Stores the messages that are new to it. Returns the position of the first."""
        session, transcript = turn.session.id, turn.transcript
        start = await stored_length(self._store, session, transcript) if turn.session.tip else 0
        is_rewritten = turn.session.tip is not None and not turn.session.continues
        changes = await compute_if_slow(history_changes, session, transcript, start, is_rewritten)
        await turn.store.apply(changes, turn.policy.retention)
        return start

    async def write_request(
        self,
        turn: Turn,
        prepared: Prepared,
        spending: Spending,
        status: int,
        added_ms: float,
        error: str,
        trial: Trial | None = None,
    ) -> None:
        session, texts, transcript = turn.session.id, Texts(), turn.transcript
        record = RequestRecord(
            id=turn.id,
            time=turn.time,
            model=prepared.target.route.name,
            mode=turn.mode.value,
            policy=turn.policy_name,
            route=prepared.route,
            reason=prepared.reason,
            recall_reason=prepared.brought.reason,
            fallbacks=turn.fallbacks.names,
            status=status,
            window=prepared.target.limits.window,
            tokens_before=prepared.tokens_before,
            layers=prepared.layers,
            turn=transcript.turns[-1] if transcript.turns else 0,
            added_ms=round(added_ms, 2),
            view=view_of(turn, prepared, texts),
            spending=spending,
            compacted=prepared.compacted,
            side=turn.session.side,
            format=turn.request.format.name,
            follows=turn.session.tip.request if turn.session.tip else "",
            continues=turn.session.continues,
            schemas=digest_of(*turn.request.schemas)[:8],
            cache_seconds=turn.cache_seconds(prepared.target.traits),
            error=error,
            trial=trial,
        )
        changes: list[Change] = [Touch(session_key(session, part)) for part in _RARELY_WRITTEN]
        changes += await texts.new_changes(self._store, session)
        changes.append(PutFields(session_key(session, Part.REQUESTS), {turn.id: encode(record)}))
        searched = prepared.mode.recalls and prepared.compaction.cut.horizon > 0
        embedded = searched and turn.policy.recall.embedder != LOCAL
        counters = {"trimmed": int(turn.session.trims), "remote_embeddings": int(embedded)}
        await self._count(turn, request_counters(record) | counters, changes)

    async def write_unsent(self, turn: Turn, status: int, error: str) -> None:
        """It is in no totals, since nothing is known to have been spent or saved."""
        session, texts, transcript = turn.session.id, Texts(), turn.transcript
        own_tokens = transcript.system_tokens + turn.request.schema_tokens(transcript.tokenizer)
        record = RequestRecord(
            id=turn.id,
            time=turn.time,
            model=turn.request.model,
            mode=turn.mode.value,
            policy=turn.policy_name,
            route=UNSENT,
            reason="no answer was given",
            recall_reason="",
            fallbacks=turn.fallbacks.names,
            status=status,
            window=None,
            tokens_before=own_tokens + transcript.tokens(),
            layers=Layers(),
            turn=transcript.turns[-1] if transcript.turns else 0,
            added_ms=0,
            view=View(len(transcript), transcript.prefixes[-1], texts.add_system(transcript.raw_system)),
            spending=Spending(),
            side=turn.session.side,
            format=turn.request.format.name,
            error=error,
        )
        changes = await texts.new_changes(self._store, session)
        changes.append(PutFields(session_key(session, Part.REQUESTS), {turn.id: encode(record)}))
        await turn.store.apply(changes, turn.policy.retention)

    async def write_side_call(self, turn: Turn, spending: Spending) -> None:
        """A summary or a conflict check belongs on the bill of the request that caused it."""
        own_share = {f"side_cost:{turn.id}": spending.cost or 0}
        changes: list[Change] = [AddToFields(session_key(turn.session.id, Part.TOTALS), own_share)]
        tried = trial_side_call_counters(spending) if turn.options.shadow else {}
        await self._count(turn, side_call_counters(spending) | tried, changes)

    async def write_view(self, turn: Turn, prepared: Prepared) -> View:
        """Of a prompt that was not sent."""
        view = view_of(turn, prepared, texts := Texts())
        if turn.given:
            await self.write_history(turn)
        if texts:
            await turn.store.apply(await texts.new_changes(self._store, turn.session.id), turn.policy.retention)
        return view

    async def last_trial(self, turn: Turn) -> Trial | None:
        """That of the request which this one continues."""
        if not (turn.session.tip and turn.session.continues):
            return None
        stored = await self._store.fields(session_key(turn.session.id, Part.REQUESTS), [turn.session.tip.request])
        return next((decode(RequestRecord, data).trial for data in stored.values()), None)

    async def count_unmanaged(self, choice: Choice, why: Fallback) -> None:
        """Such a request has no session, so it shows only in the totals."""
        counter = f"{choice.mode}|{choice.policy_name}|fallback:{why}"
        await self._store.apply([AddToFields(day_key(time.time()), {counter: 1})], SHARED_SECONDS)

    async def _count(self, turn: Turn, counters: Mapping[str, float], changes: list[Change]) -> None:
        session = turn.session.id
        counters = {name: amount for name, amount in counters.items() if amount}
        if self._on_count:
            self._on_count(session, counters)
        await turn.store.apply(
            [*changes, AddToFields(session_key(session, Part.TOTALS), counters)], turn.policy.retention
        )
        mode = Mode.SHADOW if turn.options.shadow else turn.mode
        by_policy = day_fields(mode, turn.request.model, turn.policy_name, counters)
        await self._store.apply([AddToFields(day_key(time.time()), by_policy)], SHARED_SECONDS)


def view_of(turn: Turn, prepared: Prepared, texts: Texts) -> View:
    transcript, prompt, brought = turn.transcript, prepared.prompt, prepared.brought
    system = texts.add_system(transcript.raw_system)
    pins, summary, note = (texts.add(block, recurs=True) for block in prepared.head.blocks)
    return View(
        length=len(transcript),
        prefix=transcript.prefixes[-1],
        system=system,
        sent_system=system if prompt.system == transcript.raw_system else texts.add_system(prompt.system),
        cut=prepared.compaction.cut,
        pins=pins,
        summary=summary,
        note=note,
        brought=texts.add(emptied(brought.text)),
        shortened=texts.add(
            [(at, texts.add_message(raw)) for at, raw in sorted(prepared.frame.tail.shortened.items())], recurs=True
        ),
        pinned=tuple(sorted({pin.position for pin in prepared.head.pins} - {-1})),
        recalled=brought.recalled,
        cited=brought.cited,
        added=tuple((blocks.position, texts.add(emptied(blocks.text))) for blocks in prepared.past.added),
        reasoning_from=prepared.past.reasoning_from,
        looked_up=texts.add(turn.looked_up),
        remembered=texts.add([(each.position, each.remembered) for each in prepared.past.added if each.remembered]),
    )
