"""What the index needs to know of each chunk of a message. It stays in memory, so it is small."""

import re
from typing import NamedTuple

from context_mode.context.message import Message
from context_mode.context.recall.chunks import pieces_of
from context_mode.context.recall.entities import entities, key_of
from context_mode.context.recall.words import words
from context_mode.context.tokens import Tokenizer

_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y|[Ww]e|[Oo]ur)\b|我|咱")
_TIME = re.compile(
    r"\b(?:yesterday|today|tonight|tomorrow|ago|last|next|recently|just|weekend|weeks?|months?|years?)\b"
    r"|[昨今明前后去][天年晚]|[上下本][个]?[周月]|最近|刚",
    re.IGNORECASE,
)
# Group chats and imported logs name the speaker: `Ana: ...` or `[9:30] Ana: ...`.
_SPEAKER = re.compile(r"(?:\[[^\]\n]{1,40}\] ?)?([^\W\d_]{2,20})(?:: |：)")


class Profile(NamedTuple):
    """`words` and `entities` are joined by spaces."""

    words: str
    entities: str
    personal: bool
    """Its author speaks of their own affairs."""
    dated: bool


def profiles_of(message: Message, tokenizer: Tokenizer) -> tuple[Profile, ...]:
    text = message.full_text
    return tuple(_profile(text[start:stop]) for start, stop, _ in message.derive(pieces_of, tokenizer))


def _profile(text: str) -> Profile:
    personal = bool(_FIRST_PERSON.search(text))
    return Profile(" ".join(words(text)), " ".join(entities(text)), personal, personal and bool(_TIME.search(text)))


def speaker_of(message: Message) -> str:
    """The key of the name that the message opens with, if any."""
    return key_of(label[1]) if (label := _SPEAKER.match(message.text)) else ""
