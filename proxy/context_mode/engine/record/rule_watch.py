"""Looks at the rules that a request states: whether they should outlive it, and whether anything goes against them."""

from context_mode.context.pins.standing import rules_stated
from context_mode.engine.record.conflicts import Conflicts
from context_mode.engine.remembering import Remembering
from context_mode.engine.turn import Exchange
from context_mode.formats.message import valid_text
from context_mode.jobs.computing import compute_if_slow


class RuleWatch:
    def __init__(self, rules: Remembering, conflicts: Conflicts) -> None:
        self._rules = rules
        self._conflicts = conflicts

    async def follow_up(self, exchange: Exchange) -> None:
        if not exchange.is_answered_turn:
            return
        turn, prepared, new_from = exchange.turn, exchange.prepared, exchange.new_from
        start = min(new_from, prepared.compaction.cut.at)
        stated = await compute_if_slow(rules_stated, turn.transcript, start, turn.policy.pins)
        await self._rules.observe_rules(turn, [pin for pin in stated if pin.position >= new_from])
        if turn.policy.conflicts.check != "off":
            # In a history seen for the first time, only the newest message is news.
            since = max(new_from, turn.transcript.question or 0)
            await self._conflicts.check(turn, prepared, stated, since, valid_text(exchange.answer.text))
