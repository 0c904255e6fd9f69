"""The made-up project, and the model that reads its reports one by one and notes what each prompt lacks."""

import json
import re
from dataclasses import dataclass, field

from benchmarks.generated import Conversation
from context_mode.context.recall_tool import NAME as RECALL_TOOL
from tests.support.loopback import calling, count

RULES = (
    "Never change a file under ledgers/closed/.",
    "Amounts are whole cents, in fields whose names end in _cents.",
    "The night shift signs off with the word TAMARIND.",
)
RULE_FILE = "# House rules\n\n" + "".join(f"- {rule}\n" for rule in RULES)
REPORT_TOKENS = 2000
REFERENCE = re.compile(r"REF-\d+")
DONE = "I have read every report."
ASIDE = "Reports were read in order."


def write_project(folder, rule_file, reports):
    """Returns the text of each report."""
    (folder / "reports").mkdir(parents=True)
    (folder / rule_file).write_text(RULE_FILE)
    texts = [_report(number) for number in range(1, reports + 1)]
    for number, text in enumerate(texts, 1):
        (folder / f"reports/{number:03}.txt").write_text(text + "\n")
    return texts


def _report(number):
    talk = Conversation(f"report {number}")
    lines = [f"Report {number}"]
    while sum(map(count, lines)) < REPORT_TOKENS:
        lines.append(f"{talk.say('fact')} {talk.say('prose')}")
    return "\n".join(lines)


@dataclass
class Turn:
    """What the model is to do until the client ends, and what it saw meanwhile."""

    last_report: int
    required: tuple[str, ...]
    looks_back: bool = False
    lookups: int = 0
    prompts: list = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


class Reader:
    """The script of the model. Before its last answer, it looks something up in the first report."""

    def __init__(self, client, reports):
        self.client, self.reports = client, reports
        self.read = 0
        self.turn = None
        self._awaited = None
        self._old_line = next(filter(REFERENCE.search, reports[0].splitlines())).partition(". ")[0]

    def __call__(self, call):
        if not _is_step(call.body):
            return ASIDE
        self._check(call)
        if self.read >= self.turn.last_report:
            if self.turn.looks_back and not self.turn.lookups and RECALL_TOOL in json.dumps(call.body.get("tools")):
                return self._look_back()
            self._awaited = None
            return {"content": DONE, "reasoning_content": "That was the last one."}
        self._awaited = self.reports[self.read]
        self.read += 1
        step = self.client.shell_call(f"cat reports/{self.read:03}.txt", f"call_{self.read}", call.body)
        return step | {"content": f"Next is report {self.read}.", "reasoning_content": f"{self.read - 1} are read."}

    def _look_back(self):
        self.turn.lookups += 1
        self._awaited = self._old_line
        lookup = calling(RECALL_TOOL, {"query": REFERENCE.search(self._old_line)[0]}, id=f"lookup_{self.read}")
        return lookup | {"reasoning_content": "I need the first report again."}

    def _check(self, call):
        turn = self.turn
        turn.prompts.append(call)
        lacking = [repr(text) for text in turn.required if text not in call.text]
        if self._awaited and not all(line in call.text for line in self._awaited.splitlines()):
            lacking.append("the whole of the newest result")
        turn.problems += [f"the prompt after report {self.read} lacks {what}" for what in lacking]


def _is_step(body):
    """A title or a summary is asked for without tools, without a stream, or with calls forbidden."""
    has_tools = bool(body.get("tools")) or '"additional_tools"' in json.dumps(body.get("input", [])[:1])
    return has_tools and body.get("stream") and body.get("tool_choice") != "none"
