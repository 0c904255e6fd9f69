"""The material that an agent's tools hold: files, a plan, a skill, subagents' reports, and rules from a read."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import NamedTuple

from context_mode.context.agent.client_text import names_rules
from context_mode.context.agent.file_text import is_same_file, newest_text, reads_whole
from context_mode.context.agent.files import Touched, touched_by
from context_mode.context.agent.steps import Step, all_steps
from context_mode.context.material.catalogue import SMALLEST_TOKENS
from context_mode.context.prompt.tail import Cut
from context_mode.context.question import question_in
from context_mode.context.speakers import Kind, kind_at
from context_mode.context.transcript import Transcript

# A plan or a skill is taken to be followed for this many of the person's turns.
PLAN_TURNS = 3
MOST_FILES = 40

_PROMPT_KEY = re.compile("prompt")


class ToolMaterial(NamedTuple):
    name: str
    source: str
    positions: tuple[int, ...]
    text: Callable[[], str]
    """Returns it under its label. Only what is chosen is worked out."""
    is_needed: bool = False
    """It stays for as long as it fits at all."""


@dataclass(eq=False)
class _File:
    path: str
    steps: list[tuple[Step, Touched]] = field(default_factory=list)
    last_use: int = 0


def tool_material(transcript: Transcript, cut: Cut) -> list[ToolMaterial]:
    """Returns what the cut hides, the most needed first."""
    steps = all_steps(transcript)
    folded = [step for step in steps if step.position < cut.at]
    question, *earlier = _last_two_requests(transcript)
    files = _files(steps, transcript)[:MOST_FILES]
    if transcript.is_agentic:
        # Of the task before this one, only what it changed is likely to be touched again.
        since = {True: min([question, *earlier]), False: question}
        files = [file for file in files if file.last_use >= since[any(touched.changed for _, touched in file.steps)]]
    # An agent can read a file again, so between its tasks only one that the request names is sure to be needed.
    needed = [file for file in files[:1] if file.last_use >= question or not transcript.is_agentic]
    by_use = [(file.last_use, each) for file in files if (each := _file_material(file, cut, file in needed))]
    by_use += [(step.position, _result(step, "a tool's result")) for step in _answered_from(folded, transcript)]
    # A request that has just come may go on with the one before it.
    task_start = min([question, *earlier]) if question >= transcript.answered else question
    reports = [step for step in folded[::-1] if step.position > task_start and step.values(_PROMPT_KEY)]
    return [
        *_attached_rules(folded),
        *_plan(folded, transcript),
        *_skill(folded, transcript),
        *(_result(step, "a report") for step in reports if step.went_through),
        *(each for _, each in sorted(by_use, key=lambda pair: -pair[0])),
    ]


def _last_two_requests(transcript: Transcript) -> list[int]:
    """Returns the positions at which the person last spoke, newest first."""
    return list(islice(filter(transcript.is_speech, reversed(range(len(transcript)))), 2)) or [0]


def _files(steps: Sequence[Step], transcript: Transcript) -> list[_File]:
    """Returns the files, the last used first. A file is used by a step that touches it and a request that names it."""
    by_name: dict[str, list[_File]] = defaultdict(list)
    for step in steps:
        touched = touched_by(step)
        for path in dict.fromkeys((*touched.changed, *touched.read)):
            namesakes = by_name[path.rpartition("/")[2]]
            if not (file := next((each for each in namesakes[::-1] if is_same_file(each.path, path)), None)):
                namesakes.append(file := _File(path))
            file.steps.append((step, touched))
            file.last_use = step.position
    if (at := transcript.question) is not None:
        asked = question_in(transcript.messages[at]).text
        for file in (each for name, files in by_name.items() if "." in name and name in asked for each in files):
            file.last_use = max(file.last_use, at)
    return sorted((file for files in by_name.values() for file in files), key=lambda file: -file.last_use)


def _file_material(file: _File, cut: Cut, is_needed: bool) -> ToolMaterial | None:
    folded = [(step, touched) for step, touched in file.steps if step.position < cut.at]
    recent = file.steps[len(folded) :]
    if not folded or any(touched.read and reads_whole(step) for step, touched in recent):
        return None
    positions = tuple(step.position for step, _ in folded)
    return ToolMaterial(file.path, "a file", positions, partial(newest_text, file.path, folded), is_needed)


def _answered_from(steps: Sequence[Step], transcript: Transcript) -> list[Step]:
    """Returns the latest long result that a chat's reply was made from, such as a page that was fetched."""
    for step in () if transcript.is_agentic else reversed(steps):
        is_long = transcript.tokens(step.position, step.position + 1) >= SMALLEST_TOKENS
        if is_long and not (step.is_shell or step.values(_PROMPT_KEY) or touched_by(step).says_all):
            return [step]
    return []


def _result(step: Step, source: str) -> ToolMaterial:
    text = f"--- what {step.call_line} returned in message {step.position + 1}\n{step.output.text}"
    return ToolMaterial(step.call_line, source, (step.position,), lambda: text, is_needed=True)


def _plan(steps: Sequence[Step], transcript: Transcript) -> Iterator[ToolMaterial]:
    step = next((step for step in steps[::-1] if step.plan), None)
    if step and transcript.turns[-1] - transcript.turns[step.position] <= PLAN_TURNS:
        outcome = "which was refused" if step.refusal else "which may have been carried out since"
        text = f"--- the plan that you put to the user in message {step.position}, {outcome}\n{step.plan}"
        yield ToolMaterial("the plan", "by the assistant", (step.position - 1,), lambda: text, is_needed=True)


def _skill(steps: Sequence[Step], transcript: Transcript) -> Iterator[ToolMaterial]:
    step = next((step for step in steps[::-1] if step.skill), None)
    if step and transcript.turns[-1] - transcript.turns[step.position] <= PLAN_TURNS:
        # Some clients give the text in a message after the result.
        after = range(len(transcript))[step.position + 1 :][:1]
        bodies = {at: transcript.messages[at].text for at in after if kind_at(transcript.messages, at) is Kind.INJECTED}
        at, body = max({step.position: step.output.text, **bodies}.items(), key=lambda pair: len(pair[1]))
        text = f"--- the skill {step.skill}, which you loaded in message {step.position}\n{body}"
        yield ToolMaterial(step.skill, "a skill", (at,), lambda: text, is_needed=True)


def _attached_rules(steps: Sequence[Step]) -> Iterator[ToolMaterial]:
    attached = ((block, step) for step in steps for block in step.output.attached if names_rules(block))
    for block, step in {block: step for block, step in attached if touched_by(step).read}.items():
        text = f"--- attached to {step.call_line} in message {step.position + 1}\n{block}"
        yield ToolMaterial(
            f"rules for {step.call_line}", "attached to a read", (step.position,), partial(str, text), True
        )
