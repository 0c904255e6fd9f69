"""Writes down what each request sent and cost. A request takes one write, which comes after its answer."""

import time
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from context_mode.context.policy import Mode
from context_mode.context.speakers import own_words
from context_mode.context.transcript import Transcript
from context_mode.embeddings.embedders import LOCAL
from context_mode.engine.config import OnCount
from context_mode.engine.options import Choice
from context_mode.engine.turn import Prepared, Turn
from context_mode.fallbacks import Fallback
from context_mode.formats.message import digest_of
from context_mode.jobs.computing import compute_if_slow
from context_mode.memory.quoting import emptied
from context_mode.sessions.counters import day_fields, request_counters, side_call_counters, trial_side_call_counters
from context_mode.sessions.finder import link_changes
from context_mode.sessions.keys import Part, day_key, session_key
from context_mode.sessions.records import UNSENT, LatestRequest, RequestRecord, Spending, Trial, View
from context_mode.sessions.session import LATEST
from context_mode.sessions.texts import Texts, chain_change, recorded_length
from context_mode.sessions.trimming import last_marks, opening_marks
from context_mode.storage.codec import decode, encode
from context_mode.storage.store import AddToFields, Change, PutFields, Store, Timed, Touch

# Daily totals mix policies, so one with a short retention must not expire them.
SHARED_SECONDS = 400 * 86400
RARELY_WRITTEN = (Part.CHECKPOINTS, Part.CONFLICTS, Part.RATINGS, Part.TEXTS)
LONGEST_TITLE = 80


class Journal:
    def __init__(self, store: Store, on_count: OnCount | None = None) -> None:
        self._store = store
        self._on_count = on_count

    async def write_request(
        self, turn: Turn, record: RequestRecord, texts: Texts, changes: Sequence[Change] = ()
    ) -> int | None:
        """Stores a request and its new messages, with `changes`. Returns where those begin, or None if deleted."""
        session, changes, start = turn.session.id, list(changes), 0
        if turn.policy.retention:
            start = await self._add_history(turn, texts, changes)
            changes.append(PutFields(session_key(session, Part.REQUESTS), {turn.id: encode(record)}))
            changes += [Touch(session_key(session, part)) for part in RARELY_WRITTEN if turn.session.latest]
        # An unsent request is in no totals, since nothing is known to have been spent or saved.
        counters = {} if record.route == UNSENT else request_counters(record) | _turn_counters(turn, record)
        return start if await self._write(turn, counters, changes) else None

    async def write_side_call(self, turn: Turn, spending: Spending) -> None:
        """Puts a summary or a conflict check on the bill of the request that caused it."""
        own_share = AddToFields(session_key(turn.session.id, Part.TOTALS), {f"side_cost:{turn.id}": spending.cost or 0})
        tried = trial_side_call_counters(spending) if turn.options.shadow else {}
        await self._write(turn, side_call_counters(spending) | tried, [own_share])

    async def write_view(self, turn: Turn, prepared: Prepared) -> View:
        """Stores the texts of a prompt that was not sent, and returns its view."""
        view, changes = view_of(turn, prepared, texts := Texts()), list[Change]()
        if turn.given:
            await self._add_history(turn, texts, changes)
        await turn.store.apply(changes or await texts.changes(self._store, turn.session.id), turn.policy.retention)
        return view

    async def last_trial(self, turn: Turn) -> Trial | None:
        """Returns the trial of the request that this one continues."""
        if not (turn.session.latest and turn.session.continues):
            return None
        stored = await self._store.fields(session_key(turn.session.id, Part.REQUESTS), [turn.session.latest.request])
        return next((decode(RequestRecord, data).trial for data in stored.values()), None)

    async def count_unmanaged(self, choice: Choice, why: Fallback) -> None:
        """Counts a request that has no session, and so shows only in the totals."""
        counter = f"{choice.mode}|{choice.policy_name}|fallback:{why}"
        await self._store.apply([AddToFields(day_key(time.time()), {counter: 1})], SHARED_SECONDS)

    async def _add_history(self, turn: Turn, texts: Texts, changes: list[Change]) -> int:
        """Adds the changes that store `texts` and the session's new messages. Returns the position of the first."""
        session, transcript = turn.session.id, turn.transcript
        start = await recorded_length(self._store, session, transcript) if turn.session.latest else 0
        chain = await compute_if_slow(chain_change, session, transcript, start, texts)
        changes += [*await texts.changes(self._store, session), chain]
        return start

    async def _write(self, turn: Turn, counters: Mapping[str, float], changes: list[Change]) -> bool:
        counters = {name: amount for name, amount in counters.items() if amount}
        if not counters:
            return await turn.store.apply(changes, turn.policy.retention)
        if self._on_count:
            self._on_count(turn.session.id, counters)
        mode = Mode.SHADOW if turn.options.shadow else turn.mode
        fields = day_fields(mode, turn.request.model, turn.policy_name, counters)
        daily = Timed(AddToFields(day_key(time.time()), fields), SHARED_SECONDS)
        totals = AddToFields(session_key(turn.session.id, Part.TOTALS), counters)
        is_written = await turn.store.apply([*changes, totals, daily], turn.policy.retention)
        if not (is_written and turn.policy.retention):
            await self._store.apply([daily], SHARED_SECONDS)
        return is_written


def session_changes(turn: Turn) -> list[Change]:
    """Returns the changes that make this request its session's newest, by which the next one finds it."""
    if turn.session.side:
        return []
    links = [] if turn.options.session else link_changes(turn.session, turn.transcript, turn.policy.retention)
    return [PutFields(session_key(turn.session.id, Part.ABOUT), {LATEST: encode(_tip(turn))}), *links]


