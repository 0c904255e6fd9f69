"""Looks at the rules that a request states: whether they should outlive it, and whether anything goes against a pin.

A reply or a new rule that does is stored as a conflict, for an operator to settle.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Literal

from context_mode.context.pins.changes import Changes, still_standing
from context_mode.context.pins.choosing import rules_stated
from context_mode.context.pins.conflicts import (
    conflict_question,
    contradictions,
    may_breach,
    may_contradict,
    read_conflict_reply,
)
from context_mode.context.pins.pin import Pin
from context_mode.engine.remembering import request_of
from context_mode.engine.resources import Resources
from context_mode.engine.turn import Prepared, Turn
from context_mode.errors import DamagedRecordError
from context_mode.formats.message import digest_of
from context_mode.jobs import compute, compute_if_slow
from context_mode.sessions.keys import Part, session_key
from context_mode.sessions.records import Conflict
from context_mode.storage.store import PutFields, decode, encode
from context_mode.text.languages import Cue, has_cue

MOST_PINS = 40
CHECKED_TOKENS = 3000
VERDICT_TOKENS = 300


@dataclass(frozen=True)
class RuleWatch:
    """Examines one answered request."""

    resources: Resources
    turn: Turn
    prepared: Prepared

    async def run(self, reply: str, new_from: int) -> None:
        """Examines the reply, and the messages from `new_from` on, which the session had not seen."""
        turn, transcript, options = self.turn, self.turn.transcript, self.turn.options
        # In a history seen for the first time, only the newest message is news.
        since = max(new_from, transcript.question or 0)
        # The first message has no earlier rule to go against.
        news = transcript.messages[since:] if since or self.prepared.head.pins else ()
        said = [message.text for message in news if message.role == "user"]
        checks = turn.policy.conflicts.check != "off" and (
            turn.policy.conflicts.check == "model"
            or (self.prepared.head.pins and may_breach(reply))
            or await compute_if_slow(may_contradict, said, reply, transcript.messages)
        )
        # Reading the rules costs more than all the rest of a short request.
        if not (checks or (options.person and options.project)):
            return
        start = min(new_from, self.prepared.compaction.cut.at)
        stated = await compute_if_slow(rules_stated, transcript, start, turn.policy.pins)
        if (new := [pin.text for pin in stated if pin.position >= new_from]) and options.person and options.remembers:
            await self.resources.memory.rules.observe(request_of(turn), options.project, new)
        if checks:
            await self._check(await compute_if_slow(self._in_force, stated), since, reply)

    async def _check(self, pins: Sequence[Pin], since: int, reply: str) -> None:
        """Checks the pins that are new from position `since` on against the older ones, and the reply against all."""
        old = [pin for pin in pins if pin.position < since][-MOST_PINS:]
        for rule in [pin for pin in pins if pin.position >= since][-MOST_PINS:]:
            found = await self._contradictions(rule.text, old)
            # A user who says that they are changing a rule leaves nothing to settle, unless it is the operator's.
            unsettled = [pin for pin, _ in found if pin.source == "operator" or not has_cue(rule.text, Cue.CHANGE)]
            await self._store([(pin, rule.text) for pin in unsettled], "rule", rule.position)
        if found := await self._contradictions(reply, pins[-MOST_PINS:]):
            await self._store(await compute(self._unchanged, found), "reply", len(self.turn.transcript))

    async def _contradictions(self, text: str, pins: Sequence[Pin]) -> list[tuple[Pin, str]]:
        turn, own, calls = self.turn, self.prepared.target, self.resources.summary_calls
        asks_model = turn.policy.conflicts.check == "model" and self.resources.config.calls_models
        if not (text and pins and asks_model and calls.are_allowed(turn, own)):
            return await compute_if_slow(contradictions, text, pins)
        text = turn.transcript.tokenizer.clip(text, min(CHECKED_TOKENS, self.prepared.budget.window // 4))
        answer = await calls.ask(turn, await calls.target(turn, own), conflict_question(text, pins), VERDICT_TOKENS)
        return read_conflict_reply(answer.text, text, pins)

    async def _store(self, found: Sequence[tuple[Pin, str]], source: Literal["reply", "rule"], position: int) -> None:
        turn, key = self.turn, session_key(self.turn.session.id, Part.CONFLICTS)
        for pin, against in {pin.text: (pin, against) for pin, against in reversed(found)}.values():
            # Named by what it says, so that one that was settled is not raised again. All replies to a pin are one.
            id = f"{turn.session.id}:{digest_of(pin.text, against if source == 'rule' else '')[:16]}"
            conflict = Conflict(id, time.time(), turn.id, pin, against, source, position)
            with suppress(KeyError, DamagedRecordError):
                first = decode(Conflict, (await turn.store.fields(key, [id]))[id])
                conflict = replace(first, times=first.times + (source == "reply"))
            await turn.store.write([PutFields(key, {id: encode(conflict)})])

    def _in_force(self, stated: Sequence[Pin]) -> list[Pin]:
        """Returns the pins in force, without the plain remarks in the head, which nothing can go against."""
        quoted = [pin for pin in self.prepared.head.pins if pin.kind != "remark" or pin.source == "summariser"]
        pins = sorted(
            {*quoted, *filter(self.turn.operator_edits.allows, stated)}, key=attrgetter("position", "start", "text")
        )
        standing = still_standing(pins, self.turn.transcript, self.prepared.compaction.basis)
        return sorted(standing, key=lambda pin: pin.source == "operator")

    def _unchanged(self, found: Sequence[tuple[Pin, str]]) -> list[tuple[Pin, str]]:
        """Leaves out the rules that the user has since changed, which a reply is right to go against."""
        transcript = self.turn.transcript
        changes = Changes.of(transcript, len(transcript))

        def is_changed(pin: Pin) -> bool:
            return any(has_cue(later.of(transcript), Cue.CHANGE) for later in changes.later(pin.text, pin.position))

        return [(pin, against) for pin, against in found if pin.source == "operator" or not is_changed(pin)]
