"""Estimates what a model's summary would have used. Its replies are taken to be of full length."""

from context_mode.context.budget import Budget
from context_mode.context.limits import Limits
from context_mode.context.summary.pieces import pieces
from context_mode.context.summary.prompts import PROMPT_TOKENS
from context_mode.context.transcript import Transcript
from context_mode.engine.prepare.summariser import Sizes
from context_mode.formats.answer import Usage


def summary_calls(transcript: Transcript, budget: Budget, folded: range, limits: Limits) -> list[Usage]:
    """`limits` are the summariser's. It reads the whole history, so it belongs on a thread."""
    length, _, room = Sizes.of(transcript, budget, limits)
    calls: list[Usage] = []
    for piece in pieces(transcript, folded, room, budget.policy.summary.max_calls) if room > 0 else ():
        prompt = PROMPT_TOKENS + piece.tokens + (length if folded.start or calls else 0)
        calls.append(Usage(round(prompt * limits.ratio), round(length * limits.ratio)))
    return calls
