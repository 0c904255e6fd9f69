"""Finds the material that an agent's tools hold: files, a plan, a skill, subagents' reports, and rules from a read."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from context_mode.context.agent.client_text import names_rules
from context_mode.context.agent.files import files_of, newest_text, reads_whole, touched_by
from context_mode.context.agent.steps import Step, all_steps
from context_mode.context.material.catalogue import SMALLEST_TOKENS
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
    position: int
    text: str
    """It opens with its label."""
    is_needed: bool = True
    """It stays for as long as it fits at all."""


def tool_material(transcript: Transcript, stop: int, with_spare: bool) -> Iterator[ToolMaterial]:
    """Yields what the steps before `stop` hold, the most needed first. Files that may be of use come `with_spare`."""
    steps = [step for step in all_steps(transcript) if step.position < stop]
    requests = list(islice(filter(transcript.is_speech, reversed(range(len(transcript)))), 2)) or [0]
    question, previous = requests[0], requests[-1]
    yield from _instructions(steps, transcript)
    # A request that has just come may go on with the one before it.
    task_start = previous if question >= transcript.answered_length else question
    reports = (step for step in steps[::-1] if step.position > task_start and step.values(_PROMPT_KEY))
    yield from (_result(step, "a report") for step in reports if step.went_through)
    # A chat's reply may have been made from a long result, such as a page that was fetched.
    long = (step for step in steps[::-1] if transcript.size(step.position) >= SMALLEST_TOKENS)
    pages = (step for step in long if not (step.is_shell or step.values(_PROMPT_KEY) or touched_by(step).says_all))
    yield from (_result(step, "a tool's result") for step in islice(pages, not transcript.is_agentic))

    files = files_of(all_steps(transcript))
    asked = question_in(transcript.messages[question]).text if files else ""
    for file in (each for each in files if "." in (name := each.path.rpartition("/")[2]) and name in asked):
        file.last_use = max(file.last_use, question)
    files = sorted(files, key=lambda file: -file.last_use)[:MOST_FILES]
    # Of the task before this one, only what it changed is likely to be touched again.
    files = [f for f in files if not transcript.is_agentic or f.last_use >= (previous if f.last_edit else question)]
    for file in files:
        # An agent can read a file again, so between its tasks only one that the request names is sure to be needed.
        is_needed = file is files[0] and (file.last_use >= question or not transcript.is_agentic)
        is_in_tail = any(step.position >= stop and touched.read and reads_whole(step) for step, touched in file.steps)
        if (is_needed or with_spare) and not is_in_tail and (text := newest_text(file, stop)):
            position = max(step.position for step, _ in file.steps if step.position < stop)
            yield ToolMaterial(file.path, "a file", position, text, is_needed)


def _result(step: Step, source: str) -> ToolMaterial:
    text = f"--- what {step.call_line} returned in message {step.position + 1}\n{step.output.text}"
    return ToolMaterial(step.call_line, source, step.position, text)


def _instructions(steps: Sequence[Step], transcript: Transcript) -> Iterator[ToolMaterial]:
    """Yields the rules that came with a read, and the plan and the skill that are being followed."""
    attached = ((block, step) for step in steps for block in step.output.attached if names_rules(block))
    for block, step in {block: step for block, step in attached if touched_by(step).read}.items():
        text = f"--- attached to {step.call_line} in message {step.position + 1}\n{block}"
        yield ToolMaterial(f"rules for {step.call_line}", "attached to a read", step.position, text)
    recent = [step for step in steps[::-1] if transcript.turns[-1] - transcript.turns[step.position] <= PLAN_TURNS]
    if plan := next((step for step in recent if step.plan), None):
        outcome = "which was refused" if plan.refusal else "which may have been carried out since"
        text = f"--- the plan that you put to the user in message {plan.position}, {outcome}\n{plan.plan}"
        yield ToolMaterial("the plan", "by the assistant", plan.position - 1, text)
    if skill := next((step for step in recent if step.skill), None):
        at, body, messages = skill.position, skill.output.text, transcript.messages
        # Some clients give the text in a message after the result.
        if at + 1 < len(messages) and kind_at(messages, at + 1) is Kind.INJECTED:
            at, body = max((at, body), (at + 1, messages[at + 1].text), key=lambda each: len(each[1]))
        text = f"--- the skill {skill.skill}, which you loaded in message {skill.position}\n{body}"
        yield ToolMaterial(skill.skill, "a skill", at, text)
