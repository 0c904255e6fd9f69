"""The turns that a client makes up before a person speaks: examples, reference files and maps of the project."""

import re
from collections.abc import Sequence

from context_mode.context.speakers.markup import Author, blocks_in, opens_as_rule_file
from context_mode.formats.message import Message
from context_mode.text.languages import Cue, has_cue

LONGEST_OPENING = 16
# The client writes the replies in its opening too, and they say no more than that the text has arrived.
RECEIPT_LENGTH = 80
BARE_RECEIPT_LENGTH = 12
LEAD_LENGTH = 400
SMALLEST_MAP = 3

_EDIT = re.compile(r"^(?:<{5,9} ?\w+|@@ .*@@|\*\*\* \w+ File: .+)\r?$", re.MULTILINE)
_TREE_LINE = re.compile(r"^ *([│├└⋮])", re.MULTILINE)


def opening_length(messages: Sequence[Message]) -> int:
    """How many of the first messages the client made up."""
    at = examples_length(messages)
    while at < LONGEST_OPENING and (hands_over_files(messages, at) or _hands_over_map(messages, at)):
        at += 2
    while at < LONGEST_OPENING and is_bare_rule_file(messages, at):
        at += 1
    return at


def is_bare_rule_file(messages: Sequence[Message], at: int) -> bool:
    """It is a rule file under its name and no tag, and the request follows with no reply between."""
    if [message.role for message in messages[at : at + 2]] != ["user", "user"]:
        return False
    return opens_as_rule_file(messages[at].text) and all(
        each.author is not Author.CLIENT for each in blocks_in(messages[at])
    )


def examples_length(messages: Sequence[Message]) -> int:
    """Examples are named so, or they edit files that nobody has sent, until a turn that sets them aside."""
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


def hands_over_files(messages: Sequence[Message], at: int) -> bool:
    """The message is a few words and then whole files, and asks for nothing: another follows its receipt."""
    return _has_receipt(messages, at, RECEIPT_LENGTH) and messages[at].derive(_lists_files)


def _hands_over_map(messages: Sequence[Message], at: int) -> bool:
    return _has_receipt(messages, at, RECEIPT_LENGTH) and messages[at].derive(_draws_tree)


def _is_pair(messages: Sequence[Message], at: int) -> bool:
    return at + 2 < len(messages) and (messages[at].role, messages[at + 1].role) == ("user", "assistant")


def _has_receipt(messages: Sequence[Message], at: int, length: int) -> bool:
    if not _is_pair(messages, at):
        return False
    reply = messages[at + 1]
    return len(reply.text) <= length and not reply.calls and not blocks_in(reply) and "?" not in reply.text


def _edits_files(reply: Message) -> bool:
    return not reply.calls and bool(_EDIT.search(reply.text) or any(block.file for block in blocks_in(reply)))


def _lists_files(message: Message) -> bool:
    files = [block.span for block in blocks_in(message) if block.file]
    if not files or message.text[files[-1].stop :].strip():
        return False
    lead = message.text[: files[0].start]
    return len(lead) <= LEAD_LENGTH and not {"?", "？"} & set(lead)


def _draws_tree(message: Message) -> bool:
    """A person who pastes a tree may set a rule beside it. Only a program elides code with a vertical ellipsis."""
    marks = _TREE_LINE.findall(message.text)
    return len(marks) >= SMALLEST_MAP and ("⋮" in marks or not has_cue(message.text[:LEAD_LENGTH], Cue.STANDING))
