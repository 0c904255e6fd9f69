"""Gathers the figures of Stats. However many sessions there are, it reads a bounded number."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from heapq import nlargest
from typing import Annotated, NamedTuple, TypeVar

from pydantic import Field

from context_mode.admin.admin import Admin, built_from
from context_mode.admin.advice import SessionSample, suggestions, topic_changes
from context_mode.admin.stats_types import (
    CostlySession,
    Distribution,
    Distributions,
    Finding,
    Group,
    Stats,
    Traffic,
    TrafficKind,
)
from context_mode.context.policy import DAY, Mode
from context_mode.costs.totals import Counters, Totals, counters_in, summed, totals_of
from context_mode.costs.verdict import CostComparison, live_verdict, shadow_verdict
from context_mode.engine.journal import split_day_field
from context_mode.engine.policies import DEFAULT
from context_mode.errors import DamagedRecordError
from context_mode.jobs import compute
from context_mode.sessions.keys import Part, day_key
from context_mode.sessions.records import LatestRequest, RequestRecord

MOST_MESSAGES_READ = 20_000
MOST_FINDINGS = 50
COSTLIEST_SHOWN = 5

Key = TypeVar("Key", str, tuple[str, str])
Days = Annotated[int, Field(ge=1, le=400)]
SampleSize = Annotated[int, Field(ge=1, le=10_000)]


class _Counted(NamedTuple):
    """One stored daily counter."""

    day: str
    mode: str
    model: str
    policy: str
    counters: Counters


class _SessionRead(NamedTuple):
    id: str
    latest: LatestRequest
    totals: Totals
    records: Sequence[RequestRecord]
    """Those of its requests in the period that were read."""
    sample: SessionSample


async def show_stats(admin: Admin, days: Days = 30, sessions: SampleSize = 500) -> Stats:
    """Says whether the proxy is worth it, with the traffic and costs of the last `days`, and suggests settings."""
    now, config = time.time(), admin.engine.config
    counted = []
    for moment in (now - ago * DAY for ago in reversed(range(days))):
        day = time.strftime("%Y-%m-%d", time.gmtime(moment))
        for field, amount in counters_in(await admin.store.fields(day_key(moment))).items():
            mode, model, policy, name = split_day_field(field)
            counted.append(_Counted(day, mode, model, policy, {name: amount}))
    read = await _read_sessions(admin, since=(now // DAY - days + 1) * DAY, limit=sessions)
    running = None if config.only_inspects else _kind(Mode.SHADOW if config.shadow else admin.policy(DEFAULT).mode)
    kinds = dict.fromkeys([*(_kind(each.latest.mode) for each in read), *(_kind(each.mode) for each in counted)])
    by_kind = {kind: _traffic(admin, kind, counted, read) for kind in kinds}
    still_tries = any(admin.policy(each.policy).mode is Mode.SHADOW for each in counted)
    if list(kinds) == ["live", "shadow"] and running == "live" and not still_tries:
        was = by_kind["shadow"].verdict
        verdict = replace(was, answer="This is what shadow mode foretold.", next_step="The proxy is now live.")
        by_kind["shadow"] = replace(by_kind["shadow"], verdict=verdict)
    live, shadow = (by_kind[kind].totals if kind in by_kind else totals_of({}) for kind in ("live", "shadow"))
    totals = replace(live, shadow=shadow.shadow) if live.requests or not shadow.requests else shadow
    groups = [_group(*key, counters) for key, counters in _by(lambda each: (each.mode, each.policy), counted).items()]
    return Stats(
        days=days,
        running=running,
        traffic=[each for each in by_kind.values() if each.totals.requests],
        totals=totals,
        by_mode=[_group(mode, None, counters) for mode, counters in _by(lambda each: each.mode, counted).items()],
        by_policy=groups,
        sessions=len(read),
        spreads=_distributions(read),
        suggestions=suggestions([each.sample for each in read], groups, totals, admin.engine.policies.by_name),
        may_have_lost=_findings(read, lambda record: bool(record.trial and record.trial.lost)),
    )


def _traffic(admin: Admin, kind: TrafficKind, counted: Sequence[_Counted], read: Sequence[_SessionRead]) -> Traffic:
    counted = [each for each in counted if _kind(each.mode) == kind]
    read = [each for each in read if _kind(each.latest.mode) == kind]
    totals = totals_of(summed(each.counters for each in counted))
    how_to_switch = _how_to_switch(admin, {each.policy for each in counted})
    by_model = _compared(lambda each: each.model, [each for each in counted if each.model])
    costs = (CostlySession(each.id, each.latest.title, each.totals.requests, each.totals.cost or 0) for each in read)
    return Traffic(
        kind=kind,
        verdict=shadow_verdict(totals, totals.shadow, how_to_switch) if totals.shadow else live_verdict(totals),
        totals=totals,
        comparison=CostComparison.of(totals),
        by_day=_compared(lambda each: each.day, counted),
        by_model=dict(sorted(by_model.items(), key=lambda pair: (pair[1].cost or 0, pair[1].requests))[::-1]),
        added_ms=Distribution.of(record.added_ms or None for each in read for record in each.records),
        failed=_findings(read, lambda record: not (record.spending.prompt_tokens or _was_rescued(record))),
        rescued=_findings(read, _was_rescued),
        costliest=nlargest(COSTLIEST_SHOWN, (each for each in costs if each.cost), key=lambda each: each.cost),
    )


def _how_to_switch(admin: Admin, policies: Iterable[str]) -> str:
    shadowed = sorted(name for name in policies if admin.policy(name).mode is Mode.SHADOW)
    steps = ["restart the proxy without `--shadow`"] if admin.engine.config.shadow else []
    steps += [f"set `mode: {admin.policy(name).shadow.mode}` in the policy {name}" for name in shadowed]
    return " and ".join(steps) or "run it without `--shadow`, and send no `X-Context-Mode: shadow` header"


async def _read_sessions(admin: Admin, since: float, limit: int) -> list[_SessionRead]:
    """Reads the sessions that were last used. Only the newest are read in full, and of the others what stands out."""
    read, unread = list[_SessionRead](), MOST_MESSAGES_READ
    async for _, session, latest in admin.sessions():
        # An imported checkpoint's session has had no request.
        if not (latest and latest.request and latest.time >= since):
            continue
        totals, changes = totals_of(await admin.counters(session)), None
        wants_all = unread > 0 or totals.failed or (totals.shadow and totals.shadow.may_have_lost)
        records = await admin.records(RequestRecord, session, Part.REQUESTS, None if wants_all else [latest.request])
        with suppress(DamagedRecordError):
            if unread > 0:
                history = await admin.history(session, latest.length, latest.prefix)
                changes = await compute(topic_changes, history.messages)
        window = records[-1].window if records else admin.window(latest.policy)
        share = round(latest.tokens / window, 3) if window else None
        figures = {"window_share": share, "compactions": totals.compactions, "topic_changes": changes}
        sample = built_from(latest, SessionSample, **figures)
        read.append(_SessionRead(session, latest, totals, [each for each in records if each.time >= since], sample))
        unread -= latest.length
        if len(read) == limit:
            break
    return read


def _kind(mode: str) -> TrafficKind:
    return "shadow" if mode == Mode.SHADOW else "live"


def _by(key: Callable[[_Counted], Key], counted: Iterable[_Counted]) -> dict[Key, Counters]:
    """Adds up the counters that have the same key, in the order of the keys."""
    groups: dict[Key, list[Counters]] = {}
    for each in counted:
        groups.setdefault(key(each), []).append(each.counters)
    return {name: summed(groups[name]) for name in sorted(groups)}


def _compared(key: Callable[[_Counted], str], counted: Iterable[_Counted]) -> dict[str, CostComparison]:
    return {name: CostComparison.of(totals_of(counters)) for name, counters in _by(key, counted).items()}


def _group(mode: str, policy: str | None, counters: Counters) -> Group:
    totals, ratings = totals_of(counters), int(counters.get("ratings", 0))
    mean_rating = round(counters.get("rating_sum", 0) / ratings, 2) if ratings else None
    tokens_per_request = totals.tokens_after // max(1, totals.requests - totals.failed)
    return Group(mode, policy, totals, tokens_per_request, ratings, mean_rating)


def _was_rescued(record: RequestRecord) -> bool:
    return record.trial.rescued if record.trial else record.spending.baseline == "too_long"


def _findings(read: Iterable[_SessionRead], is_wanted: Callable[[RequestRecord], bool]) -> list[Finding]:
    """Lists the newest of the requests that are wanted."""
    wanted = ((record, session) for session in read for record in session.records if is_wanted(record))
    findings = []
    for record, (id, latest, *_) in nlargest(MOST_FINDINGS, wanted, key=lambda pair: pair[0].time):
        lost = (record.trial and record.trial.lost) or ()
        place = {"request": record.id, "session": id, "title": latest.title, "messages": record.view.length}
        findings.append(built_from(record, Finding, lost=lost, **place))
    return findings


def _distributions(read: Sequence[_SessionRead]) -> Distributions:
    recalls = (record.view.recalled for each in read for record in each.records if record.view.recalled)
    return Distributions(
        turns=Distribution.of(each.sample.turns for each in read),
        tokens=Distribution.of(each.sample.tokens for each in read),
        window_share=Distribution.of(each.sample.window_share for each in read),
        topic_changes=Distribution.of(each.sample.topic_changes for each in read),
        compactions=Distribution.of(each.sample.compactions for each in read),
        recall_scores=Distribution.of(max(span.score for span in recalled) for recalled in recalls),
    )
