"""Turns at which hybrid mode would rather not compact."""

import regex

from context_mode.context.boundaries import opens_turn
from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message
from context_mode.text.languages import Cue, has_cue
from context_mode.text.words import folded

_PRICE = regex.compile(r"\p{Sc} ?\d|\d ?\p{Sc}")
RECENT_TURNS = 3
MATERIAL_TOKENS = 500


def is_high_risk(transcript: Transcript, extra_words: tuple[str, ...]) -> bool:
    """Money, contracts or the policy's own words came up in the last few turns."""
    words = [folded(word) for word in extra_words if word.strip()]
    return any(
        message.derive(_is_about_money) or any(word in message.derive(_opening_and_close) for word in words)
        for message in _recent_turns(transcript)
    )


def is_knowledge_heavy(transcript: Transcript) -> bool:
    """Most of the last few turns bring material or ask about it."""
    working = [
        message
        for message in _recent_turns(transcript)
        if message.size(transcript.tokenizer) > MATERIAL_TOKENS or message.derive(_cites_material)
    ]
    return len(working) * 2 > RECENT_TURNS


def _recent_turns(transcript: Transcript) -> list[Message]:
    messages = transcript.messages
    return [messages[at] for at in range(len(messages))[-40:] if opens_turn(messages, at)][-RECENT_TURNS:]


def _is_about_money(message: Message) -> bool:
    text = message.derive(_opening_and_close)
    return bool(_PRICE.search(text)) or has_cue(text, Cue.MONEY)


def _cites_material(message: Message) -> bool:
    return has_cue(message.derive(_opening_and_close), Cue.MATERIAL)


def _opening_and_close(message: Message) -> str:
    """A long message states its business at one end."""
    text = message.text
    return folded(text if len(text) <= 2000 else f"{text[:1000]}\n{text[-1000:]}")
