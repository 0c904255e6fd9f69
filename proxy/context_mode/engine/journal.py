"""Writes down what each request sent and cost. A request takes one write, which comes after its answer.

The names of the counters are part of the stored format.
"""

import time
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import NamedTuple
from urllib.parse import quote, unquote

from context_mode.context.policy import DAY, Mode
from context_mode.context.speakers import own_words
from context_mode.context.transcript import Transcript
from context_mode.costs.totals import TRIAL, summed
from context_mode.embeddings.embedders import LOCAL
from context_mode.engine.config import OnCount
from context_mode.engine.options import Choice
from context_mode.engine.turn import Prepared, Turn
from context_mode.fallbacks import Fallback
from context_mode.formats.message import digest_of
from context_mode.memory.quoting import emptied
from context_mode.sessions.finder import last_marks, link_changes, opening_marks
from context_mode.sessions.keys import LATEST, Part, day_key, session_key
from context_mode.sessions.records import UNSENT, LatestRequest, RequestRecord, Spending, Trial, View
from context_mode.sessions.texts import Texts, history_changes
from context_mode.storage.store import AddToFields, Change, PutFields, Store, Timed, Touch, encode

# Daily totals mix policies, so one with a short retention must not expire them.
SHARED_SECONDS = 400 * DAY
RARELY_WRITTEN = (Part.CHECKPOINTS, Part.CONFLICTS, Part.RATINGS, Part.TEXTS)
LONGEST_TITLE = 80


class Ending(NamedTuple):
    """How a request has ended."""

    status: int
    error: str = ""
    spending: Spending = Spending()
    added_seconds: float = 0
    trial: Trial | None = None


@dataclass(frozen=True)
class Journal:
    store: Store
    on_count: OnCount | None

    async def write_request(
        self, turn: Turn, prepared: Prepared | None, ending: Ending, changes: Sequence[Change] = ()
    ) -> int | None:
        """Stores a request and its new messages, with `changes`. Returns where those begin, or None if it is deleted.

        `prepared` is None if the proxy refused the request, or its client left before there was an answer.
        """
        session, texts, start = turn.session, Texts(), 0
        record = _record(turn, prepared, ending, texts)
        if turn.policy.retention:
            start, history = await history_changes(turn.store, session, turn.transcript, texts)
            renewals = [Touch(session_key(session.id, part)) for part in RARELY_WRITTEN if session.latest]
            own = PutFields(session_key(session.id, Part.REQUESTS), {turn.id: encode(record)})
            changes = [*changes, *history, own, *renewals]
        was_searched = record.view.cut.verbatim_from > 0 and (turn.mode.recalls or record.route == Mode.RETRIEVAL)
        is_remote = was_searched and turn.policy.recall.embedder != LOCAL
        amounts = _request_counters(record) | {"trimmed": session.trims, "remote_embeddings": is_remote}
        # An unsent request is in no totals, since nothing is known to have been spent or saved.
        is_written = await (self._write(turn, amounts, changes) if prepared else turn.store.write(changes))
        return start if is_written else None

    async def write_side_call(self, turn: Turn, spending: Spending) -> None:
        """Puts a summary or a conflict check on the bill of the request that caused it."""
        own_share = AddToFields(session_key(turn.session.id, Part.TOTALS), {f"side_cost:{turn.id}": spending.cost or 0})
        tried = _trial_call_counters(spending) if turn.options.shadow else {}
        await self._write(turn, _call_counters(spending) | tried, [own_share])

    async def count_unmanaged(self, choice: Choice, why: Fallback) -> None:
        """Counts a request that has no session, and so shows only in the totals."""
        counter = f"{choice.mode}|{choice.policy_name}|fallback:{why}"
        await self.store.apply([AddToFields(day_key(time.time()), {counter: 1})], SHARED_SECONDS)

    async def _write(self, turn: Turn, amounts: Mapping[str, float], changes: Sequence[Change]) -> bool:
        # Adding 0 turns True into 1.
        amounts = {name: amount + 0 for name, amount in amounts.items() if amount}
        if self.on_count:
            self.on_count(turn.session.id, amounts)
        mode = Mode.SHADOW if turn.options.shadow else turn.mode
        # A model that gave no answer may not exist, and is not named.
        is_unanswered = "failed_requests" in amounts and f"{TRIAL}rescued" not in amounts
        group = mode if is_unanswered else f"{mode}@{quote(turn.request.model, errors='replace')}"
        daily = AddToFields(day_key(time.time()), {f"{group}|{turn.policy_name}|{n}": amounts[n] for n in amounts})
        totals = AddToFields(session_key(turn.session.id, Part.TOTALS), amounts)
        is_written = await turn.store.write([*changes, totals, Timed(daily, SHARED_SECONDS)])
        if not (is_written and turn.policy.retention):
            await self.store.apply([daily], SHARED_SECONDS)
        return is_written


