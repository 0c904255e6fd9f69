"""Tells a tool's output from speech, and finds the call or command that it answers."""

import re
from collections.abc import Sequence

from context_mode.context.message import RESULT_ROLES, Call, Message
from context_mode.context.pins.pasted import is_machine_line
from context_mode.context.pins.prose import is_command_output
from context_mode.context.shrink.output import json_in, reports_error
from context_mode.context.transcript import Transcript

CLOSING_LENGTH = 8000
SAMPLE_LINES = 40

_COMMAND = re.compile(
    r"```\w*\n(.+?)(?:```|\Z)|<(?:execute\w*|function\b[^>]{0,80})>(.+)|^Action ?\d*:(.+)", re.S | re.M
)
_ENDS_IN_COMMAND = re.compile(r"(?:```|</\w+>|^Action[ \w]{0,8}:.*)\Z", re.MULTILINE)
_PROMPT = re.compile(r"\S{1,80}[$#]")
_SPOKEN = re.compile(r"\b(?:I|[Mm]y|[Ww]e|[Pp]lease)\b|[我请]|[?？]$")


def is_output(message: Message) -> bool:
    """A tool's result, or a user message that is plainly a program's output."""
    return message.role in RESULT_ROLES or is_command_output(message)


def is_output_at(messages: Sequence[Message], position: int) -> bool:
    """Some agents put no label on output. It is then known by the command before it, and by having no speaker."""
    message = messages[position]
    if message.role != "user" or is_output(message):
        return is_output(message)
    return position > 0 and messages[position - 1].derive(_ends_in_command) and message.derive(_is_mechanical)


def call_of(transcript: Transcript, position: int) -> Call | None:
    """The call that the result at `position` answers: by its id within the round, else by its place."""
    caller = position
    while caller > 0 and transcript.messages[caller].role in RESULT_ROLES:
        caller -= 1
    calls, place = transcript.messages[caller].calls, position - caller - 1
    ids = [call.get("id") for call in transcript.raw[caller].get("tool_calls") or ()]
    if ids.count(wanted := transcript.raw[position].get("tool_call_id")) == 1:
        place = ids.index(wanted)
    return calls[place] if 0 <= place < len(calls) else None


def command_in(message: Message) -> str:
    """What an agent without tool calls asked to have run: its last fenced block or action, else its last line."""
    closing = message.text[-CLOSING_LENGTH:]
    found = ["".join(groups) for groups in _COMMAND.findall(closing)]
    return re.sub(r"</?[\w=]+>", " ", found[-1]).strip() if found else closing.rstrip().rpartition("\n")[2]


def _ends_in_command(message: Message) -> bool:
    return message.role == "assistant" and bool(_ENDS_IN_COMMAND.search(message.text[-CLOSING_LENGTH:].rstrip()))


def _is_mechanical(message: Message) -> bool:
    lines = [line[:400] for line in message.text.splitlines() if line.strip()]
    if not lines:
        return False
    if _PROMPT.fullmatch(lines[-1].strip()) or (lines[0][0] in "{[" and json_in(message.text) is not None):
        return True
    if any(_SPOKEN.search(line) and not is_machine_line(line) for line in (lines[0], lines[-1])):
        return False
    sample = lines[:SAMPLE_LINES]
    machine_made = sum(is_machine_line(line) or reports_error(line) or _is_one_path(line) for line in sample)
    return 2 * machine_made > len(sample)


def _is_one_path(line: str) -> bool:
    return "/" in line and " " not in line.strip()
