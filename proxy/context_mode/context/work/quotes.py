"""Entries that quote the user: requests, each with how it ended, and what was said through a tool."""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile, zip_longest

from context_mode.context.work.page import Entry, Section
from context_mode.context.work.settings import AgentSettings, is_among
from context_mode.context.work.steps import Step
from context_mode.context.work.tasks import LONGEST_NUDGE, Task
from context_mode.text.tokens import Tokenizer

# The shares of the budget that one request, and one answer, may take.
REQUEST_SHARE = 0.5
ANSWER_SHARE = 0.4
BRIEF_TOKENS = 50
FOLLOW_UPS = 2
# So many short requests in a row may all be nudges, in words that no table knows.
MOST_DOUBTFUL = 4
# In a smaller budget, a request that has probably ended would crowd out the ids.
LEAST_FOR_DOUBT = 400
EARLIER_TASK_WORTH = 500

_QUESTION_KEY = re.compile(r"questions?|prompt|message|plan|query|")
_TOOL_ERROR = re.compile(r"<(?:tool_use_)?error>|(?:\{\")?error\"?:", re.IGNORECASE)


@dataclass(frozen=True)
class Quoter:
    tokenizer: Tokenizer
    budget: int
    settings: AgentSettings
    whole: Container[int | None]
    """The positions that the model sees for itself."""

    def requests(self, tasks: Sequence[Task]) -> Iterator[Entry]:
        """The newest first. One that may still be open has no `worth`, since it is not to be weighed."""
        doubtful = sum(1 for _ in takewhile(_may_be_nudge, reversed(tasks[-MOST_DOUBTFUL:])))
        for age, (task, later) in enumerate(reversed([*zip_longest(tasks, tasks[1:])])):
            position, text, tool = task.request
            is_doubtful = age <= doubtful and (age == 1 or len(text) > LONGEST_NUDGE)
            may_be_open = later is None or (is_doubtful and self.budget >= LEAST_FOR_DOUBT)
            who = _who(tool)
            if position in self.whole:
                if later and later.request.position not in self.whole:
                    yield _entry(Section.REQUESTS, position, f", {who}: shown below.{_ending(task, later)}")
            elif task.last_step or tool:
                words = self._quoted(text, REQUEST_SHARE if may_be_open else 0)
                worth = None if may_be_open else EARLIER_TASK_WORTH
                yield _entry(Section.REQUESTS, position, f", {who}: {words}{_ending(task, later)}", worth)
            if later is None:
                yield from self._follow_ups(task)

    def answer(self, step: Step) -> Entry | None:
        """Only a tool that the policy names can carry the user's words."""
        asks = is_among(step.tool, self.settings.question_tools)
        if step.position in self.whole or not (asks or is_among(step.tool, self.settings.approval_tools)):
            return None
        if step.refusal or (step.remark and not asks):
            words = self._quoted(step.remark, ANSWER_SHARE)
            return _entry(Section.REMARKS, step.position, f": {step.call_line} → {words}")
        if not asks or not step.output.text or step.result.failed or _TOOL_ERROR.match(step.output.text):
            return None
        question = self._quoted(" ".join(step.values(_QUESTION_KEY)) or step.call_line, 0)
        words = self._quoted(step.output.text, ANSWER_SHARE)
        return _entry(Section.ANSWERS, step.position, f": {question} Answer: {words}")

    def _follow_ups(self, task: Task) -> Iterator[Entry]:
        once = {request.text: (request, reply) for reply, request in task.follow_ups if request.text}
        for (position, text, tool), reply in sorted(once.values(), reverse=True)[:FOLLOW_UPS]:
            if position not in self.whole:
                after = f', after your reply "{reply}"' if reply else ""
                yield _entry(Section.REQUESTS, position, f", {_who(tool)}{after}: {self._quoted(text, ANSWER_SHARE)}")

    def _quoted(self, text: str, share: float) -> str:
        """Later lines are indented, so that none can pass for an entry."""
        limit = max(BRIEF_TOKENS, int(share * self.budget))
        start = self.tokenizer.clip(text[: 20 * limit], limit)
        lines = (line for line in start.splitlines() if line.strip())
        return '"' + "\n  ".join(lines) + ('"' if start == text else '…" (cut short)')


def _who(tool: str) -> str:
    return f"in answer to your {tool}" if tool else "user"


def _may_be_nudge(task: Task) -> bool:
    return not task.request.tool and len(task.request.text) <= LONGEST_NUDGE


def _ending(task: Task, later: Task | None) -> str:
    if task.closing:
        return f' Your last reply to it: "{task.closing}"'
    return f" Your last call for it: {task.last_step.line}" if later and task.last_step else ""


def _entry(section: Section, position: int, text: str, worth: float | None = None) -> Entry:
    return Entry(section, f"Message {position + 1}{text}", position, worth)
