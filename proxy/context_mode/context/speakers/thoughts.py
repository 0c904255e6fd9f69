"""Some models write their thinking into a reply's text. What they only thought, they did not say."""

import re

from context_mode.formats.message import Message
from context_mode.text.sentences import Span

_TAG = re.compile(r"<(/?)(?:think|thinking|reasoning)>", re.IGNORECASE)


def outside_thoughts(text: str) -> list[Span]:
    """Returns the stretches of a reply outside its thinking. A chat template may have swallowed the opening tag."""
    spans: list[Span] = []
    start: int | None = 0
    for tag in _TAG.finditer(text):
        if start is not None and not tag[1]:
            spans.append(Span(start, tag.start()))
        start = tag.end() if tag[1] else None
    return spans if start is None else [*spans, Span(start, len(text))]


def spoken_spans(message: Message) -> list[Span]:
    return outside_thoughts(message.text) if message.role == "assistant" else [Span(0, len(message.text))]


def spoken(message: Message) -> str:
    """Returns a message's text without its thinking."""
    return "".join(span.of(message.text) for span in spoken_spans(message)).strip()