def session_changes(turn: Turn) -> list[Change]:
    """Returns the changes that make this request its session's latest, by which the next one finds it."""
    if turn.session.side:
        return []
    links = [] if turn.options.session else link_changes(turn.session, turn.transcript, turn.policy.retention)
    return [PutFields(session_key(turn.session.id, Part.ABOUT), {LATEST: encode(_as_latest(turn))}), *links]


def view_of(turn: Turn, prepared: Prepared | None, texts: Texts) -> View:
    """Returns what is needed to show a request and its prompt again, and adds their texts to `texts`."""
    transcript, system = turn.transcript, texts.add_system(turn.transcript.raw_system)
    if not prepared:
        return View(len(transcript), transcript.prefixes[-1], system)
    prompt, brought, added = prepared.prompt, prepared.brought, prepared.past.added
    pins, summary, note = (texts.add(block, f"head {at}") for at, block in enumerate(prepared.head.blocks))
    shortened = [(at, texts.add_message(raw)) for at, raw in sorted(prepared.tail.shortened.items())]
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
        shortened=texts.add(shortened, "shortened"),
        pinned=tuple(sorted({pin.position for pin in prepared.head.pins} - {-1})),
        recalled=brought.recalled,
        cited=brought.cited,
        added=tuple((blocks.position, texts.add(emptied(blocks.text))) for blocks in added),
        reasoning_from=prepared.past.reasoning_from,
        tools=texts.add(turn.request.schemas, "tools"),
        looked_up=texts.add(turn.looked_up),
        remembered=texts.add([(blocks.position, blocks.remembered) for blocks in added if blocks.remembered]),
    )


def _record(turn: Turn, prepared: Prepared | None, ending: Ending, texts: Texts) -> RequestRecord:
    record = partial(
        RequestRecord,
        id=turn.id,
        time=turn.time,
        mode=turn.mode.value,
        policy=turn.policy_name,
        fallbacks=turn.fallbacks.names,
        tokens_before=turn.fixed_tokens + turn.transcript.tokens(),
        turn=turn.number,
        view=view_of(turn, prepared, texts),
        side=turn.session.side,
        format=turn.request.format.name,
        status=ending.status,
        error=ending.error,
    )
    if not prepared:
        return record(model=turn.request.model, route=UNSENT, reason="no answer was given")
    return record(
        model=prepared.target.route.name,
        route=prepared.route,
        reason=prepared.reason,
        recall_reason=prepared.brought.reason,
        window=prepared.target.limits.window,
        layers=prepared.layers,
        compacted=prepared.compacted,
        follows=turn.session.latest.request if turn.session.latest else "",
        continues=turn.session.continues,
        schemas=digest_of(*turn.request.schemas)[:8],
        cache_seconds=turn.cache_seconds(prepared.target.traits),
        most_tokens=prepared.budget.prompt,
        spending=ending.spending,
        added_ms=round(1000 * ending.added_seconds, 2),
        trial=ending.trial,
    )


