"""One person's long-term rules, listed, added and removed by hand."""

import time
from dataclasses import replace

from context_mode.admin.memory_types import RuleList, RuleRow
from context_mode.admin.session_types import Deleted
from context_mode.admin.wording import LONGEST_PIN, checked_text
from context_mode.errors import NotFoundError, RequestError
from context_mode.memory.lasting_rules import LastingRules, rule_id
from context_mode.sessions.records import LastingRule

# Each of the person's requests weighs them all.
MOST_RULES = 500


class Rules:
    def __init__(self, rules: LastingRules) -> None:
        self._rules = rules

    async def of(self, tenant: str, person: str) -> RuleList:
        rules = (await self._rules.of(tenant, person)).values()
        return RuleList(sorted(map(_row, rules), key=lambda rule: rule.time))

    async def add(self, tenant: str, person: str, text: str) -> RuleRow:
        text, known = checked_text(text, "rule", LONGEST_PIN), await self._rules.of(tenant, person)
        if rule_id(text) in known:
            return _row(known[rule_id(text)])
        if len(known) >= MOST_RULES:
            problem = f"This person has {MOST_RULES} rules already. Remove one first."
            raise RequestError(problem, code="too_many_rules", status=409)
        await self._rules.add(tenant, person, rule := LastingRule(text, time.time()))
        return _row(rule)

    async def remove(self, tenant: str, person: str, rule: str) -> Deleted:
        """It is never promoted again, since an app resends the turns that stated it. It can be added by hand."""
        if (found := (await self._rules.of(tenant, person)).get(rule)) is None:
            raise NotFoundError(f"{person[:200]!r} has no rule with the id {rule[:200]!r}.", code="no_rule")
        await self._rules.add(tenant, person, replace(found, removed=True))
        return Deleted(rule, rules=1)


def _row(rule: LastingRule) -> RuleRow:
    return RuleRow(rule_id(rule.text), rule.text, rule.time, rule.projects)
