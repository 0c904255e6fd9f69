"""What a provider's usage figures teach: how its tokenizer differs from ours, and that it silently cuts prompts.

One figure can mislead, since a web search enlarges a prompt and some servers count only what they had not cached.
So a lesson takes several in a row that agree, and as many undo it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from context_mode.context.limits import RATIO_STEP, SMALLEST_SAMPLE, Limits, stepped

AGREEING_SAMPLES = 3
AMPLE_SAMPLE = 4000
# No tokenizer is this much thriftier than ours.
CUT_BELOW = 0.6
SMALLEST_CUT_PROMPT = 1024


class Sample(NamedTuple):
    counted: int
    reported: int

    def is_telling(self, window: int | None) -> bool:
        """Tells whether the sample can teach anything.

        A prompt that is small beside the window is no guide to those that come near it.
        """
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
    """Returns the size that the last two prompts were both cut to.

    Each such prompt has cost an answer, so two are enough.
    """
    sizes = [sample.reported for sample in samples[-2:] if sample.was_cut]
    return max(sizes) if len(sizes) == 2 and min(sizes) >= CUT_BELOW * max(sizes) else None
