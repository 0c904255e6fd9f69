"""What a model's summary would have used. Its prompts are built as for a real call, and its replies taken as full."""

from context_mode.context.budget import Budget
from context_mode.context.limits import Limits
from context_mode.context.pins.choosing import Candidates
from context_mode.context.summary.draft import Draft
from context_mode.context.summary.pieces import earlier, pieces
from context_mode.context.summary.prompts import summary_request
from context_mode.context.transcript import Transcript
from context_mode.engine.prepare.summariser import Sizes
from context_mode.formats.answer import Usage
from context_mode.formats.entries import read_message


def summary_calls(transcript: Transcript, budget: Budget, folded: range, limits: Limits) -> list[Usage]:
    """`limits` are the summariser's. It reads the whole history, so it belongs on a thread."""
    length, _, for_earlier, room = Sizes.of(transcript, budget, limits)
    candidates = Candidates(transcript, folded.stop, budget.policy.pins, Draft().review)
    calls: list[Usage] = []
    for piece in pieces(candidates, folded.start, folded.stop, room=room, max_pieces=budget.policy.summary.max_calls):
        standing = earlier(candidates, piece, for_earlier)
        request = summary_request(None, standing, piece, max_tokens=length)
        notes = length if folded.start or calls else 0
        prompt = notes + sum(read_message(entry).size(transcript.tokenizer) for entry in request)
        calls.append(Usage(round(prompt * limits.ratio), round(length * limits.ratio)))
    return calls
