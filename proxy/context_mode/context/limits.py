"""What is known of a model's window and tokenizer, and what a refusal teaches about them.

Limits move in coarse steps, since every move can cost a compaction and so a cache miss.
"""

import math
from collections import Counter
from dataclasses import dataclass, replace

from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message
from context_mode.text.words import script_of as script_of_text

Script = str
"""`latin`, `han`, `cyrillic` and the like, or `mixed`."""

RATIO_STEP = 0.1
LARGEST_RATIO = 4.0
# Below this, the chat template's own tokens drown the tokenizer's difference.
SMALLEST_SAMPLE = 300
BLIND_SHRINK = 0.75


@dataclass(frozen=True)
class Limits:
    window: int | None = None
    includes_output: bool = True
    ratio: float = 1.0
    """The model's tokens for each of ours."""
    stops_at_window: bool = False
    """The provider takes any limit on the answer, and ends the answer where the window does."""
    media_bytes: int | None = None
    """The most that a request's images and files may take, if the upstream has refused more."""

    def after_overflow(self, counted: int, output: int, limit: int | None, reported: int | None) -> "Limits":
        """Limits under which the refused prompt of `counted` tokens no longer seems to fit."""
        learned = self
        if limit and limit < (self.window or math.inf):
            learned = replace(learned, window=limit)
        if reported:
            learned = replace(learned, ratio=max(self.ratio, stepped(reported / counted)))
        if not learned.holds(counted, output):
            return learned
        if not (learned := replace(learned, includes_output=True, stops_at_window=False)).holds(counted, output):
            return learned
        if limit:
            # The window is as stated, so the count was too low, by at least this much.
            ratio = stepped(max(learned.ratio, (limit - output) / counted) + RATIO_STEP)
            return replace(learned, ratio=ratio)
        return replace(learned, window=max(256, int((counted * learned.ratio + output) * BLIND_SHRINK) // 128 * 128))

    def stricter(self, other: "Limits") -> "Limits":
        window = min(filter(None, (self.window, other.window)), default=None)
        includes_output = self.includes_output or other.includes_output
        return replace(self, window=window, includes_output=includes_output, ratio=max(self.ratio, other.ratio))

    @property
    def output_must_fit(self) -> bool:
        return self.includes_output and not self.stops_at_window

    def holds(self, counted: int, output: int) -> bool:
        return self.window is None or counted * self.ratio + (output if self.output_must_fit else 0) <= self.window


def stepped(ratio: float) -> float:
    steps = math.ceil((ratio - 0.01) / RATIO_STEP)
    return round(min(LARGEST_RATIO, max(1.0, steps * RATIO_STEP)), 1)


def script_of(transcript: Transcript) -> Script:
    """Returns the script of the recent messages.

    A tokenizer can match ours on English and double it on Chinese, so each script has its own ratio.
    """
    lengths: Counter[str] = Counter()
    for message in transcript.messages[-16:]:
        lengths[message.derive(_script)] += len(message.text)
    total = max(1, lengths.total())
    del lengths["latin"]
    share = lengths.total() / total
    return "latin" if share < 0.05 else "mixed" if share < 0.6 else lengths.most_common(1)[0][0]


def _script(message: Message) -> str:
    return script_of_text(message.text) or "latin"
