"""Lists, adds and removes one person's long-term rules by hand."""

import time
from dataclasses import replace

from context_mode.admin.memory_types import RuleList, RuleRow
from context_mode.admin.session_types import Deleted
from context_mode.admin.text_limits import LONGEST_PIN, checked_text
from context_mode.errors import NotFoundError, RequestError
from context_mode.memory.rules import LongTermRule, LongTermRules
from context_mode.sessions.keys import owner_of

# Each of the person's requests weighs them all.
MOST_RULES = 500


class Rules:
    def __init__(self, rules: LongTermRules) -> None:
        self._rules = rules

    async def of(self, tenant: str, person: str) -> RuleList:
        return RuleList(list(map(_row, await self._rules.of(owner_of(tenant, person)))))

    async def add(self, tenant: str, person: str, text: str) -> RuleRow:
        rule = LongTermRule(checked_text(text, "rule", LONGEST_PIN), time.time())
        known = {each.id: each for each in await self._rules.of(owner_of(tenant, person))}
        if rule.id in known:
            return _row(known[rule.id])
        if len(known) >= MOST_RULES:
            problem = f"This person has {MOST_RULES} rules already. Remove one first."
            raise RequestError(problem, code="too_many_rules", status=409)
        await self._rules.save(owner_of(tenant, person), rule)
        return _row(rule)

    async def remove(self, tenant: str, person: str, id: str) -> Deleted:
        """Removes a rule. It is never promoted or recalled again, since an app resends the turns that stated it."""
        for rule in await self._rules.of(owner := owner_of(tenant, person)):
            if rule.id == id:
                await self._rules.save(owner, replace(rule, removed=True))
                return Deleted(id, rules=1)
        raise NotFoundError(f"{person[:200]!r} has no rule with the id {id[:200]!r}.", code="no_rule")


def _row(rule: LongTermRule) -> RuleRow:
    return RuleRow(rule.id, rule.text, rule.time, rule.projects)
