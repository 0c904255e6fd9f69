"""The text of the summary: what the assistant said, then a model's notes, as far as they fit.

It is made afresh from all the folded messages, so it neither grows nor decays from one compaction to the next.
"""

from collections.abc import Sequence
from itertools import zip_longest

from context_mode.context.pins.choosing import Candidates
from context_mode.context.summary.checking import checked_notes
from context_mode.context.summary.draft import HEADINGS, Draft
from context_mode.context.summary.replies import Quote, literals_of, reply_quotes
from context_mode.text.tokens import Tokenizer

REPLIES = "Some of what the assistant said in messages that are left out, oldest first:"
NOTES = (
    "A model's notes on the messages left out. They may have mistakes; where they differ, the user's own words stand."
)


def written_notes(draft: Draft, candidates: Candidates, stop: int, budget: int) -> str:
    """At most `budget` tokens of a draft's sound lines. Each section gets its first line before any gets its second."""
    tokenizer = candidates.transcript.tokenizer
    sections: dict[str, list[str]] = {heading: [] for heading in HEADINGS.values()}
    for heading, line in checked_notes(draft, candidates.transcript, stop, candidates.replaced):
        sections[heading].append(line)
    in_turn = zip_longest(*([(heading, line) for line in lines] for heading, lines in sections.items()))
    kept: list[tuple[str, str]] = []
    for note in (note for row in in_turn for note in row if note):
        if tokenizer.count(_notes_text([*kept, note])) <= budget:
            kept.append(note)
    return _notes_text(kept)


def quoted_replies(candidates: Candidates, stop: int, budget: int, shown: str) -> str:
    """At most `budget` tokens on the replies in `messages[:stop]`. What `shown` holds is not repeated."""
    transcript = candidates.transcript
    known = set(literals_of(shown))
    room = budget - transcript.tokenizer.count(REPLIES)
    kept = []
    for quote in reply_quotes(transcript, stop, candidates.changes, shown) if room > 0 else ():
        cost = transcript.tokenizer.count(quote.line) + 1
        if cost <= room and not (quote.literals and quote.literals <= known):
            kept.append(quote)
            known |= quote.literals
            room -= cost
    return _replies_text(kept, budget, transcript.tokenizer)


def _notes_text(notes: Sequence[tuple[str, str]]) -> str:
    lines = []
    for heading in HEADINGS.values():
        if body := [f"- {line}" for under, line in notes if under == heading]:
            lines += [f"{heading}:", *body]
    return "\n".join([NOTES, *lines]) if lines else ""


def _replies_text(best_first: list[Quote], budget: int, tokenizer: Tokenizer) -> str:
    while best_first:
        in_order = sorted(best_first, key=lambda quote: quote.position, reverse=True)[::-1]
        text = "\n".join([REPLIES, *(quote.line for quote in in_order)])
        if tokenizer.count(text) <= budget:
            return text
        best_first = best_first[:-1]
    return ""
