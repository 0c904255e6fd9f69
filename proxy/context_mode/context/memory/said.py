"""Which words of a request are remembered: what the person wrote, and what the model answered.

Tool rounds, reasoning, a client's own text and the proxy's own blocks are left out.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import dropwhile
from typing import NamedTuple

from context_mode.context.pins.company import spoken
from context_mode.context.speakers import Kind, kind_at, own_words
from context_mode.context.speakers.chores import orders_a_label
from context_mode.context.speakers.markup import Author, blocks_in
from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message, digest_of
from context_mode.text.pauses import pausing
from context_mode.text.sentences import sentences
from context_mode.text.words import width, words

GAP = " … "
# Of a longer message, the start and the end are remembered.
LONGEST_TEXT = 100_000
# A shorter sentence may be repeated by chance.
SHORTEST_ECHO = 16

_HOLDS_A_CHAT = re.compile(r"(?:chat|conversation|messages)(?:[_-]?(?:history|log))?", re.IGNORECASE)


class Said(NamedTuple):
    role: str
    text: str
    speaker: str
    digest: str
    """The same whatever a client does to its white space."""

    @classmethod
    def of(cls, role: str, text: str, speaker: str = "") -> "Said":
        text = text.strip()
        if len(text) > LONGEST_TEXT:
            text = text[: LONGEST_TEXT // 2] + GAP + text[-LONGEST_TEXT // 2 :]
        return cls(role, text, speaker, digest_of(role, *text.split())[:16])

    @classmethod
    def by(cls, message: Message) -> "Said":
        if message.role == "user":
            return cls.of("user", _written(message), message.name)
        return cls.of("assistant", "" if message.calls else spoken(message))


def said_in(transcript: Transcript) -> list[Said]:
    """From the person's first words on. A prefill is no reply."""
    messages = transcript.messages
    kept = (at for at in pausing(range(transcript.said)) if kind_at(messages, at) in (Kind.SPEECH, Kind.REPLY))
    said = (messages[at].derive(Said.by) for at in kept)
    return list(dropwhile(lambda each: each.role != "user", (each for each in said if each.text)))


def is_chore(transcript: Transcript) -> bool:
    """A client has the model work on a conversation: give it a title, or tags, or suggest what to ask next."""
    if transcript.question is None:
        return False
    question = transcript.messages[transcript.question]
    is_alone = not transcript.answered
    if is_alone and any(_HOLDS_A_CHAT.fullmatch(block.tag) for block in blocks_in(question)):
        return True
    return any(orders_a_label(message.text) for message in (question, *(transcript.system if is_alone else ())))


def without_echo(reply: str, recalled: Iterable[str]) -> str:
    """Without the sentences that it repeats from recalled passages, which would then outlive their deletion."""
    for passage in recalled:
        for span in sentences(passage):
            if width(sentence := span.of(passage).rstrip(".!。！")) >= SHORTEST_ECHO:
                reply = reply.replace(sentence, GAP.strip())
    return reply if words(reply) else ""


def newest_exchange(said: Sequence[Said]) -> Sequence[Said]:
    """The last reply and the message before it; empty if there is no reply."""
    last = next((at for at in reversed(range(len(said))) if said[at].role == "assistant"), 0)
    return said[last - 1 : last + 1] if last else ()


def _written(message: Message) -> str:
    """Where tags show that a client wrapped or added to it, only the person's sentences and their code."""
    blocks = blocks_in(message)
    if all(not block.tag or block.author is Author.LAYOUT for block in blocks):
        return message.text
    text = message.text
    parts: list[str] = []
    done = 0
    for start, stop in sorted([*own_words(message), *(block.span for block in blocks if not block.tag)]):
        between = text[done:start]
        parts += [GAP if between.strip() else between] if parts else []
        parts.append(text[start:stop])
        done = stop
    return "".join(parts)
