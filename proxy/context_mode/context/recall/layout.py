"""Writes the recall block: who said what, in the order they said it. Quoted text cannot pass for a label."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from context_mode.context.blocks import block
from context_mode.context.pins.pin import message_label, unlabelled
from context_mode.context.recall.index import Passage, RecallIndex
from context_mode.context.speakers import Kind, kind_at
from context_mode.context.transcript import Transcript

LEAD_IN = "Excerpts found by a search of left-out messages, by number. They may be out of date or beside the point."
WIDE_LEAD_IN = (
    "As many of the left-out messages as fit, by number. Those that are not here or quoted above are missing."
)
OPERATOR_PREVAILS = "The operator's pins prevail over them."
GAP = " … "
LABEL_TOKENS = 4
LONGEST_NAME = 64

_ROLES = {Kind.SPEECH: "user", Kind.REPLY: "assistant", Kind.RESULT: "tool", Kind.INJECTED: "client"}
_NOT_IN_A_NAME = re.compile(r"[\s():\[\]]+")


class Hit(NamedTuple):
    position: int
    start: int
    stop: int
    score: float


def merged(hits: Sequence[Hit], transcript: Transcript) -> list[Hit]:
    """In order, and as one where only space parts them."""
    joined: list[Hit] = []
    for hit in sorted(hits):
        last = joined[-1] if joined and joined[-1].position == hit.position else None
        if last and not Passage(hit.position, last.stop, hit.start).of(transcript).strip():
            joined[-1] = last._replace(stop=max(last.stop, hit.stop), score=max(last.score, hit.score))
        else:
            joined.append(hit)
    return joined


def written(
    hits: Sequence[Hit], lead_in: str, index: RecallIndex, transcript: Transcript, versions: Mapping[int, str]
) -> str:
    """Returns the block. `versions` has a label for each message that holds a version of some material."""
    return block("recalled_messages", "\n".join([lead_in, *_lines(hits, index, transcript, versions)]))


def _lines(
    hits: Sequence[Hit], index: RecallIndex, transcript: Transcript, versions: Mapping[int, str]
) -> Iterator[str]:
    dated = 0
    for position, group in groupby(hits, lambda hit: hit.position):
        passages = [Passage(position, hit.start, hit.stop) for hit in group]
        text = GAP.join(passage.of(transcript) for passage in passages)
        stamps = bisect_right(index.dates, position, key=lambda date: date[0])
        if stamps > dated and (stamp := index.dates[stamps - 1][1]) not in text:
            yield f"Last date given: {stamp}"
        dated = stamps
        message = transcript.messages[position]
        name = _NOT_IN_A_NAME.sub(" ", message.name[:LONGEST_NAME]).strip()
        label = message_label(
            position, _ROLES[kind_at(transcript.messages, position)], name, versions.get(position, "")
        )
        before = "… " if message.full_text[: passages[0].start].strip() else ""
        after = " …" if message.full_text[passages[-1].stop :].strip() else ""
        yield label + before + unlabelled(text) + after
