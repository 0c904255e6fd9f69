"""Records a reply or a new rule that contradicts a pin, for an operator to settle. No request waits for it."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from context_mode.context.pins.changes import Changes, still_standing
from context_mode.context.pins.conflicts import conflict_question, contradictions, read_conflict_reply
from context_mode.context.pins.pin import Pin
from context_mode.engine.models.summary_calls import SummaryCalls
from context_mode.engine.turn import Prepared, Turn
from context_mode.fallbacks import Fallbacks
from context_mode.formats.message import digest_of
from context_mode.jobs.computing import compute, compute_if_slow
from context_mode.sessions.keys import Part, session_key
from context_mode.sessions.records import Conflict
from context_mode.storage.codec import decode, encode
from context_mode.storage.store import PutFields, Store
from context_mode.text.languages import Cue, has_cue

MOST_PINS = 40
CHECKED_TOKENS = 3000
VERDICT_TOKENS = 300


class Conflicts:
    def __init__(self, store: Store, summary_calls: SummaryCalls | None) -> None:
        self._store = store
        self._summary_calls = summary_calls

    async def check(self, turn: Turn, prepared: Prepared, stated: Sequence[Pin], since: int, reply: str) -> None:
        """Checks the reply and the new rules. `stated` are the pins of the tail, which are new from `since` on."""
        pins = await compute_if_slow(_standing, turn, prepared, stated)
        old = [pin for pin in pins if pin.position < since][-MOST_PINS:]
        for rule in [pin for pin in pins if pin.position >= since][-MOST_PINS:]:
            found = await self._contradictions(turn, prepared, rule.text, old)
            # A user who says that they are changing a rule leaves nothing to settle, unless it is the operator's.
            unsettled = [pin for pin, _ in found if pin.source == "operator" or not _announces_change(rule.text)]
            await self._record(turn, [(pin, rule.text) for pin in unsettled], "rule", rule.position)
        if found := await self._contradictions(turn, prepared, reply, pins[-MOST_PINS:]):
            await self._record(turn, await compute(_unchanged, turn, found), "reply", len(turn.transcript))

    async def _contradictions(
        self, turn: Turn, prepared: Prepared, text: str, pins: Sequence[Pin]
    ) -> list[tuple[Pin, str]]:
        if not (text and pins):
            return []
        calls = self._summary_calls
        if turn.policy.conflicts.check != "model" or not (calls and calls.are_allowed(turn, prepared.target)):
            return await compute_if_slow(contradictions, text, pins)
        target = await calls.target(turn, prepared.target)
        text = turn.transcript.tokenizer.clip(text, min(CHECKED_TOKENS, prepared.budget.window // 4))
        answer = await calls.ask(turn, target, conflict_question(text, pins), VERDICT_TOKENS)
        return read_conflict_reply(answer.text, text, pins)

    async def _record(
        self, turn: Turn, found: Sequence[tuple[Pin, str]], source: Literal["reply", "rule"], position: int
    ) -> None:
        if not found:
            return
        key = session_key(turn.session.id, Part.CONFLICTS)
        # Named by what they say, so that one that was settled is not raised again. All replies against a pin are one.
        named = {
            f"{turn.session.id}:{digest_of(pin.text, against if source == 'rule' else '')[:16]}": (pin, against)
            for pin, against in reversed(found)
        }
        known = await self._store.fields(key, list(named))
        changed = {}
        for name, (pin, against) in named.items():
            conflict = Conflict(name, time.time(), turn.id, pin, against, source, position)
            if name not in known:
                changed[name] = encode(conflict)
            elif source == "reply":
                with Fallbacks().on_failure():
                    first = decode(Conflict, known[name])
                    conflict = replace(first, times=first.times + 1)
                changed[name] = encode(conflict)
        if changed:
            await turn.store.apply([PutFields(key, changed)], turn.policy.retention)


def _standing(turn: Turn, prepared: Prepared, stated: Sequence[Pin]) -> list[Pin]:
    """Returns the pins in force, without the plain remarks in the head, which nothing can go against."""
    quoted = [pin for pin in prepared.head.pins if pin.kind != "remark" or pin.source == "summariser"]
    pins = sorted({*quoted, *filter(turn.steering.allows, stated)}, key=lambda pin: (pin.position, pin.start, pin.text))
    standing = still_standing(pins, turn.transcript, prepared.compaction.basis)
    return sorted(standing, key=lambda pin: pin.source == "operator")


def _unchanged(turn: Turn, found: Sequence[tuple[Pin, str]]) -> list[tuple[Pin, str]]:
    """Leaves out the rules that the user has since changed, which a reply is right to go against."""
    changes = Changes.of(turn.transcript, len(turn.transcript))

    def is_changed(pin: Pin) -> bool:
        later = (sentence.of(turn.transcript) for sentence in changes.later(pin.text, pin.position))
        return pin.source != "operator" and any(map(_announces_change, later))

    return [(pin, against) for pin, against in found if not is_changed(pin)]


def _announces_change(sentence: str) -> bool:
    return has_cue(sentence, Cue.CHANGE)
