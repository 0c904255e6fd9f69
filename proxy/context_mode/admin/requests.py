"""Lists, shows, previews and rates requests."""

import json
import time
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain

from context_mode.admin.archive import Archive, missing
from context_mode.admin.cache_misses import miss_reason
from context_mode.admin.comparison import Comparison
from context_mode.admin.copying import built_from
from context_mode.admin.memories import Memories, Shown
from context_mode.admin.request_types import (
    ClientMessage,
    Delivery,
    Place,
    Preview,
    PromptMessage,
    Rating,
    RequestDetail,
    RequestList,
    RequestRow,
    TrialRow,
    WordSearch,
)
from context_mode.admin.stored_messages import StoredMessages
from context_mode.admin.word_search import places_in, search_words
from context_mode.admin.words import Words
from context_mode.context.material.listing import Listing
from context_mode.context.policy import Mode
from context_mode.engine.engine import Engine
from context_mode.engine.journal import SHARED_SECONDS, view_of
from context_mode.engine.options import Options
from context_mode.engine.record.tap import CLIENT_LEFT
from context_mode.engine.turn import UNMANAGED, Prepared, Turn
from context_mode.fallbacks import Fallback
from context_mode.formats.request import Request
from context_mode.jobs.computing import compute
from context_mode.sessions.keys import Part, day_key, session_key
from context_mode.sessions.records import UNSENT, RequestRecord, View
from context_mode.sessions.session import session_of
from context_mode.sessions.texts import Texts, load_texts
from context_mode.storage.codec import encode
from context_mode.storage.store import AddToFields, PutFields


class Requests:
    def __init__(self, engine: Engine, archive: Archive, memories: Memories) -> None:
        self._memories = memories
        self._engine = engine
        self._archive = archive

    async def of(self, session: str, query: str = "") -> RequestList:
        """Lists a session's requests, or with a `query` those that first brought a message with all of its words."""
        await self._archive.latest(session)
        sought = Words.of(query)
        records = await self._archive.records(RequestRecord, session, Part.REQUESTS)
        counters, ratings = await self._archive.counters(session), await self._ratings(session)
        messages = await StoredMessages.load(self._archive.store, session)

        def rows() -> list[RequestRow]:
            by_id = {record.id: record for record in records}
            openings = (
                messages.first_sent(sought, records)
                if sought.patterns
                else {each.id: messages.opening(each) for each in records}
            )
            return [
                _row(by_id[id], by_id.get(by_id[id].follows), counters, ratings, text) for id, text in openings.items()
            ]

        return RequestList(await compute(rows))

    async def detail(self, request: str, query: str = "") -> RequestDetail:
        """Shows a request in full. With a `query`, it also says whether the model saw those words."""
        archive, session = self._archive, session_of(request)
        record = await archive.record(RequestRecord, "request", request, Part.REQUESTS)
        sent, seen, material, shown = await self._compared(session, record.view, has_prompt=record.route != UNSENT)
        earlier = await archive.records(RequestRecord, session, Part.REQUESTS, [record.follows])
        row = _row(record, next(iter(earlier), None), await archive.counters(session), await self._ratings(session))

        async def search(seen: list[PromptMessage], delivery: Delivery) -> WordSearch | None:
            if not query.strip():
                return None
            texts = await load_texts(archive.store, session, [record.view.tools, record.view.looked_up])
            tools = [Place("tools", None, text) for text in texts.get(record.view.tools, ())]
            lookups = [Place("lookup", None, text) for text in texts.get(record.view.looked_up, ())]
            client, prompt = chain(tools, places_in(sent)), chain(tools, places_in(seen), lookups)
            return await compute(search_words, query, client, prompt if seen else [], delivery)

        detail = RequestDetail(
            **vars(row),
            session=session,
            delivery=_delivery(record),
            sent=sent,
            seen=seen,
            material=material,
            cited=record.view.cited,
            memories=shown.rows,
            memories_removed=shown.removed,
            shadow_reply=record.trial.reply if record.trial else "",
            found=await search(seen, _delivery(record)),
        )
        if view := record.trial and record.trial.view:
            tried, prompt, material, _ = await self._compared(session, view, has_prompt=True)
            found = await search(prompt, "trial")
            return replace(detail, shadow_sent=tried, shadow_seen=prompt, shadow_material=material, shadow_found=found)
        return detail

    async def _compared(
        self, session: str, view: View, *, has_prompt: bool
    ) -> tuple[list[ClientMessage], list[PromptMessage], list[Listing], Shown]:
        store, shown = self._archive.store, await self._memories.shown_in(session, view)
        digests = [view.pins, view.summary, view.note, view.after, view.material, view.brought, view.shortened]
        texts = await load_texts(
            store, session, [*view.system, *view.sent_system, *digests, *dict(view.added or ()).values()]
        )
        texts |= await load_texts(store, session, [digest for _, digest in texts.get(view.shortened, ())])
        history = await self._archive.history(session, view.length, view.prefix)
        comparison = Comparison(view, history, texts, shown.quotes)
        sent = await compute(lambda: comparison.sent(has_prompt=has_prompt))
        return sent, await compute(comparison.seen) if has_prompt else [], comparison.material, shown

    async def preview(self, request: Request, options: Options) -> Preview:
        """Shows what a request would send. It calls no chat model, so a new summary only quotes the conversation."""
        if built := await self._engine.build(request, options, dry=True):
            turn, prepared = built
            sources = {blocks.position: blocks.remembered for blocks in prepared.past.added if blocks.remembered}
            shown = await self._memories.shown(turn.options.tenant, turn.options.person, sources)
            return await compute(_preview, turn, prepared, shown)
        if request.held_by_provider:
            return Preview(Mode.OFF.value, UNMANAGED, "the provider holds the history", request.body, [], [])
        mode = Mode.OFF if options.choose(self._engine.policies, request.model).mode is Mode.OFF else Mode.SHADOW
        return Preview(mode.value, Mode.FULL.value, "sent unchanged", request.body, [], [])

    async def rate(self, request: str, score: int, tenant: str | None) -> Rating:
        """Stores a rating in place of any earlier one. With a `tenant`, another tenant's request is not found."""
        archive, session = self._archive, session_of(request)
        record = await archive.record(RequestRecord, "request", request, Part.REQUESTS)
        if tenant not in {None, (latest := await archive.latest(session)).tenant}:
            raise missing("request", request)
        earlier, rating = (await self._ratings(session)).get(request, 0), Rating(request, score, time.time())
        await archive.amend(session, latest, [PutFields(session_key(session, Part.RATINGS), {request: encode(rating)})])
        group = f"{record.mode}|{record.policy}"
        counters = {f"{group}|ratings": int(not earlier), f"{group}|rating_sum": score - earlier}
        await archive.store.apply([AddToFields(day_key(record.time), counters)], SHARED_SECONDS)
        return rating

    async def _ratings(self, session: str) -> dict[str, int]:
        return {given.request: given.rating for given in await self._archive.records(Rating, session, Part.RATINGS)}