def unsent_record(turn: Turn, status: int, error: str, texts: Texts) -> RequestRecord:
    """Returns the record of a request that the proxy refused, or whose client left before there was an answer."""
    transcript = turn.transcript
    view = View(len(transcript), transcript.prefixes[-1], texts.add_system(transcript.raw_system))
    own_tokens = transcript.system_tokens + turn.request.schema_tokens(transcript.tokenizer)
    return RequestRecord(
        id=turn.id,
        time=turn.time,
        model=turn.request.model,
        mode=turn.mode.value,
        policy=turn.policy_name,
        route=UNSENT,
        reason="no answer was given",
        fallbacks=turn.fallbacks.names,
        status=status,
        tokens_before=own_tokens + transcript.tokens(),
        turn=transcript.turns[-1] if transcript.turns else 0,
        view=view,
        side=turn.session.side,
        format=turn.request.format.name,
        error=error,
    )


def sent_record(
    turn: Turn,
    prepared: Prepared,
    spending: Spending,
    status: int,
    error: str,
    texts: Texts,
    added_seconds: float = 0,
    trial: Trial | None = None,
) -> RequestRecord:
    return RequestRecord(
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
        turn=turn.transcript.turns[-1] if turn.transcript.turns else 0,
        view=view_of(turn, prepared, texts),
        spending=spending,
        compacted=prepared.compacted,
        side=turn.session.side,
        format=turn.request.format.name,
        follows=turn.session.latest.request if turn.session.latest else "",
        continues=turn.session.continues,
        schemas=digest_of(*turn.request.schemas)[:8],
        cache_seconds=turn.cache_seconds(prepared.target.traits),
        most_tokens=prepared.budget.prompt,
        added_ms=round(1000 * added_seconds, 2),
        error=error,
        trial=trial,
    )


def view_of(turn: Turn, prepared: Prepared, texts: Texts) -> View:
    """Returns what is needed to show a prompt again, and adds its texts to `texts`."""
    transcript, prompt, brought = turn.transcript, prepared.prompt, prepared.brought
    system = texts.add_system(transcript.raw_system)
    pins, summary, note = (texts.add(block, f"head {at}") for at, block in enumerate(prepared.head.blocks))
    return View(
        length=len(transcript),
        prefix=transcript.prefixes[-1],
        system=system,
        sent_system=system if prompt.system == transcript.raw_system else texts.add_system(prompt.system),
        cut=prepared.compaction.cut,
        pins=pins,
        summary=summary,
        note=note,
        after=texts.add(prepared.head.after, "head after"),
        material=texts.add([asdict(listing) for listing in prepared.material], "material"),
        brought=texts.add(emptied(brought.text)),
        shortened=texts.add(
            [(at, texts.add_message(raw)) for at, raw in sorted(prepared.tail.shortened.items())], "shortened"
        ),
        pinned=tuple(sorted({pin.position for pin in prepared.head.pins} - {-1})),
        recalled=brought.recalled,
        cited=brought.cited,
        added=tuple((blocks.position, texts.add(emptied(blocks.text))) for blocks in prepared.past.added),
        reasoning_from=prepared.past.reasoning_from,
        tools=texts.add(turn.request.schemas, "tools"),
        looked_up=texts.add(turn.looked_up),
        remembered=texts.add([(each.position, each.remembered) for each in prepared.past.added if each.remembered]),
    )


def _turn_counters(turn: Turn, record: RequestRecord) -> dict[str, float]:
    was_searched = record.view.cut.horizon > 0 and (turn.mode.recalls or record.route == Mode.RETRIEVAL)
    embeds_remotely = was_searched and turn.policy.recall.embedder != LOCAL
    return {"trimmed": int(turn.session.trims), "remote_embeddings": int(embeds_remotely)}


def _tip(turn: Turn) -> LatestRequest:
    options, transcript, earlier = turn.options, turn.transcript, turn.session.latest
    anchor = transcript.answered if turn.session.rephrases else transcript.said
    return LatestRequest(
        tenant=options.tenant,
        person=options.person,
        credential=options.credential,
        name=options.session,
        project=options.project,
        created=earlier.created if earlier else turn.time,
        time=time.time(),
        request=turn.id,
        length=len(transcript),
        prefix=transcript.prefixes[-1],
        tokens=transcript.system_tokens + transcript.tokens(),
        turns=transcript.turns[-1] if transcript.turns else 0,
        title=earlier.title if earlier and earlier.title and turn.session.continues else _title(transcript),
        model=turn.request.model,
        mode=turn.mode.value,
        policy=turn.policy_name,
        resume=options.resume,
        anchor=(anchor, transcript.prefixes[anchor]),
        answered=(transcript.answered, transcript.prefixes[transcript.answered]),
        continued=bool(earlier and (earlier.continued or len(transcript) > earlier.length)),
        opening=opening_marks(transcript),
        marks=tuple(last_marks(transcript, transcript.said)),
        just_trimmed=turn.session.trims,
        trimmed=turn.session.trims or bool(earlier and earlier.trimmed),
    )


def _title(transcript: Transcript) -> str:
    """Returns the start of the person's first own words, without what their client put in front."""
    first = bisect_left(transcript.turns, 1)
    if (at := first if first < len(transcript) else transcript.question) is None:
        return ""
    message = transcript.messages[at]
    start = next((span.start for span in own_words(message)), 0) if message.breaks or "<" in message.text else 0
    line = " ".join(message.text[start : start + 4 * LONGEST_TITLE].split())
    return line if len(line) <= LONGEST_TITLE else f"{line[: LONGEST_TITLE - 1].rstrip()}…"
