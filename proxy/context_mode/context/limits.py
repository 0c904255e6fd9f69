"""Holds what is known of a model's window and tokenizer, and learns more from refusals and usage figures.

Limits move in coarse steps, since every move can cost a compaction and so a cache miss. One usage figure can
mislead, since a web search enlarges a prompt and some servers omit what they had cached. So several must agree.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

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
AGREEING_SAMPLES = 3
AMPLE_SAMPLE = 4000
# No tokenizer is this much thriftier than ours.
CUT_BELOW = 0.6
SMALLEST_CUT_PROMPT = 1024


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
        """Returns limits under which the refused prompt of `counted` tokens no longer seems to fit."""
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
            return replace(learned, ratio=stepped(max(learned.ratio, (limit - output) / counted) + RATIO_STEP))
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


class Sample(NamedTuple):
    counted: int
    reported: int

    def is_telling(self, window: int | None) -> bool:
        """Says whether the sample can teach anything. A small prompt is no guide to those that near the window."""
        is_large = self.counted >= max(SMALLEST_SAMPLE, min(AMPLE_SAMPLE, (window or 0) // 8))
        return is_large and (self.was_cut or self.reported >= CUT_BELOW * self.counted)

    @property
    def was_cut(self) -> bool:
        return SMALLEST_CUT_PROMPT <= self.reported < CUT_BELOW * self.counted

    def surprises(self, limits: Limits) -> bool:
        return self.was_cut or ratio_after([self] * AGREEING_SAMPLES, limits.ratio) != limits.ratio


def ratio_after(samples: Sequence[Sample], ratio: float) -> float:
    """Returns the new ratio of the model's tokens to ours.

    It moves only as far as all of the samples agree. It falls by two steps or more, so that it does not flap.
    """
    ratios = [stepped(sample.reported / sample.counted) for sample in samples if not sample.was_cut]
    if len(ratios) < AGREEING_SAMPLES:
        return ratio
    if min(ratios) > ratio:
        return min(ratios)
    return max(ratios) if ratio - max(ratios) > 1.5 * RATIO_STEP else ratio


def window_after(samples: Sequence[Sample]) -> int | None:
    """Returns the size that the last two prompts were both cut to. Each has cost an answer, so two are enough."""
    sizes = [sample.reported for sample in samples[-2:] if sample.was_cut]
    return max(sizes) if len(sizes) == 2 and min(sizes) >= CUT_BELOW * max(sizes) else None