def _delivery(record: RequestRecord) -> Delivery:
    if record.route == UNSENT:
        return "abandoned" if record.status == CLIENT_LEFT else "refused"
    if Fallback.FIXED_REPLY in record.fallbacks or record.status >= 500:
        return "failed"
    if record.status not in (200, CLIENT_LEFT):
        return "refused"
    return "cut" if record.trial and record.trial.too_long else "answered"


def _row(
    record: RequestRecord,
    previous: RequestRecord | None,
    counters: Mapping[str, float],
    ratings: Mapping[str, int],
    opening: str = "",
) -> RequestRow:
    return built_from(
        record,
        RequestRow,
        messages=record.view.length,
        tokens_after=record.layers.total,
        side_cost=counters.get(f"side_cost:{record.id}", 0),
        rating=ratings.get(record.id),
        cache_miss=miss_reason(record, previous),
        shadow=trial_row(record),
        opening=opening,
    )


def _preview(turn: Turn, prepared: Prepared, shown: Shown) -> Preview:
    view = view_of(turn, prepared, texts := Texts())
    read = {digest: json.loads(texts[digest]) for digest in texts}
    comparison = Comparison(view, turn.transcript, read, shown.quotes)
    return Preview(
        mode=turn.mode.value,
        route=prepared.route,
        reason=prepared.reason,
        body=prepared.body,
        sent=comparison.sent(),
        seen=comparison.seen(),
        policy=turn.policy_name,
        recall_reason=prepared.brought.reason,
        fallbacks=turn.fallbacks.names,
        window=prepared.target.limits.window,
        tokens_before=prepared.tokens_before,
        tokens_after=prepared.layers.total,
        layers=prepared.layers,
        cited=view.cited,
        material=comparison.material,
    )


def trial_row(record: RequestRecord) -> TrialRow | None:
    if (trial := record.trial) is None:
        return None
    costs = [each.cost for each in (trial.spending, *trial.summaries)]
    return TrialRow(
        mode=trial.mode,
        route=trial.route,
        reason=trial.reason,
        recall_reason=trial.recall_reason,
        fallbacks=trial.fallbacks,
        changed=trial.changed,
        compacted=trial.compacted,
        rescued=trial.rescued,
        refusal=trial.refusal,
        layers=trial.layers,
        tokens=trial.layers.total,
        cost=None if trial.spending.cost is None else sum(filter(None, costs)),
        lost=trial.lost,
    )
