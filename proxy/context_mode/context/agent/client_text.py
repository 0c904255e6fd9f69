"""What a client said in the folded messages and means to last: rule files, skills, its state, its own summary.

Blocks are quoted in order, so a later one overrides an earlier one as it did before the cut. A block is dropped only
if a later one plainly replaces it, or, oldest first, for want of room.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from context_mode.context.prompt.tail import Cut
from context_mode.context.speakers import Kind, kind_at
from context_mode.context.speakers.markup import Author, blocks_in
from context_mode.context.speakers.opening import examples_length, hands_over_files, is_bare_rule_file, opening_length
from context_mode.context.speakers.prose import is_client_summary
from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message
from context_mode.text.tokens import Tokenizer

HEADING = "The client sent this earlier in the conversation, oldest first. Later blocks override earlier ones."
LATER_HEADING = "The client sent this after the message above, oldest first."
CUT_SHORT = "[The rest of it, in message {}, is left out.]"
# The share of the budget, and the most tokens, for blocks that only describe the client's state.
STATE_SHARE = 0.35
MOST_STATE_TOKENS = 3000
SMALLEST_PART = 60
NAMING_LENGTH = 600

_NAMES_RULES = re.compile(
    r"(?:\b[A-Z]{4,}(?:\.local)?|rules/[\w/-]+)\.mdc?\b|\.\w+rules\b"
    r"|\A<[\w-]*(?i:rules|instructions|guidelines|memory|md)\b"
)
_DESCRIBES_MOMENT = re.compile(r"ide[_-]|command-|local-command|turn_|task-|additional_|environment_details")
# Clients say this in English whatever the user speaks.
_RELAYS_USER = re.compile(r"\buser (?:has )?(?:sent|typed|wrote)\b", re.IGNORECASE)
_ITEM_NAME = re.compile(r"^[-*] ([^:\n]{1,80}):", re.MULTILINE)


class _Block(NamedTuple):
    position: int
    text: str
    subject: str = ""
    """A later block with the same subject replaces it. A reminder has none, since it may be about anything."""
    is_needed: bool = False
    """Even a part of it is worth keeping."""


def names_rules(text: str) -> bool:
    return bool(_NAMES_RULES.search(text, 0, NAMING_LENGTH))


def relays_user(text: str) -> bool:
    """Says whether a client's block passes on what the person typed while the agent was at work."""
    return bool(_RELAYS_USER.search(text, 0, NAMING_LENGTH // 4))


def client_text(transcript: Transcript, cut: Cut, budget: int) -> tuple[str, str]:
    """Returns the blocks that the cut hides, in at most `budget` tokens: those before the task, and those after it."""
    hidden = [block for block in _standing(transcript.messages, cut.horizon) if not cut.shows(block.position)]
    kept = _fitted(hidden, budget - transcript.tokenizer.count(HEADING + LATER_HEADING), transcript.tokenizer)
    is_later = {block: cut.task is not None and block.position > cut.task for block in kept}
    earlier, later = ([kept[block] for block in hidden if is_later.get(block) is side] for side in (False, True))
    return "\n\n".join(earlier and [HEADING, *earlier]), "\n\n".join(later and [LATER_HEADING, *later])


def _fitted(blocks: Sequence[_Block], room: int, tokenizer: Tokenizer) -> dict[_Block, str]:
    kept: dict[_Block, str] = {}
    for_state = min(int(STATE_SHARE * room), MOST_STATE_TOKENS)
    for block in sorted((block for block in blocks if block.is_needed), key=lambda block: len(block.text)):
        if tokenizer.count(block.text) + 2 <= room:
            kept[block] = block.text
        elif room >= SMALLEST_PART:
            notice = CUT_SHORT.format(block.position + 1)
            start = tokenizer.clip(block.text, room - tokenizer.count(notice) - 4)
            # Half a rule could say the opposite of the whole.
            kept[block] = start[: start.rfind("\n") + 1] + notice
        room -= tokenizer.count(kept[block]) + 2 if block in kept else 0
    room, has_gap = min(room, for_state), False
    for block in (block for block in reversed(blocks) if not block.is_needed):
        size = tokenizer.count(block.text) + 2
        # A reminder that is left out may have lifted an earlier one.
        if size <= room and (block.subject or not has_gap):
            kept[block] = block.text
            room -= size
        elif not block.subject:
            has_gap = True
    return kept


def _standing(messages: Sequence[Message], stop: int) -> list[_Block]:
    """Returns the blocks that no later one repeats or replaces, in order."""
    blocks = [*_reference_files(messages, min(opening_length(messages), stop)), *_client_blocks(messages, stop)]
    standing: dict[str, _Block] = {}
    for block in sorted(blocks, key=lambda block: block.position, reverse=True):
        standing.setdefault(block.subject or block.text, block)
    return sorted(standing.values(), key=lambda block: block.position)


def _reference_files(messages: Sequence[Message], stop: int) -> Iterator[_Block]:
    """Yields each file of the opening, with the words before the files, which say what they are for."""
    for at in range(examples_length(messages), stop):
        text = messages[at].text
        if is_bare_rule_file(messages, at):
            yield _Block(at, text, is_needed=True)
        elif hands_over_files(messages, at):
            files = [block for block in blocks_in(messages[at]) if block.file]
            for block in files:
                is_prose = block.file.endswith((".md", ".mdc", ".rst", ".txt", "rules"))
                yield _Block(at, text[: files[0].span.start] + block.span.of(text), block.file, is_prose)


def _client_blocks(messages: Sequence[Message], stop: int) -> Iterator[_Block]:
    """Yields the client's blocks. None comes from a result, where a fetched page could have written it."""
    for at, message in enumerate(messages[:stop]):
        if message.role != "user" or kind_at(messages, at) is Kind.RESULT:
            continue
        if is_client_summary(message):
            yield _Block(at, message.text, "summary", is_needed=True)
            continue
        for block in blocks_in(message):
            if block.author is Author.CLIENT and not _DESCRIBES_MOMENT.match(block.tag):
                text = block.span.of(message.text).strip()
                # A list of skills or tools is replaced only by a list of the same names.
                names = ",".join(_ITEM_NAME.findall(text))
                subject = block.file or (names if "reminder" in block.tag else f"{block.tag} {names}")
                is_needed = bool(block.file or names) or names_rules(text) or relays_user(text)
                yield _Block(at, text, subject, is_needed)
