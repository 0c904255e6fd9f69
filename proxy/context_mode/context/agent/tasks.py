"""The requests that an agent was given: which one is in hand, and how each earlier one ended.

A nudge and a new task can look alike. So a guess decides only which message stays whole, and the other is quoted.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from context_mode.context.agent.steps import Step, all_steps, is_among, step_at
from context_mode.context.policy import AgentSettings
from context_mode.context.speakers import Kind, kind_at, own_words, spoken
from context_mode.context.speakers.commands import written_call
from context_mode.context.speakers.kinds import is_typed
from context_mode.context.speakers.markup import Author, blocks_in, request_text
from context_mode.context.speakers.opening import hands_over_files
from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message
from context_mode.text.languages import Cue, is_question, opens_with, topic_words
from context_mode.text.lines import one_line
from context_mode.text.pauses import pausing
from context_mode.text.sentences import sentences

LONGEST_NUDGE = 400
OUTCOME_LENGTH = 200
# How many messages back a nudge's twin is looked for, and a step that shows an agent to be at work.
TWIN_REACH = 200
STEP_REACH = 12

_CLAUSE_END = re.compile(r"[.,;:!\n。，；：！、]")
_TYPED = re.compile(r".{0,400}?<(feedback|user_message|answer)>(.+)</\1>", re.DOTALL)
_REPORT_KEY = re.compile(r"result|response|message|summary")


@dataclass
class Request:
    """One thing that a person sent, and how the work on it ended."""

    position: int
    text: str
    tool: str = ""
    """The completion tool in whose result it came."""
    last_step: Step | None = None
    reply: int | None = None
    """The position of the last words that the assistant said before the next request."""

    def outcome(self, messages: Sequence[Message], settings: AgentSettings) -> str:
        """Returns, in a line, the reply that closed the work on it. It is empty if there was no work or no reply."""
        if self.last_step is None:
            return ""
        if self.reply and self.reply > self.last_step.position:
            return messages[self.reply].derive(_gist)
        is_report = is_among(self.last_step.tool, settings.completion_tools)
        return one_line(" ".join(self.last_step.values(_REPORT_KEY)), OUTCOME_LENGTH) if is_report else ""


def task_before(transcript: Transcript, place: int, settings: AgentSettings) -> int | None:
    """The message in the user's role that a cut at `place`, inside a tool loop, keeps whole."""
    messages, earliest = transcript.messages, None
    for at in reversed(range(place)):
        if messages[at].role != "user":
            continue
        if kind_at(messages, at) is Kind.SPEECH:
            if not _is_nudge(messages, at):
                return at
            earliest = at
        elif (step := step_at(transcript, at)) and not _only_urges(_next_request(step, settings)):
            return at
    return next((at for at in range(place) if messages[at].role == "user"), None) if earliest is None else earliest


def continues_task(messages: Sequence[Message], at: int) -> bool:
    """The speech at `at` only urges on an agent that is at work, so a cut before it would lose the task."""
    recent = range(max(0, at - STEP_REACH), at)
    return any(kind_at(messages, before) is Kind.RESULT for before in recent) and _is_nudge(messages, at)


def files_in_use(messages: Sequence[Message]) -> int | None:
    """The message in which an editor handed over files, if every reply since has been an edit."""
    for at in reversed(range(max(0, len(messages) - STEP_REACH), len(messages))):
        if messages[at].role == "assistant" and not blocks_in(messages[at]):
            return at - 1 if at and hands_over_files(messages, at - 1) else None
    return None


def requests_before(transcript: Transcript, stop: int, settings: AgentSettings) -> list[Request]:
    messages = transcript.messages
    requests = [Request(-1, "")]
    steps = {step.position: step for step in all_steps(transcript)}
    for at, message in enumerate(pausing(messages[:stop])):
        if step := steps.get(at):
            requests[-1].last_step = step
            requests += [Request(at, text, step.tool)] if (text := _next_request(step, settings)) else []
        elif is_typed(messages, at):
            requests.append(Request(at, message.derive(request_text)))
        elif message.text and kind_at(messages, at) is Kind.REPLY and (message.calls or at + 1 not in steps):
            requests[-1].reply = at
    return requests[1:]


def _is_nudge(messages: Sequence[Message], at: int) -> bool:
    """It is short, and it says "go on", has been sent before, or brings a picture that a step asked for."""
    message = messages[at]
    text = message.derive(request_text)
    if not at or len(text) > LONGEST_NUDGE:
        return False
    before = messages[at - 1]
    if message.attachments and (before.role != "assistant" or written_call(before)):
        return kind_at(messages, at - 1) in {Kind.RESULT, Kind.REPLY}
    earlier = messages[max(0, at - TWIN_REACH) : at]
    return message.derive(_urges) or any(each.role == "user" and each.text == message.text for each in earlier)


def _urges(message: Message) -> bool:
    is_all_pasted = not own_words(message) and any(block.author is Author.PASTED for block in blocks_in(message))
    return not is_all_pasted and _only_urges(" ".join(span.of(message.text) for span in own_words(message)))


def _only_urges(text: str) -> bool:
    if len(text) > LONGEST_NUDGE:
        return False
    return all(map(str.isdigit, topic_words(text))) or any(
        opens_with(clause, Cue.CARRY_ON) for clause in _CLAUSE_END.split(text)
    )


def _next_request(step: Step, settings: AgentSettings) -> str:
    if not is_among(step.tool, settings.completion_tools) or step.output.failure:
        return ""
    typed = _TYPED.match(step.output.text)
    return typed[2].strip() if typed else "" if step.refusal else step.output.text


def _gist(reply: Message) -> str:
    """Its opening, and the question that it ends in."""
    text = spoken(reply)
    opening = one_line(text, OUTCOME_LENGTH)
    ending = text[-OUTCOME_LENGTH:]
    question = "".join(span.of(ending) for span in [*sentences(ending)][1:][-1:] if is_question(span.of(ending)))
    return opening if question in opening else f"{opening} {question}"
