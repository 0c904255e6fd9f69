"""Ranks the ids and paths that later calls may need, by where and how lately each was mentioned."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from context_mode.context.agent.steps import Step, read_call
from context_mode.context.speakers import Kind, kind_at, request_text
from context_mode.context.speakers.output import leaves, read_output
from context_mode.formats.message import Call, Message
from context_mode.text.lines import one_line
from context_mode.text.literals import identifiers, is_path
from context_mode.text.pauses import pausing

# What one mention is worth, by where it stands. An id that is worth less than the last is not listed.
AS_ARGUMENT, FROM_USER, FROM_ASSISTANT, IN_OUTPUT, IN_CODE, LEAST_WORTH = 110, 90, 55, 45, 20, 4
# An id among more than this many is worth less, and so is one in a longer log or message than these.
CROWD, TERSE_LENGTH, TYPED_LENGTH = 12, 200, 1000
# Of older messages only terse results are read. Other ids would not win a place, and recall can find them.
RECENT_MESSAGES = 120
MOST_IDS = 2000

_ID_KEY = re.compile(r"(?i:(?:^|[_-])(?:id|uuid|key|code|number|no|ref|sku|slug|sha|handle|username)s?)$|[a-z]I[Dd]s?$")


class Id(NamedTuple):
    """Holds an id or a path. In JSON, `label` is its key and `details` are the short values beside it."""

    text: str
    label: str = ""
    details: str = ""


def ranked_ids(messages: Sequence[Message], steps: Sequence[Step]) -> list[tuple[Id, Step | None]]:
    """Returns the ids, the likeliest to be needed first, each with the step that turned it up."""
    recent, worths = range(len(messages))[-RECENT_MESSAGES:], dict[str, float]()
    sources: dict[str, tuple[Id, Step | None]] = {}
    for position, step, mentions in pausing(_mentions(messages, steps)):
        freshness = RECENT_MESSAGES / (RECENT_MESSAGES + len(messages) - position)
        for found, worth in mentions.items():
            worths[found.text] = max(worths.get(found.text, 0), worth * freshness)
            known, source = sources.setdefault(found.text, (found, step))
            if step and (source is None or (found.details and not known.details)):
                sources[found.text] = found, step
    # Among the hundreds of paths in a listing, those that the person has named stand out.
    speech = (messages[at].text for at in recent if kind_at(messages, at) is Kind.SPEECH)
    asked = {word for text in speech for word in re.findall(r"\w{4,}", text[:20_000].lower())}
    worths |= {text: 3 * worth for text, worth in worths.items() if "/" in text and PurePosixPath(text).stem in asked}
    return [sources[text] for text, worth in Counter(worths).most_common(MOST_IDS) if worth >= LEAST_WORTH]


def ids_in(data: Any) -> Iterator[Id]:
    """Yields the ids in parsed JSON, which are known by their key or by their shape."""
    for key, value, holder in leaves(data):
        text, label = str(value), key if key.isidentifier() and len(key) < 30 else ""
        if _ID_KEY.search(key[-30:]) and not isinstance(value, bool | float) and re.fullmatch(r"\S{2,120}", text):
            yield Id(text, label, _details(holder))
        elif isinstance(value, str):
            yield from (Id(word, label) for word in identifiers(text, symbols=" " not in text and text.isupper()))


def _details(record: Any) -> str:
    # Lists hold other records, whose values would pass for this one's.
    fields = record.items() if isinstance(record, dict) and len(record) <= 30 else ()
    found = ((name, *leaf) for name, value in fields if not isinstance(value, list) for leaf in leaves({name: value}))
    beside = (
        f"{key} {value}" if key == name or not name.isidentifier() else f"{name}.{key} {value}"
        for name, key, value, _ in islice(found, 12)
        if len(str(value)) <= 24 and not _ID_KEY.search(key[-30:])
    )
    return one_line(", ".join(islice(beside, 6)), 140)


def _mentions(messages: Sequence[Message], steps: Sequence[Step]) -> Iterator[tuple[int, Step | None, dict[Id, float]]]:
    by_position = {step.position: step for step in steps}
    for at, message in enumerate(messages):
        is_recent = at >= len(messages) - RECENT_MESSAGES
        if (step := by_position.get(at)) and (is_recent or len(message.text) <= TERSE_LENGTH):
            yield at, None, step.caller.derive(_in_arguments, step.sent)
            yield at, step, message.derive(_in_output)
        elif is_recent and kind_at(messages, at) in {Kind.SPEECH, Kind.REPLY}:
            yield at, None, message.derive(_in_speech)


def _in_output(result: Message) -> dict[Id, float]:
    """Weighs a result's ids. Records and listings are fetched for theirs, while a long log's are incidental."""
    output = result.derive(read_output)
    if output.data is None:
        return _in_text(output.text, *((IN_CODE, 0) if output.is_source else (IN_OUTPUT, TERSE_LENGTH)))
    # The keys of nested records are often ids themselves.
    keys = (Id(word) for key in re.findall(r'"([^"\s]{4,120})": ?[{\[]', output.text) for word in identifiers(key))
    return _weighed(list(dict.fromkeys([*islice(ids_in(output.data), MOST_IDS), *keys])), IN_OUTPUT)


def _in_speech(message: Message) -> dict[Id, float]:
    text, worth = (request_text(message), FROM_USER) if message.role == "user" else (message.text, FROM_ASSISTANT)
    return _in_text(text, worth, TYPED_LENGTH)


def _in_arguments(caller: Message, call: Call) -> dict[Id, float]:
    mentions: dict[Id, float] = {}
    for key, value, _ in leaves(caller.derive(read_call, call)[1]):
        is_code = isinstance(value, str) and (len(value) > TERSE_LENGTH or "\n" in value.strip())
        mentions |= _in_text(value, IN_CODE, 0) if is_code else dict.fromkeys(ids_in({key: value}), AS_ARGUMENT)
    return mentions


def _in_text(text: str, worth: float, usual_length: int) -> dict[Id, float]:
    """Weighs a text's ids. All but paths count for less where it is longer than usual, and for nothing in code."""
    brevity = math.sqrt(min(1, usual_length / max(1, len(text))))
    mentions = _weighed([Id(word) for word in identifiers(text)[:MOST_IDS]], worth)
    return {found: share if is_path(found.text) else share * brevity for found, share in mentions.items()}


def _weighed(ids: Sequence[Id], worth: float) -> dict[Id, float]:
    return dict.fromkeys(ids, worth * math.sqrt(CROWD / max(CROWD, len(ids))))
