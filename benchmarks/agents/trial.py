"""One client before one model: a long task, a second in the same session, the client's own compaction, and a third."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.agents.script import DONE, REPORT_TOKENS, RULES, Reader, Turn, write_project
from tests.support.model import ScriptedModel
from tests.support.proxy import clean_environment

SETUPS = {
    "native": "the model speaks the client's format",
    "untold": "the same, but the proxy is not told the window",
    "bridged": "the model speaks only chat completions",
    "subscription": "the model refuses what a subscription's backend does",
    "direct": "no proxy, which must fail",
}
FIRST_TASK = ("Read the reports in order, one a step, and find out what the kiln cost.", "Quote ticket OPS-4471.")
SECOND_TASK = ("More reports have come in.", "Read those too, and leave out anything about the ferry.")
THIRD_TASK = ("Read the remaining reports, and then stop.",)
LATER_STEPS = 8
TURN_SECONDS = 600
OVERFLOW = re.compile("too long|context (length|window)")
STALE_THINKING = re.compile("bound to a different conversation")


@dataclass
class Outcome:
    """Of one turn."""

    name: str
    steps: int
    history: int
    """The tokens in the largest request that the proxy received."""
    prompts: list
    refusals: list[str]
    problems: list[str]

    @property
    def largest_prompt(self):
        return max((call.tokens for call in self.prompts), default=0)

    @property
    def cached_share(self):
        return sum(call.cached_tokens for call in self.prompts) / (sum(call.tokens for call in self.prompts) or 1)

    def require(self, holds, problem):
        if not holds:
            self.problems.append(problem)

    def require_no_refusal(self, but_one=None):
        """`but_one` matches the one refusal that may come first."""
        excused = 1 if but_one and self.refusals and but_one.search(self.refusals[0]) else 0
        self.problems += [f"the model refused: {refusal}" for refusal in self.refusals[excused:]]


class Trial:
    def __init__(self, client, setup, options, folder):
        self.client, self.setup, self.options, self.folder = client, setup, options, folder
        self.project = folder / "project"
        self.reader = Reader(client, write_project(self.project, client.rule_file, options.steps + 2 * LATER_STEPS))
        kind = {"bridged": ScriptedModel, "subscription": client.subscription_model}.get(setup, client.native_model)
        self.model = kind(options.window, script=self.reader)

    def outcomes(self):
        """It stops after a turn that fails, since the later ones build on it."""
        turns = [self._task, self._resumed, *([self._own_compaction, self._after_it] if self.client.compact else [])]
        with self.model:
            for turn in turns:
                yield (outcome := turn())
                if outcome.problems:
                    return

    def _task(self):
        outcome = self._long_turn("task", self.client.begin(" ".join(FIRST_TASK)), self.options.steps, FIRST_TASK)
        # A proxy that is not told the window learns it from an overflow.
        outcome.require_no_refusal(but_one=OVERFLOW if self.setup == "untold" else None)
        return outcome

    def _resumed(self):
        words = self.client.resume(" ".join(SECOND_TASK))
        outcome = self._long_turn("resumed", words, LATER_STEPS, FIRST_TASK + SECOND_TASK)
        outcome.require_no_refusal()
        return outcome

    def _own_compaction(self):
        outcome, _ = self._run("own compaction", self.client.compact(), Turn(self.reader.read, required=()))
        outcome.require_no_refusal()
        return outcome

    def _after_it(self):
        turn = Turn(self.reader.read + LATER_STEPS, THIRD_TASK + RULES)
        outcome = self._working_turn("after it", self.client.resume(*THIRD_TASK), turn)
        shortened = outcome.history < self.options.steps * REPORT_TOKENS
        outcome.require(shortened, "the client's own compaction did not shorten its history")
        # Claude Code keeps its last thinking when it replaces what came before. Only a refusal can show that.
        outcome.require_no_refusal(but_one=STALE_THINKING)
        return outcome

    def _long_turn(self, name, words, steps, sentences):
        turn = Turn(self.reader.read + steps, sentences + RULES, looks_back=True)
        outcome = self._working_turn(name, words, turn)
        if self.setup == "direct":
            return outcome
        outcome.require(turn.lookups, "the model never used the recall tool")
        # A client that clears old results makes no request for that, but its history shrinks.
        whole = outcome.history >= self.reader.read * REPORT_TOKENS
        outcome.require(whole, "the proxy never received the whole history")
        return outcome

    def _working_turn(self, name, words, turn):
        outcome, output = self._run(name, words, turn)
        finished = self.reader.read == turn.last_report and DONE in output
        outcome.require(finished, f"it stopped at report {self.reader.read} of {turn.last_report}")
        others = len(turn.prompts) - outcome.steps - turn.lookups - 1
        outcome.require(others <= 0, f"requests that were no step, as when a client compacts itself: {others}")
        return outcome

    def _run(self, name, words, turn):
        """The turn's outcome, and what the client printed."""
        self.reader.turn = turn
        read_before, calls_before = self.reader.read, len(self.model.calls)
        ended = self._start(words)
        calls, log = self.model.calls[calls_before:], _log_of(ended)
        self._keep(name, ended, calls)
        outcome = Outcome(
            name,
            steps=self.reader.read - read_before,
            history=max((line.get("tokens_before", 0) for line in log), default=0),
            prompts=turn.prompts,
            refusals=_unexcused([call.fault for call in calls if call.fault]),
            problems=turn.problems + [f"the proxy logged {line}" for line in log if line["level"] == "error"],
        )
        failed = [line for line in log if "summary_failed" in line.get("fallbacks", "")]
        outcome.require(not failed, "a summary call failed")
        said = ended.stderr.partition("\ncontext-mode: ")[0] + ended.stdout
        outcome.require(not ended.returncode, f"it exited with {ended.returncode}: {said[-300:].strip()}")
        return outcome, ended.stdout

    def _start(self, words):
        home = self.folder / "home"
        variables = self.client.set_up(home, self.model.origin, self.setup == "bridged", self.setup == "subscription")
        path = os.pathsep.join([str(self.options.programs / "node_modules/.bin"), os.defpath])
        window = [] if self.setup == "untold" else ["--window", str(self.options.window)]
        through_proxy = [sys.executable, "-m", "context_mode", "run", "--log-format", "json", *window, "--"]
        return subprocess.run(
            words if self.setup == "direct" else [*through_proxy, *words],
            env=clean_environment(HOME=str(home), PATH=path, **variables),
            cwd=self.project,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TURN_SECONDS,
        )

    def _keep(self, name, ended, calls):
        (folder := self.folder / name.replace(" ", "-")).mkdir()
        (folder / "output.txt").write_text(ended.stdout + ended.stderr)
        for number, call in enumerate(calls):
            (folder / f"{number:03}.json").write_bytes(call.raw)


def _unexcused(refusals):
    """The proxy learns that a field of its own is unsupported from one refusal, and must then remember it."""
    return [
        refusal
        for at, refusal in enumerate(refusals)
        if not refusal.startswith("Unsupported parameter:") or refusal in refusals[:at]
    ]


def _log_of(ended):
    """The events of the run's proxy, from the file that its report names."""
    named = re.search(r"^  log: (.+)$", ended.stderr, re.MULTILINE)
    lines = Path(named[1]).read_text().splitlines() if named else []
    return [json.loads(line) for line in lines if line.startswith("{")]