def _as_latest(turn: Turn) -> LatestRequest:
    options, transcript, earlier = turn.options, turn.transcript, turn.session.latest
    anchor = transcript.answered_length if turn.session.rephrases else transcript.said_length
    return LatestRequest(
        **options.identity._asdict(),
        project=options.project,
        created=earlier.created if earlier else turn.time,
        time=time.time(),
        request=turn.id,
        length=len(transcript),
        prefix=transcript.prefixes[-1],
        tokens=transcript.system_tokens + transcript.tokens(),
        turns=turn.number,
        title=earlier.title if earlier and earlier.title and turn.session.continues else _title(transcript),
        model=turn.request.model,
        mode=turn.mode.value,
        policy=turn.policy_name,
        resume=options.resume,
        anchor=(anchor, transcript.prefixes[anchor]),
        answered=(transcript.answered_length, transcript.prefixes[transcript.answered_length]),
        continued=bool(earlier and (earlier.continued or len(transcript) > earlier.length)),
        opening=opening_marks(transcript),
        marks=last_marks(transcript, transcript.said_length),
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


def split_day_field(field: str) -> tuple[str, str, str, str]:
    """Returns the mode, the model, the policy and the counter's name."""
    group, _, rest = field.partition("|")
    mode, _, model = group.partition("@")
    policy, _, name = rest.rpartition("|")
    return mode, unquote(model), policy, name


def _request_counters(record: RequestRecord) -> dict[str, float]:
    spending = record.spending
    counters: dict[str, float] = {
        "requests": 1,
        "compactions": record.compacted,
        "recalls": bool(record.view.recalled or record.view.remembered),
        "with_documents": bool(record.view.cited),
        **{f"fallback:{name}": 1 for name in record.fallbacks},
        **(_trial_counters(record.trial) if record.trial else {}),
    }
    if not spending.prompt_tokens:
        return counters | {"failed_requests": 1}
    return counters | {
        "tokens_before": record.tokens_before,
        "tokens_after": record.layers.total,
        # What the provider counts beyond us. Totals that were stored without these two still add up.
        "surplus_before": spending.prompt_tokens_without_proxy - record.tokens_before,
        "surplus_after": spending.prompt_tokens - record.layers.total,
        "reported_tokens": spending.prompt_tokens if spending.reported else 0,
        "cached_tokens": spending.cached_tokens,
        "completion_tokens": spending.completion_tokens,
        "estimated_requests": not spending.reported,
        "unpriced_requests" if spending.cost is None else "priced_requests": 1,
        "beyond_window": spending.baseline == "too_long",
        "client_compacts": spending.baseline == "client_compaction",
        "cost": spending.cost or 0,
        "cost_without_proxy": spending.cost_without_proxy or 0,
        "relative_cost": spending.relative_cost,
        "relative_cost_without_proxy": spending.relative_cost_without_proxy,
    }


def _call_counters(spending: Spending) -> dict[str, float]:
    return {
        "side_calls": 1,
        "side_tokens": spending.prompt_tokens + spending.completion_tokens,
        "side_completion_tokens": spending.completion_tokens,
        "cached_tokens": spending.cached_tokens,
        "estimated_side_calls": int(not spending.reported),
        "unpriced_side_calls": int(spending.cost is None),
        "side_cost": spending.cost or 0,
        "relative_cost": spending.relative_cost,
    }


def _trial_counters(trial: Trial) -> dict[str, float]:
    spending = trial.spending
    counters: dict[str, float] = {
        "requests": 1,
        "changed": int(trial.changed),
        "compactions": int(trial.compacted),
        "recalls": int(bool(trial.view and trial.view.recalled)),
        "too_long": int(trial.too_long),
        "rescued": int(trial.rescued),
        "rescued_cost": trial.rescued * sum(each.cost or 0 for each in (spending, *trial.summaries)),
        "refused": int(bool(trial.refusal)),
        "checked": int(trial.lost is not None),
        "may_have_lost": int(bool(trial.lost)),
        "unpriced" if spending.cost is None else "priced": int(spending.prompt_tokens > 0),
        **{f"fallback:{name}": 1 for name in trial.fallbacks},
        **_compared(spending),
    }
    own = {TRIAL + name: amount for name, amount in counters.items()}
    return summed([own, *map(_trial_call_counters, trial.summaries)])


def _trial_call_counters(spending: Spending) -> dict[str, float]:
    """Counts a summary call, made or only estimated, as part of what the policy would have cost."""
    call = {"summary_calls": 1, "summary_cost": spending.cost or 0, "unpriced_summaries": int(spending.cost is None)}
    return {TRIAL + name: amount for name, amount in (call | _compared(spending)).items()}


def _compared(spending: Spending) -> dict[str, float]:
    return {
        "tokens": spending.prompt_tokens,
        "tokens_as_sent": spending.prompt_tokens_without_proxy,
        "cost": spending.cost or 0,
        "cost_as_sent": spending.cost_without_proxy or 0,
        "relative_cost": spending.relative_cost,
        "relative_cost_as_sent": spending.relative_cost_without_proxy,
    }
