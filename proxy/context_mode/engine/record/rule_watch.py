"""Looks at the rules that a request states: whether they should outlive it, and whether anything goes against them."""

from context_mode.context.pins.choosing import rules_stated
from context_mode.context.pins.conflicts import may_contradict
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
        transcript, reply, check = turn.transcript, valid_text(exchange.answer.text), turn.policy.conflicts.check
        # In a history seen for the first time, only the newest message is news.
        since = max(new_from, transcript.question or 0)
        said = [message.text for message in transcript.messages[since:] if message.role == "user"]
        checks = check != "off" and (
            check == "model"
            or bool(prepared.head.pins)
            or await compute_if_slow(may_contradict, said, reply, transcript.messages)
        )
        # Reading the rules costs more than all the rest of a short request.
        if not (checks or (turn.options.person and turn.options.project)):
            return
        start = min(new_from, prepared.compaction.cut.at)
        stated = await compute_if_slow(rules_stated, transcript, start, turn.policy.pins)
        await self._rules.observe_rules(turn, [pin for pin in stated if pin.position >= new_from])
        if checks:
            await self._conflicts.check(turn, prepared, stated, since, reply)
