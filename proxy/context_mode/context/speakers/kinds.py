"""What a message is, whatever its role. A message in doubt is speech, since speech loses least."""

import re
from collections.abc import Sequence
from enum import StrEnum, auto

from context_mode.context.speakers.commands import is_labelled_result, written_call
from context_mode.context.speakers.markup import Author, blocks_in, parts_of, request_text
from context_mode.context.speakers.opening import LONGEST_OPENING, opening_length
from context_mode.context.speakers.prose import is_command_output, is_machine_made
from context_mode.formats.message import RESULT_ROLES, Message

LABEL_LENGTH = 200

_NOTICE = re.compile(r"\s*\[[A-Z][A-Z _]{3,30}\]")


class Kind(StrEnum):
    SPEECH = auto()
    """A person wrote it, or some of it."""
    REPLY = auto()
    RESULT = auto()
    INJECTED = auto()
    """All of it is the client's own text: system text, project rules, a reminder, an example."""


def kind_at(messages: Sequence[Message], position: int) -> Kind:
    """It depends on earlier messages alone, except in the turns that a client makes up at the start."""
    message = messages[position]
    if message.role in RESULT_ROLES:
        return Kind.RESULT
    if position < LONGEST_OPENING and position < opening_length(messages):
        return Kind.INJECTED
    if message.role != "user":
        return Kind.REPLY if message.role == "assistant" else Kind.INJECTED
    if (kind := message.derive(_evident_kind)) or not position:
        return kind or Kind.SPEECH
    before = messages[position - 1]
    if before.role in RESULT_ROLES:
        return Kind.INJECTED if _goes_with_result(messages, position) else Kind.SPEECH
    call = written_call(before)
    return Kind.RESULT if call and message.derive(_answers, call.name) else Kind.SPEECH


def is_typed(messages: Sequence[Message], position: int) -> bool:
    """Says whether a person sent the message: their own words, or output that they pasted with no call before it."""
    if messages[position].role != "user":
        return False
    kind = kind_at(messages, position)
    if kind is not Kind.RESULT:
        return kind is Kind.SPEECH
    return not is_labelled_result(messages[position]) and not (position and written_call(messages[position - 1]))


def _evident_kind(message: Message) -> Kind | None:
    if is_command_output(message):
        return Kind.RESULT
    blocks = blocks_in(message)
    authors = {block.author for block in blocks}
    if Author.CLIENT not in authors or Author.TYPED in authors:
        return None
    is_all_client = not message.attachments and not request_text(message)
    is_notice = blocks[-1].tag.startswith("environment") and _NOTICE.match(message.text)
    return Kind.INJECTED if is_all_client or is_notice else None


def _goes_with_result(messages: Sequence[Message], position: int) -> bool:
    """A tool's picture and a skill's text follow the result, in the user's role."""
    message = messages[position]
    if message.attachments:
        return message.text.rstrip()[-1:] in {"", ":", "："}
    caller = next((messages[at] for at in reversed(range(position)) if messages[at].role not in RESULT_ROLES), message)
    return any(call.name.lower() == "skill" for call in caller.calls) and "\n" in message.text.strip()


def _answers(message: Message, tool: str) -> bool:
    """Its label names the tool that the reply called, or no person seems to speak in it."""
    label = parts_of(message)[0].of(message.text)[:LABEL_LENGTH].strip().partition("\n")[0]
    names_tool = tool in label and label.endswith((":", "]", ">")) and ("_" in tool or label.startswith(("[", "<")))
    return names_tool or is_machine_made(message.text)
