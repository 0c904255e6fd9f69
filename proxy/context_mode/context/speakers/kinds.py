"""Says what a message is, whatever its role. A message in doubt is speech, since speech loses least.

The *opening* is the turns that a client makes up before a person speaks: examples, reference files and a project's map.
"""

import re
from collections.abc import Sequence
from enum import StrEnum, auto

from context_mode.context.speakers.markup import RULE_FILE_TITLE, Author, blocks_in, parts_of, request_text
from context_mode.context.speakers.output import is_labelled_result, written_call
from context_mode.context.speakers.prose import is_command_output, is_machine_made
from context_mode.formats.message import RESULT_ROLES, Message
from context_mode.text.languages import Cue, has_cue

LONGEST_OPENING = 16
# The client writes the replies in its opening too, and they say no more than that the text has arrived.
RECEIPT_LENGTH, BARE_RECEIPT_LENGTH = 80, 12
LEAD_LENGTH = 400

_EDIT = re.compile(r"^(?:<{5,9} ?\w+|@@ .*@@|\*\*\* \w+ File: .+)\r?$", re.MULTILINE)


class Kind(StrEnum):
    SPEECH = auto()
    """A person wrote it, or some of it."""
    REPLY = auto()
    RESULT = auto()
    INJECTED = auto()
    """All of it is the client's own text: system text, project rules, a reminder, an example."""


def kind_at(messages: Sequence[Message], position: int) -> Kind:
    """Returns a message's kind. It depends on earlier messages alone, except in the opening."""
    message = messages[position]
    if message.role in RESULT_ROLES:
        return Kind.RESULT
    if position < LONGEST_OPENING and position < opening_length(messages):
        return Kind.INJECTED
    if message.role != "user":
        return Kind.REPLY if message.role == "assistant" else Kind.INJECTED
    if (kind := message.derive(_evident_kind)) or not position:
        return kind or Kind.SPEECH
    if messages[position - 1].role in RESULT_ROLES:
        return Kind.INJECTED if _goes_with_result(messages, position) else Kind.SPEECH
    call = written_call(messages[position - 1])
    return Kind.RESULT if call and message.derive(_answers, call.name) else Kind.SPEECH


def is_typed(messages: Sequence[Message], position: int) -> bool:
    """Says whether a person sent the message: their own words, or output that they pasted with no call before it."""
    kind = kind_at(messages, position) if messages[position].role == "user" else None
    if kind is not Kind.RESULT:
        return kind is Kind.SPEECH
    return not is_labelled_result(messages[position]) and not (position and written_call(messages[position - 1]))


def caller_of(messages: Sequence[Message], position: int) -> int:
    """Returns the position of the last message before this one that is not a tool's result."""
    return next((at for at in reversed(range(position)) if messages[at].role not in RESULT_ROLES), 0)


def opening_length(messages: Sequence[Message]) -> int:
    at = examples_length(messages)
    while at < LONGEST_OPENING and _has_receipt(messages, at) and messages[at].derive(_shows_project):
        at += 2
    while at < LONGEST_OPENING and is_bare_rule_file(messages, at):
        at += 1
    return at


def examples_length(messages: Sequence[Message]) -> int:
    """Counts the examples. They are named so, or edit files that nobody has sent until a turn sets them aside."""
    at = 0
    while at < min(len(messages), LONGEST_OPENING) and messages[at].name.startswith("example_"):
        at += 1
    if at:
        return at
    while at < LONGEST_OPENING and _is_pair(messages, at) and not blocks_in(messages[at]):
        if not messages[at + 1].derive(_edits_files):
            return at + 2 if at and _has_receipt(messages, at, BARE_RECEIPT_LENGTH) else 0
        at += 2
    return 0


def is_bare_rule_file(messages: Sequence[Message], at: int) -> bool:
    """Says whether a message is a rule file under its name and no tag, and a request follows with no reply."""
    is_unanswered = [message.role for message in messages[at : at + 2]] == ["user", "user"]
    is_titled = is_unanswered and RULE_FILE_TITLE.match(messages[at].text)
    return bool(is_titled) and all(block.author is not Author.CLIENT for block in blocks_in(messages[at]))


def hands_over_files(messages: Sequence[Message], at: int) -> bool:
    """Says whether a message is a few words and then whole files, and asks for nothing: another follows its receipt."""
    return _has_receipt(messages, at) and messages[at].derive(_lists_files)


def _evident_kind(message: Message) -> Kind | None:
    if is_command_output(message):
        return Kind.RESULT
    blocks = blocks_in(message)
    if {block.author for block in blocks} & {Author.CLIENT, Author.TYPED} != {Author.CLIENT}:
        return None
    is_notice = blocks[-1].tag.startswith("environment") and re.match(r"\s*\[[A-Z][A-Z _]{3,30}\]", message.text)
    return Kind.INJECTED if is_notice or not (message.attachments or request_text(message)) else None


def _goes_with_result(messages: Sequence[Message], position: int) -> bool:
    """Says whether a message is a tool's picture or a skill's text, which follow the result in the user's role."""
    message, caller = messages[position], messages[caller_of(messages, position)]
    if message.attachments:
        return message.text.rstrip()[-1:] in {"", ":", "："}
    return any(call.name.lower() == "skill" for call in caller.calls) and "\n" in message.text.strip()


def _answers(message: Message, tool: str) -> bool:
    """Says whether a message's label names the tool that the reply called, or no person seems to speak in it."""
    label = parts_of(message)[0].of(message.text)[:200].strip().partition("\n")[0]
    names_tool = tool in label and label.endswith((":", "]", ">")) and ("_" in tool or label.startswith(("[", "<")))
    return names_tool or is_machine_made(message.text)


def _is_pair(messages: Sequence[Message], at: int) -> bool:
    return at + 2 < len(messages) and (messages[at].role, messages[at + 1].role) == ("user", "assistant")


def _has_receipt(messages: Sequence[Message], at: int, length: int = RECEIPT_LENGTH) -> bool:
    reply = messages[at + 1] if _is_pair(messages, at) else None
    return bool(reply and len(reply.text) <= length and not (reply.calls or blocks_in(reply) or "?" in reply.text))


def _edits_files(reply: Message) -> bool:
    return not reply.calls and bool(_EDIT.search(reply.text) or any(block.file for block in blocks_in(reply)))


def _lists_files(message: Message) -> bool:
    files = [block.span for block in blocks_in(message) if block.file]
    has_short_lead = files and files[0].start <= LEAD_LENGTH and not re.search("[?？]", message.text[: files[0].start])
    return bool(has_short_lead) and not message.text[files[-1].stop :].strip()


def _shows_project(message: Message) -> bool:
    """Says whether a message lists files or draws a tree. A person may set a rule beside one, and elides no code."""
    marks = re.findall(r"(?m)^ *([│├└⋮])", message.text)
    is_map = len(marks) >= 3 and ("⋮" in marks or not has_cue(message.text[:LEAD_LENGTH], Cue.STANDING))
    return is_map or _lists_files(message)
