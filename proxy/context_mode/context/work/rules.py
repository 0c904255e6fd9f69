"""The project's rule files, and the rest of what a client says once, at the start, for the whole conversation."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from context_mode.context.speakers import Kind, kind_at
from context_mode.context.speakers.markup import Author, blocks_in
from context_mode.context.speakers.opening import examples_length, hands_over_files, is_bare_rule_file, opening_length
from context_mode.context.speakers.prose import is_client_summary
from context_mode.context.tail import Cut
from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message

HEADING = "The client sent this earlier in the conversation:"
SUMMARY = "the client's own summary"
CUT_SHORT = "[The rest of it, in message {}, is left out.]"
# A block that comes this often describes the moment, as a list of open tabs does.
PASSING = 3
# What names no rule file is kept only while the whole stays within this share of the budget, or twice
# that if nothing names one.
OTHERS_SHARE = 0.35
SMALLEST_PART = 60
TITLE_LENGTH = 60
NAMING_LENGTH = 600

_NAMES_RULES = re.compile(
    r"\w\.(?:mdc?|rst|txt)\b|\.\w+rules\b|\A<[\w-]*(?i:rules|instructions|guidelines|memory|md)\b"
)
_DESCRIBES_MOMENT = re.compile(r"ide[_-]|command-|local-command|turn_|task-|additional_|environment_details")


class _Piece(NamedTuple):
    position: int
    title: str
    """Two versions of one piece have the same."""
    text: str

    @property
    def names_rules(self) -> bool:
        return self.title != SUMMARY and bool(_NAMES_RULES.search(self.text, 0, NAMING_LENGTH))

    @property
    def is_needed(self) -> bool:
        """Even a part of it is worth keeping."""
        return self.title == SUMMARY or self.names_rules


def project_rules(transcript: Transcript, cut: Cut, budget: int) -> str:
    """Those that `cut` hides, word for word, in at most `budget` tokens. Rule files are served first."""
    count = transcript.tokenizer.count
    shortened = dict(cut.excerpts)
    pieces = _standing(transcript.messages, max([cut.at, *(at + 1 for at in shortened)]))
    hidden = [piece for piece in pieces if piece.position in shortened or cut.task != piece.position < cut.at]
    kept: dict[_Piece, str] = {}
    used = count(HEADING)
    for_others = int(budget * (OTHERS_SHARE if any(piece.names_rules for piece in pieces) else 2 * OTHERS_SHARE))
    for piece in sorted(hidden, key=lambda piece: (not piece.names_rules, len(piece.text))):
        room = (budget if piece.names_rules else for_others) - used - 2
        if count(piece.text) <= room:
            kept[piece] = piece.text
        elif piece.is_needed and room >= SMALLEST_PART:
            notice = CUT_SHORT.format(piece.position + 1)
            start = transcript.tokenizer.clip(piece.text, room - count(notice) - 2)
            # Half a rule could say the opposite of the whole.
            kept[piece] = start[: start.rfind("\n") + 1] + notice
        used += count(kept[piece]) + 2 if piece in kept else 0
    return "\n\n".join([HEADING, *(kept[piece] for piece in hidden if piece in kept)]) if kept else ""


def _standing(messages: Sequence[Message], stop: int) -> list[_Piece]:
    """The newest version of each piece that came before the first reply, or that is needed."""
    made_up = opening_length(messages)
    first_reply = next((at for at in range(made_up, stop) if messages[at].role == "assistant"), stop)
    pieces = [*_reference_files(messages, min(made_up, stop)), *_client_blocks(messages, stop)]
    times = Counter(piece.title for piece in pieces)
    early = {piece.title for piece in pieces if piece.position < first_reply and times[piece.title] < PASSING}
    return list({piece.title: piece for piece in pieces if piece.title in early or piece.is_needed}.values())


def _reference_files(messages: Sequence[Message], stop: int) -> Iterator[_Piece]:
    """Each with the words that came before the files, which say what they are for."""
    for at in range(examples_length(messages), stop):
        text = messages[at].text
        if is_bare_rule_file(messages, at):
            yield _Piece(at, text[:TITLE_LENGTH], text)
        elif hands_over_files(messages, at):
            files = [block for block in blocks_in(messages[at]) if block.file]
            lead = text[: files[0].span.start]
            yield from (_Piece(at, block.file, lead + block.span.of(text)) for block in files)


def _client_blocks(messages: Sequence[Message], stop: int) -> Iterator[_Piece]:
    """None comes from a result, where a fetched page could have written it."""
    for at, message in enumerate(messages[:stop]):
        if message.role != "user" or kind_at(messages, at) is Kind.RESULT:
            continue
        if is_client_summary(message):
            yield _Piece(at, SUMMARY, message.text)
            continue
        for block in blocks_in(message):
            if block.author is Author.CLIENT and not _DESCRIBES_MOMENT.match(block.tag):
                label = message.text[block.span.start : block.body.start]
                first_words = "" if block.file else block.body.of(message.text).lstrip()[:TITLE_LENGTH]
                yield _Piece(at, label + first_words, block.span.of(message.text).strip())
