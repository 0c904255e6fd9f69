"""Gathers the figures of `stats`. However many sessions there are, it reads a bounded number."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from heapq import nlargest

from context_mode.admin.advice import Sample, suggestions
from context_mode.admin.archive import Archive
from context_mode.admin.figures import Group, Spread, Spreads, Stats
from context_mode.admin.sessions import tips_in
from context_mode.admin.shadow_shapes import Finding
from context_mode.admin.topics import topic_changes
from context_mode.admin.totals import counters_in, totals_of
from context_mode.context.policy import DAY
from context_mode.engine.engine import Engine
from context_mode.errors import DamagedRecordError
from context_mode.jobs.computing import compute
from context_mode.sessions.keys import ALL_SESSIONS, Part, day_key
from context_mode.sessions.records import RequestRecord, Tip

MOST_MESSAGES_READ = 20_000
MOST_FINDINGS = 50
Counters = Mapping[str, float]


class Statistics:
    def __init__(self, engine: Engine, archive: Archive) -> None:
        self._engine = engine
        self._archive = archive

    async def gather(self, days: int, sessions: int) -> Stats:
        now = time.time()
        counted = await self._counters([now - day * DAY for day in range(days)])
        since = (now // DAY - days + 1) * DAY
        samples = await self._samples(since, limit=sessions)
        by_policy = [_group(mode, policy, counted[mode, policy]) for mode, policy in sorted(counted)]
        by_mode = [
            _group(mode, None, _sum(counters for (own, _), counters in counted.items() if own == mode))
            for mode in sorted({mode for mode, _ in counted})
        ]
        totals = totals_of(_sum(counted.values()))
        advice = suggestions(samples, by_policy, totals, self._engine.policies.by_name)
        findings = (finding for sample in samples for finding in sample.findings if finding.time >= since)
        newest = nlargest(MOST_FINDINGS, findings, key=lambda finding: finding.time)
        return Stats(days, totals, by_mode, by_policy, len(samples), _spreads(samples), advice, newest)

    async def _counters(self, moments: Sequence[float]) -> Mapping[tuple[str, str], Counters]:
        """By mode and policy."""
        daily = [counters_in(await self._archive.store.fields(day_key(moment))) for moment in moments]
        counted = defaultdict[tuple[str, str], dict[str, float]](dict)
        for field, amount in _sum(daily).items():
            mode, _, rest = field.partition("|")
            policy, _, name = rest.rpartition("|")
            counted[mode, policy][name] = amount
        return counted

    async def _samples(self, since: float, limit: int) -> list[Sample]:
        samples, unread = list[Sample](), MOST_MESSAGES_READ
        async with aclosing(tips_in(self._archive.store, ALL_SESSIONS)) as tips:
            async for _, session, tip in tips:
                # An imported checkpoint's session has had no request.
                if tip and tip.request and tip.time >= since:
                    samples.append(await self._sample(session, tip, in_full=unread > 0))
                    unread -= tip.length
                if len(samples) == limit:
                    break
        return samples

    async def _sample(self, session: str, tip: Tip, *, in_full: bool) -> Sample:
        totals = totals_of(await self._archive.counters(session))
        wanted = None if in_full or (totals.shadow and totals.shadow.may_have_lost) else [tip.request]
        records = await self._archive.records(RequestRecord, session, Part.REQUESTS, wanted)
        window = records[-1].window if records else self._archive.window(tip.policy)
        sample = Sample(tip.policy, tip.mode, tip.turns, tip.tokens, window, totals.compactions)
        findings = (
            Finding(record.id, session, tip.title, record.turn, record.time, record.trial.lost)
            for record in records
            if record.trial and record.trial.lost
        )
        sample = replace(sample, findings=tuple(findings))
        if not in_full:
            return sample
        scores = [max(span.score for span in record.view.recalled) for record in records if record.view.recalled]
        sample = replace(sample, recall_scores=tuple(scores))
        with suppress(DamagedRecordError):
            history = await self._archive.history(session, tip.length, tip.prefix)
            sample = replace(sample, topic_changes=await compute(topic_changes, history.messages))
        return sample


def _sum(many: Iterable[Counters]) -> Counters:
    total = defaultdict[str, float](float)
    for counters in many:
        for name, amount in counters.items():
            total[name] += amount
    return total


def _group(mode: str, policy: str | None, counters: Counters) -> Group:
    totals, ratings = totals_of(counters), int(counters.get("ratings", 0))
    mean_rating = round(counters.get("rating_sum", 0) / ratings, 2) if ratings else None
    answered = totals.requests - int(counters.get("failed_requests", 0))
    return Group(mode, policy, totals, totals.tokens_after // max(1, answered), ratings, mean_rating)


def _spreads(samples: Sequence[Sample]) -> Spreads:
    return Spreads(
        turns=Spread.of(sample.turns for sample in samples),
        tokens=Spread.of(sample.tokens for sample in samples),
        window_share=Spread.of(sample.window_share for sample in samples if sample.window_share is not None),
        topic_changes=Spread.of(sample.topic_changes for sample in samples if sample.topic_changes is not None),
        compactions=Spread.of(sample.compactions for sample in samples),
        recall_scores=Spread.of(score for sample in samples for score in sample.recall_scores),
    )
