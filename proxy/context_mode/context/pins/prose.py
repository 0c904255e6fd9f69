"""Tells the user's own speech from what they pasted."""

from context_mode.context.message import Message
from context_mode.context.text import Span, sentences


def own_words(message: Message) -> tuple[Span, ...]:
    return () if message.role != "user" or is_command_output(message) else tuple(sentences(message.text))


def is_command_output(message: Message) -> bool:
    return message.text.startswith(("OBSERVATION", "Traceback", "$ "))
