"""The pins that are in force."""

import re
from collections.abc import Sequence
from dataclasses import replace

from context_mode.context.message import Message
from context_mode.context.pins.pin import Pin
from context_mode.context.pins.prose import own_words
from context_mode.context.pins.settings import PinSettings
from context_mode.context.transcript import Transcript

_CUE = re.compile(r"\b(?:never|always|must|prefer|avoid)\b|必须|禁止|决定", re.I)


def pins_in(message: Message, settings: PinSettings) -> tuple[Pin, ...]:
    return message.derive(_pins_in, settings)


def _pins_in(message: Message, settings: PinSettings) -> tuple[Pin, ...]:
    return tuple(Pin(text) for span in own_words(message) if _CUE.search(text := span.of(message.text)))


def standing_pins(transcript: Transcript, stop: int, settings: PinSettings, nominated: Sequence[str] = ()) -> list[Pin]:
    messages = transcript.messages[:stop]
    return [replace(pin, position=at) for at, message in enumerate(messages) for pin in pins_in(message, settings)]


def withdraws(transcript: Transcript, since: int, pins: Sequence[Pin]) -> bool:
    return len(still_standing(pins, transcript)) < len(pins)


def still_standing(pins: Sequence[Pin], transcript: Transcript) -> list[Pin]:
    return list(pins)
