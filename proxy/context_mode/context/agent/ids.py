"""The ids and paths that later calls may need, each with what it is likely to be worth."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from context_mode.context.agent.steps import Step, read_call
from context_mode.context.speakers import Kind, kind_at
from context_mode.context.speakers.markup import request_text
from context_mode.context.speakers.output import MAX_FINDS, Find, finds_in, leaves, read_output, shape_of
from context_mode.formats.message import Call, Message
from context_mode.text.literals import identifiers, is_path
from context_mode.text.pauses import pausing

# What one mention is worth, by where it stands.
AS_ARGUMENT = 110
FROM_USER = 90
FROM_ASSISTANT = 55
IN_OUTPUT = 45
IN_WRITTEN_TEXT = 30
# An id among more than this many is worth less.
CROWD = 12
# So is one in a result, or a message, that is longer than this.
TERSE_LENGTH = 200
TYPED_LENGTH = 1000
LONGEST_ARGUMENT = 300
# Of older messages only terse results are read. Other ids would not win a place, and recall can find them.
RECENT_MESSAGES = 120

_NAME = re.compile(r"[a-z_0-9]{4,}")

Mention = tuple[Find, float]


@dataclass
class Known:
    """All the mentions of one id. The best one counts in full, and the others add a little."""

    find: Find
    best: float = 0
    total: float = 0
    worth: float = 0
    position: int = 0
    step: Step | None = None
    """The one that turned it up."""
    is_used: bool = False
    """It stood somewhere other than in output."""

    @property
    def lasts(self) -> bool:
        """It was an argument, a record's field, or the point of a message. Others matter only while they are recent."""
        if self.is_used:
            return self.best >= IN_OUTPUT
        return not is_path(self.find.text) and (self.best >= IN_OUTPUT or bool(self.find.label))


def known_ids(messages: Sequence[Message], steps: Sequence[Step]) -> dict[str, Known]:
    known: dict[str, Known] = {}
    for position, source, mentions in pausing(_mentions(messages, steps)):
        for find, worth in mentions:
            each = known.get(find.text) or known.setdefault(find.text, Known(find))
            if source and (each.step is None or (find.details and not each.find.details)):
                each.find = find
                each.step = source
            if worth >= each.best / 2:
                each.position = position
            each.is_used |= source is None
            each.best = max(each.best, worth)
            each.total += worth
    speech = (messages[at] for at in range(len(messages))[-RECENT_MESSAGES:] if kind_at(messages, at) is Kind.SPEECH)
    asked = frozenset[str]().union(*(message.derive(_names) for message in speech))
    alike = Counter(map(shape_of, pausing(known)))
    for text, each in pausing(known.items()):
        each.worth = (each.best + min(each.total - each.best, 2 * each.best) / 4) * _weight(
            each, asked, alike[shape_of(text)]
        )
    return known


def _weight(known: Known, asked: frozenset[str], alike: int) -> float:
    text = known.find.text
    if known.is_used:
        return 1
    if is_path(text):
        path = PurePosixPath(text)
        return (3 if path.stem.lower() in asked else 1) * (1 if path.suffix else 0.5)
    # The only voucher is more likely to be needed than one of ninety seats.
    return math.sqrt(min(1, CROWD / alike))


def _mentions(
    messages: Sequence[Message], steps: Sequence[Step]
) -> Iterator[tuple[int, Step | None, Sequence[Mention]]]:
    by_position = {step.position: step for step in steps}
    for at, message in enumerate(messages):
        if at < len(messages) - RECENT_MESSAGES and not (at in by_position and len(message.text) <= TERSE_LENGTH):
            continue
        if step := by_position.get(at):
            yield at, None, step.caller.derive(_in_arguments, step.sent)
            yield at, step, message.derive(_in_output)
        elif kind_at(messages, at) in {Kind.SPEECH, Kind.REPLY}:
            yield at, None, message.derive(_in_speech)


def _names(message: Message) -> frozenset[str]:
    return frozenset(_NAME.findall(message.text[:20_000].lower()))


def _in_output(result: Message) -> list[Mention]:
    """Records and listings are fetched for their ids. A long log's are incidental, and of code only paths count."""
    output = result.derive(read_output)
    if output.is_source:
        return _weighed([find for find in output.finds if is_path(find.text)], IN_WRITTEN_TEXT / 3)
    mentions = _weighed(output.finds, IN_OUTPUT)
    in_log = 1 if output.is_json else _brevity(output.text, TERSE_LENGTH)
    return [(find, worth if is_path(find.text) else worth * in_log) for find, worth in mentions]


def _in_speech(message: Message) -> list[Mention]:
    text = request_text(message) if message.role == "user" else message.text
    worth = FROM_USER if message.role == "user" else FROM_ASSISTANT
    return _in_text(text, worth * _brevity(text, TYPED_LENGTH))


def _in_arguments(caller: Message, call: Call) -> list[Mention]:
    mentions: list[Mention] = []
    _, arguments = caller.derive(read_call, call)
    for key, value, _ in leaves(arguments):
        if isinstance(value, str) and (len(value) > LONGEST_ARGUMENT or "\n" in value.strip()):
            mentions += [mention for mention in _in_text(value, IN_WRITTEN_TEXT) if is_path(mention[0].text)]
        else:
            mentions += [(find, AS_ARGUMENT) for find in finds_in({key: value})]
    return mentions


def _brevity(text: str, usual: int) -> float:
    return math.sqrt(usual / max(usual, len(text)))


def _in_text(text: str, worth: float) -> list[Mention]:
    return _weighed([Find(word) for word in identifiers(text)[:MAX_FINDS]], worth)


def _weighed(finds: Sequence[Find], worth: float) -> list[Mention]:
    share = worth * math.sqrt(CROWD / max(CROWD, len(finds)))
    return [(find, share) for find in finds]
