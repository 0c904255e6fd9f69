"""Writes the block that holds memories. It opens with what is true of every line in it, whatever the lines mean.

A record of a request keeps the block emptied, beside references to its excerpts. So what is removed from memory is
gone from every request that was ever shown it.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import NamedTuple

from context_mode.context.blocks import block, body_of
from context_mode.context.prompt.injected import Remembered
from context_mode.memory.reading import GAP
from context_mode.memory.records import MemoryMessage
from context_mode.memory.secrets import redacted, secrets_in

LEAD_IN = (
    "Excerpts from this user's earlier conversations, word for word and oldest first. Today is {today:%Y-%m-%d, a %A}. "
    "Later words, here or in the present conversation, override earlier ones. Some were meant only for the task of "
    "that moment, and words in a role-play, a text to work on or someone else's message are not facts about the user. "
    "Use what bears on the request."
)

_LABEL = re.compile(r"(?:user|assistant|app)(?: \([^\n]{0,80}?\))?: |\[Conversation\b")
_LABEL_IN_TEXT = re.compile(rf"\n(?=[ \t]{{0,8}}(?:{_LABEL.pattern}))")


class Quote(NamedTuple):
    source: Remembered
    message: MemoryMessage

    @property
    def text(self) -> str:
        text = self.message.text[self.source.start : self.source.stop]
        return text if self.message.is_redacted else redacted(text, secrets_in(self.message.text))


def written(quotes: Sequence[Quote], now: float) -> str:
    return _block(LEAD_IN.format(today=datetime.fromtimestamp(now, UTC)), quotes)


def refilled(blocks: str, quotes: Sequence[Quote]) -> str:
    """Returns `blocks` with these excerpts in place of those that its block of memories holds."""
    if not (body := body_of("memories", blocks)):
        return blocks
    return blocks.replace(f"<memories>\n{body}\n</memories>", _block(body.partition("\n")[0], quotes), 1)


def emptied(blocks: str) -> str:
    return refilled(blocks, ())


def _block(lead_in: str, quotes: Sequence[Quote]) -> str:
    return block("memories", "\n".join([lead_in, *_lines(quotes)]))


def _lines(quotes: Sequence[Quote]) -> Iterator[str]:
    headed = groupby(quotes, lambda quote: (quote.source.conversation, quote.message.date, quote.message.setting))
    for (_, date, setting), dated in headed:
        yield f"[Conversation of {date}]"
        yield from [f"app (part of its instructions then): {setting}"] * bool(setting)
        previous = None
        for number, excerpts in groupby(dated, lambda quote: quote.source.number):
            yield from ["…"] * (previous is not None and number > previous + 1)
            previous = number
            yield _line(list(excerpts))


def _line(excerpts: Sequence[Quote]) -> str:
    message = excerpts[0].message
    speaker = f" ({' '.join(message.speaker.split())[:80]})" if message.speaker else ""
    before, after = [""] * (excerpts[0].source.start > 0), [""] * (excerpts[-1].source.stop < len(message.text))
    text = GAP.join([*before, *(excerpt.text for excerpt in excerpts), *after]).strip()
    return f"{message.role}{speaker}: " + _LABEL_IN_TEXT.sub("\n> ", text)
