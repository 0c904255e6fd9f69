"""Quotes what a client said in the folded messages and means to last: rule files, skills, its state, its summary.

Blocks are quoted in order, so a later one overrides an earlier one as it did before the cut. A block is dropped only
if a later one plainly replaces it, or, oldest first, for want of room.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from context_mode.context.blocks import joined
from context_mode.context.prompt.tail import Cut
from context_mode.context.speakers import Author, Kind, blocks_in, kind_at
from context_mode.context.speakers.kinds import examples_length, hands_over_files, is_bare_rule_file, opening_length
from context_mode.context.speakers.prose import CLIENT_SUMMARY
from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message
from context_mode.text.tokens import Tokenizer

HEADING = "The client sent this earlier in the conversation, oldest first. Later blocks override earlier ones."
LATER_HEADING = "The client sent this after the message above, oldest first."
# The share of the budget, and the most tokens, for blocks that only describe the client's state.
STATE_SHARE, MOST_STATE_TOKENS = 0.35, 3000
SMALLEST_PART = 60

_NAMES_RULES = re.compile(
    r"(?:\b[A-Z]{4,}(?:\.local)?|rules/[\w/-]+)\.mdc?\b|\.\w+rules\b"
    r"|\A<[\w-]*(?i:rules|instructions|guidelines|memory|md)\b"
)
_DESCRIBES_MOMENT = re.compile(r"ide[_-]|command-|local-command|turn_|task-|additional_|environment_details")


class _ClientBlock(NamedTuple):
    position: int
    text: str
    subject: str = ""
    """A later block with the same subject replaces it. A reminder has none, since it may be about anything."""
    is_needed: bool = False
    """Even a part of it is worth keeping."""


def names_rules(text: str) -> bool:
    return bool(_NAMES_RULES.search(text[:600]))


def relays_user(text: str) -> bool:
    """Says whether a block passes on what the person typed during a task. Clients say so in English, and early."""
    return bool(re.search(r"(?i)\buser (?:has )?(?:sent|typed|wrote)\b", text[:150]))


def client_text(transcript: Transcript, cut: Cut, budget: int) -> tuple[str, str]:
    """Returns the blocks that the cut hides, in at most `budget` tokens: those before the task, and those after it."""
    blocks = list(_blocks(transcript.messages, cut.verbatim_from))
    newest = {block.subject or block.text: block for block in blocks}
    hidden = [each for each in blocks if newest[each.subject or each.text] is each and not cut.shows(each.position)]
    kept = _fitted(hidden, budget - transcript.tokenizer.count(HEADING + LATER_HEADING), transcript.tokenizer)
    task = cut.verbatim_from if cut.task is None else cut.task
    earlier = joined(*(kept.get(block, "") for block in hidden if block.position <= task))
    later = joined(*(kept.get(block, "") for block in hidden if block.position > task))
    return earlier and joined(HEADING, earlier), later and joined(LATER_HEADING, later)


def _fitted(blocks: Sequence[_ClientBlock], room: int, tokenizer: Tokenizer) -> dict[_ClientBlock, str]:
    kept: dict[_ClientBlock, str] = {}
    for_state = min(int(STATE_SHARE * room), MOST_STATE_TOKENS)
    for block in sorted((block for block in blocks if block.is_needed), key=lambda block: len(block.text)):
        if tokenizer.count(block.text) + 2 <= room:
            kept[block] = block.text
        elif room >= SMALLEST_PART:
            notice = f"[The rest of it, in message {block.position + 1}, is left out.]"
            start = tokenizer.clip(block.text, room - tokenizer.count(notice) - 4)
            # Half a rule could say the opposite of the whole.
            kept[block] = start[: start.rfind("\n") + 1] + notice
        room -= tokenizer.count(kept[block]) + 2 if block in kept else 0
    room, has_gap = min(room, for_state), False
    for block in (block for block in reversed(blocks) if not block.is_needed):
        if (size := tokenizer.count(block.text) + 2) <= room and (block.subject or not has_gap):
            kept[block], room = block.text, room - size
        elif not block.subject:
            has_gap = True  # A reminder that is left out may have lifted an earlier one.
    return kept


def _blocks(messages: Sequence[Message], stop: int) -> Iterator[_ClientBlock]:
    """Yields the client's blocks. None comes from a result, where a fetched page could have written it."""
    opening = range(examples_length(messages), opening_length(messages))
    for at, message in enumerate(messages[:stop]):
        if message.role != "user" or kind_at(messages, at) is Kind.RESULT:
            continue
        if (is_summary := CLIENT_SUMMARY.match(message.text)) or (at in opening and is_bare_rule_file(messages, at)):
            yield _ClientBlock(at, message.text, "summary" if is_summary else "", is_needed=True)
            continue
        files = [each for each in blocks_in(message) if each.file and at in opening and hands_over_files(messages, at)]
        for block in blocks_in(message):
            if block in files:
                # The words before the files say what they are for.
                text = message.text[: files[0].span.start] + block.span.of(message.text)
                yield _ClientBlock(at, text, block.file, block.file.endswith((".md", ".mdc", ".rst", ".txt", "rules")))
            elif block.author is Author.CLIENT and not _DESCRIBES_MOMENT.match(block.tag):
                text = block.span.of(message.text).strip()
                # A list of skills or tools is replaced only by a list of the same names.
                names = ",".join(re.findall(r"(?m)^[-*] ([^:\n]{1,80}):", text))
                subject = block.file or (names if "reminder" in block.tag else f"{block.tag} {names}")
                is_needed = bool(block.file or names) or names_rules(text) or relays_user(text)
                yield _ClientBlock(at, text, subject, is_needed)
