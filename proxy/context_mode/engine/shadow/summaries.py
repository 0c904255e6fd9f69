"""Estimates the summary calls that a trial does not make."""

from context_mode.context.summary.prompts import pieces, summary_instruction, summary_request
from context_mode.engine.prepare.summariser import CachedPrompt, Sizes, is_cheaper_on_top
from context_mode.engine.turn import Prepared, Target, Turn
from context_mode.formats.answer import Usage
from context_mode.formats.entries import read_message
from context_mode.sessions.records import Trial

# A model is asked for at most about 40% of a summary's limit, and seldom writes all of that.
SHARE_WRITTEN = 0.3


def summary_calls(turn: Turn, prepared: Prepared, summariser: Target, last: Trial | None) -> list[Usage]:
    """Returns the usage of each call for the compaction just made. `last` is the trial of the request before."""
    transcript, budget, ratio = turn.transcript, prepared.budget, summariser.limits.ratio
    folded = range(last.view.cut.at if last and last.view else 0, prepared.compaction.cut.at)
    length, _, room = Sizes.of(transcript, budget, summariser.limits)
    written = round(SHARE_WRITTEN * length * ratio)
    if last and last.view and last.view.length >= folded.stop:
        cached = CachedPrompt({}, last.layers.total, range(folded.start, last.view.length))
        if is_cheaper_on_top(turn, prepared.target, budget, cached, folded):
            asked = transcript.tokenizer.count(summary_instruction(length))
            return [Usage(round((cached.tokens + asked) * ratio), written, round(cached.tokens * ratio))]
    calls: list[Usage] = []
    for piece in pieces(transcript, folded, room, budget.policy.summary.max_calls) if folded and room > 0 else ():
        notes = written if folded.start or calls else 0
        request = summary_request(None, piece.text, length, ())
        asked = sum(read_message(entry).size(transcript.tokenizer) for entry in request)
        calls.append(Usage(round(asked * ratio) + notes, written))
    return calls
