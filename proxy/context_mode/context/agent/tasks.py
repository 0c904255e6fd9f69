"""Follows the requests that an agent was given: which one is in hand, and how each earlier one ended.

A nudge and a new task can look alike. So a guess decides only which message stays whole, and the other is quoted.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from context_mode.context.agent.steps import Step, all_steps, is_among, step_at
from context_mode.context.policy import AgentSettings
from context_mode.context.speakers import Author, Kind, blocks_in, is_typed, kind_at, own_words, request_text, spoken
from context_mode.context.speakers.kinds import hands_over_files
from context_mode.context.speakers.output import written_call
from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message
from context_mode.text.languages import Cue, is_question, opens_with, topic_words
from context_mode.text.lines import one_line
from context_mode.text.pauses import pausing
from context_mode.text.sentences import sentences

LONGEST_NUDGE = 400
OUTCOME_LENGTH = 200
# How many messages back a nudge's twin is looked for, and a step that shows an agent to be at work.
TWIN_REACH, STEP_REACH = 200, 12

_TYPED = re.compile(r".{0,400}?<(feedback|user_message|answer)>(.+)</\1>", re.DOTALL)
_REPORT_KEY = re.compile(r"result|response|message|summary")


@dataclass
class Task:
    """Holds one thing that a person sent, and how the work on it ended."""

    position: int
    text: str
    tool: str = ""
    """The completion tool in whose result it came."""
    last_step: Step | None = None
    reply: int | None = None
    """The position of the last words that the assistant said before the next task."""
    outcome: str = ""
    """The words that closed the work on it, in a line. It is empty if there was no work, or nothing closed it."""


def task_before(transcript: Transcript, place: int, settings: AgentSettings) -> int | None:
    """Returns the message in the user's role that a cut at `place`, inside a tool loop, keeps whole."""
    users = [at for at in range(place) if transcript.messages[at].role == "user"]
    for at in reversed(users):
        if transcript.is_speech(at) and not _is_nudge(transcript.messages, at):
            return at
        if (step := step_at(transcript, at)) and not _only_urges(_next_task(step, settings)):
            return at
    return next(filter(transcript.is_speech, users), users[0] if users else None)


def opens_turn(messages: Sequence[Message], at: int) -> bool:
    """Says whether a person speaks at `at`, and not only to urge on an agent that is at work."""
    if messages[at].role != "user" or kind_at(messages, at) is not Kind.SPEECH:
        return False
    is_at_work = any(kind_at(messages, before) is Kind.RESULT for before in range(at)[-STEP_REACH:])
    return not (is_at_work and _is_nudge(messages, at))


def files_in_use(messages: Sequence[Message]) -> int | None:
    """Returns the message in which an editor handed over files, if every reply since has been an edit."""
    replies = (at for at in range(len(messages))[: -STEP_REACH - 1 : -1] if messages[at].role == "assistant")
    receipt = next((at for at in replies if not blocks_in(messages[at])), 0)
    return receipt - 1 if receipt and hands_over_files(messages, receipt - 1) else None


def tasks_before(transcript: Transcript, stop: int, settings: AgentSettings) -> list[Task]:
    messages, tasks = transcript.messages, [Task(-1, "")]
    steps = {step.position: step for step in all_steps(transcript)}
    for at, message in enumerate(pausing(messages[:stop])):
        if step := steps.get(at):
            tasks[-1].last_step = step
            tasks += [Task(at, text, step.tool)] if (text := _next_task(step, settings)) else []
        elif is_typed(messages, at):
            tasks.append(Task(at, message.derive(request_text)))
        elif message.text and kind_at(messages, at) is Kind.REPLY and (message.calls or at + 1 not in steps):
            tasks[-1].reply = at
    for task, step in ((task, task.last_step) for task in tasks if task.last_step):
        if task.reply and task.reply > step.position:
            task.outcome = messages[task.reply].derive(_gist)
        elif is_among(step.tool, settings.completion_tools):
            task.outcome = one_line(" ".join(step.values(_REPORT_KEY)), OUTCOME_LENGTH)
    return tasks[1:]


def _is_nudge(messages: Sequence[Message], at: int) -> bool:
    """Says whether a short message says "go on", has been sent before, or brings a picture that a step asked for."""
    message, before = messages[at], messages[at - 1]
    if not at or len(message.derive(request_text)) > LONGEST_NUDGE:
        return False
    if message.attachments and (before.role != "assistant" or written_call(before)):
        return kind_at(messages, at - 1) in {Kind.RESULT, Kind.REPLY}
    earlier = messages[max(0, at - TWIN_REACH) : at]
    return message.derive(_urges) or any(each.role == "user" and each.text == message.text for each in earlier)


def _urges(message: Message) -> bool:
    is_all_pasted = not own_words(message) and any(block.author is Author.PASTED for block in blocks_in(message))
    return not is_all_pasted and _only_urges(" ".join(span.of(message.text) for span in own_words(message)))


def _only_urges(text: str) -> bool:
    carries_on = (opens_with(clause, Cue.CARRY_ON) for clause in re.split(r"[.,;:!\n。，；：！、]", text))
    return len(text) <= LONGEST_NUDGE and (all(map(str.isdigit, topic_words(text))) or any(carries_on))


def _next_task(step: Step, settings: AgentSettings) -> str:
    if not is_among(step.tool, settings.completion_tools) or step.output.failure:
        return ""
    typed = _TYPED.match(step.output.text)
    return typed[2].strip() if typed else "" if step.refusal else step.output.text


def _gist(reply: Message) -> str:
    """Returns a reply's opening, and the question that it ends in."""
    opening, ending = one_line(spoken(reply), OUTCOME_LENGTH), spoken(reply)[-OUTCOME_LENGTH:]
    question = "".join(span.of(ending) for span in [*sentences(ending)][1:][-1:] if is_question(span.of(ending)))
    return opening if question in opening else f"{opening} {question}"
