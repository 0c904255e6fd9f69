"""Lists, shows, previews and rates requests."""

import json
import time
from dataclasses import replace
from itertools import chain

from context_mode.admin.admin import Admin, built_from, missing
from context_mode.admin.comparison import Comparison
from context_mode.admin.memory import person_memory
from context_mode.admin.request_types import (
    FALLBACK_WORDS,
    Delivery,
    FallbackList,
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
from context_mode.admin.search import StoredMessages, Words, places_in, search_words
from context_mode.context.policy import Mode
from context_mode.engine.journal import SHARED_SECONDS, view_of
from context_mode.engine.options import Options
from context_mode.engine.record.reply_copy import CLIENT_LEFT
from context_mode.engine.turn import UNMANAGED, Prepared, Turn
from context_mode.fallbacks import Fallback
from context_mode.formats.request import Request
from context_mode.jobs import compute
from context_mode.memory.store import PersonMemory
from context_mode.sessions.keys import Part, day_key, session_key, session_of
from context_mode.sessions.records import UNSENT, RequestRecord, Trial
from context_mode.sessions.texts import Texts
from context_mode.storage.store import AddToFields, PutFields, encode

# No provider is sure to cache a shorter prompt.
SHORTEST_CACHED = 4096
# Caches are written in blocks, and the last message of a prompt is often not among them.
SHARE_OF_A_HIT = 0.8


async def list_requests(admin: Admin, session: str, q: str = "") -> RequestList:
    """Lists a session's requests. With `q`, it lists those that first brought a message with all of its words."""
    await admin.latest(session)
    sought, records = Words.of(q), await admin.records(RequestRecord, session, Part.REQUESTS)
    messages = await StoredMessages.load(admin.store, session)
    if sought.patterns:
        openings = await compute(messages.first_sent, sought, records)
    else:
        openings = await compute(lambda: {record.id: messages.opening(record) for record in records})
    return RequestList(await _rows(admin, session, records, openings))


async def show_request(admin: Admin, id: str, q: str = "") -> RequestDetail:
    """Shows what the client sent and what the model got. With `q`, it says whether the model saw those words."""
    session, record = session_of(id), await admin.record(RequestRecord, "request", id, Part.REQUESTS)
    earlier = await admin.records(RequestRecord, session, Part.REQUESTS, [record.follows])
    [row] = await _rows(admin, session, [*earlier, record], {id: ""})
    real = await Comparison.load(admin, session, record.view, has_prompt=record.route != UNSENT)
    tried = await Comparison.load(admin, session, record.trial.view) if record.trial and record.trial.view else None
    return await compute(_detail, row, record, real, tried, q)


async def preview_request(admin: Admin, unsent: tuple[Request, Options]) -> Preview:
    """Shows what the model would get for a body that has not been sent, with its `X-Context-*` headers.

    It calls no chat model, so a new summary only quotes the conversation.
    """
    request, options = unsent
    if built := await admin.engine.build(request, options, dry=True):
        turn, prepared = built
        memory = None
        if any(blocks.remembered for blocks in prepared.past.added):
            memory, _ = await person_memory(admin, turn.options.tenant, turn.options.person)
        return await compute(_preview, turn, prepared, memory)
    if request.held_by_provider:
        return Preview(Mode.OFF.value, UNMANAGED, "the provider holds the history", "", (), request.body)
    mode = Mode.OFF if options.choose(admin.engine.policies, request.model).mode is Mode.OFF else Mode.SHADOW
    return Preview(mode.value, Mode.FULL.value, "sent unchanged", "", (), request.body)


async def rate_request(admin: Admin, id: str, rating: int, callers_tenant: str | None) -> Rating:
    """Rates an answer from 1 (bad) to 5 (good). An app may call this with its own key, for its tenant's requests."""
    session, record = session_of(id), await admin.record(RequestRecord, "request", id, Part.REQUESTS)
    if callers_tenant not in {None, (latest := await admin.latest(session)).tenant}:
        raise missing("request", id)
    earlier, given = (await _ratings(admin, session)).get(id, 0), Rating(id, rating, time.time())
    await admin.amend(session, latest, [PutFields(session_key(session, Part.RATINGS), {id: encode(given)})])
    group = f"{record.mode}|{record.policy}"
    counters = {f"{group}|ratings": int(not earlier), f"{group}|rating_sum": rating - earlier}
    await admin.store.apply([AddToFields(day_key(record.time), counters)], SHARED_SECONDS)
    return given


async def explain_fallbacks(admin: Admin) -> FallbackList:
    """Says in words what each fallback means."""
    return FallbackList(FALLBACK_WORDS)


async def _ratings(admin: Admin, session: str) -> dict[str, int]:
    return {given.request: given.rating for given in await admin.records(Rating, session, Part.RATINGS)}


async def _rows(admin: Admin, session: str, records: list[RequestRecord], openings: dict[str, str]) -> list[RequestRow]:
    """Describes those of the records that have an opening. The others can explain a miss of the cache."""
    counters, ratings = await admin.counters(session), await _ratings(admin, session)
    by_id = {record.id: record for record in records}

    def row(record: RequestRecord) -> RequestRow:
        return built_from(
            record,
            RequestRow,
            messages=record.view.length,
            tokens_after=record.layers.total,
            side_cost=counters.get(f"side_cost:{record.id}", 0),
            rating=ratings.get(record.id),
            cache_miss=_cache_miss(record, by_id.get(record.follows)),
            shadow=record.trial and _trial_row(record.trial),
            opening=openings[record.id],
        )

    return await compute(lambda: [row(by_id[id]) for id in openings])


def _trial_row(trial: Trial) -> TrialRow:
    cost = None if trial.spending.cost is None else sum(each.cost or 0 for each in (trial.spending, *trial.summaries))
    return built_from(trial, TrialRow, tokens=trial.layers.total, cost=cost)


def _detail(
    row: RequestRow, record: RequestRecord, real: Comparison, trial: Comparison | None, q: str
) -> RequestDetail:
    tools = [Place("tools", None, text) for text in real.texts.get(record.view.tools, ())]
    lookups = [Place("lookup", None, text) for text in real.texts.get(record.view.looked_up, ())]

    def search(seen: list[PromptMessage], delivery: Delivery) -> WordSearch | None:
        client, prompt = chain(tools, places_in(real.sent)), chain(tools, places_in(seen), lookups)
        return search_words(q, client, prompt if seen else [], delivery) if q.strip() else None

    session, delivery, reply = session_of(record.id), _delivery(record), record.trial.reply if record.trial else ""
    detail = built_from(real, RequestDetail, **vars(row), session=session, delivery=delivery, cited=record.view.cited)
    if trial:
        detail = replace(detail, shadow_sent=trial.sent, shadow_seen=trial.seen, shadow_material=trial.material)
    found, shadow_found = search(real.seen, delivery), search(trial.seen, "trial") if trial else None
    return replace(detail, found=found, shadow_found=shadow_found, shadow_reply=reply)


def _delivery(record: RequestRecord) -> Delivery:
    """Says whether a model read the request's prompt."""
    if record.route == UNSENT:
        return "abandoned" if record.status == CLIENT_LEFT else "refused"
    if Fallback.FIXED_REPLY in record.fallbacks or record.status >= 500:
        return "failed"
    if record.status not in (200, CLIENT_LEFT):
        return "refused"
    return "cut" if record.trial and record.trial.too_long else "answered"


def _preview(turn: Turn, prepared: Prepared, memory: PersonMemory | None) -> Preview:
    view = view_of(turn, prepared, texts := Texts())
    compared = Comparison(view, turn.transcript, {digest: json.loads(texts[digest]) for digest in texts}, memory)
    return Preview(
        mode=turn.mode.value,
        route=prepared.route,
        reason=prepared.reason,
        recall_reason=prepared.brought.reason,
        fallbacks=turn.fallbacks.names,
        body=prepared.body,
        sent=compared.sent,
        seen=compared.seen,
        policy=turn.policy_name,
        window=prepared.target.limits.window,
        tokens_before=prepared.tokens_before,
        tokens_after=prepared.layers.total,
        layers=prepared.layers,
        cited=view.cited,
        material=compared.material,
    )


def _cache_miss(record: RequestRecord, previous: RequestRecord | None) -> str | None:
    """Says why the provider read less from its cache than the request before had left there, if it did."""
    spending = record.spending
    # Records of the first stored format do not say which request they followed.
    if not spending.reported or record.side or not record.schemas:
        return None
    if previous is None:
        return None if spending.cached_tokens or record.follows else "it was the session's first request"
    if previous.status != 200:
        return None if spending.cached_tokens else "the request before it was not answered"
    shared = min(previous.spending.prompt_tokens, spending.prompt_tokens)
    if spending.cached_tokens >= SHARE_OF_A_HIT * shared:
        return None
    view, earlier, idle = record.view, previous.view, record.time - previous.time
    pause = f"{idle / 60:,.0f} minutes" if idle >= 120 else f"{idle:.0f} seconds"
    head, earlier_head = ((each.pins, each.summary, each.note, each.sent_system) for each in (view, earlier))
    # They are in the order of the prompt, since a cache matches only up to the first change.
    causes = {
        f"the model changed from {previous.model}": record.model != previous.model,
        f"the cache had gone cold after {pause} without a request": idle > (record.cache_seconds or idle),
        "the client changed its tools": previous.schemas not in ("", record.schemas),
        "the client changed its system text": view.system != earlier.system,
        f"a compaction took effect: {record.reason}": record.compacted,
        f"the cut moved: {record.reason}": view.cut != earlier.cut,
        "the proxy's blocks changed, as after an edit, a new rule or a store's outage": head != earlier_head,
        "the client changed or removed an earlier message": not record.continues,
        "reasoning that no longer held was left out": view.reasoning_from != earlier.reasoning_from,
        "what was brought for an earlier question was taken out": not set(earlier.added or ()) <= set(view.added or ()),
        "the prompt may be shorter than the provider caches": shared < SHORTEST_CACHED,
        "the prompt extended the last one, so the provider has no cache for it or did not use it": True,
    }
    return next(cause for cause, applies in causes.items() if applies)
