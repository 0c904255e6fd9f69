"""Writes the summary's text: those of a model's notes that are sound, as far as they fit."""

from collections.abc import Sequence
from itertools import zip_longest

from context_mode.context.summary.checking import checked_notes
from context_mode.context.summary.draft import HEADINGS, Draft
from context_mode.context.transcript import Transcript

NOTES = (
    "A model's notes on the messages left out. They may have mistakes; where they differ, the user's own words stand."
)


def written_notes(draft: Draft, transcript: Transcript, budget: int) -> str:
    """Returns at most `budget` tokens of a draft's sound lines. The sections take turns, a line at a time."""
    tokenizer = transcript.tokenizer
    sections: dict[str, list[str]] = {heading: [] for heading in HEADINGS.values()}
    for heading, line in checked_notes(draft, transcript):
        sections[heading].append(line)
    in_turn = zip_longest(*([(heading, line) for line in lines] for heading, lines in sections.items()))
    kept: list[tuple[str, str]] = []
    room = budget - tokenizer.count(_notes_text([(heading, "") for heading, lines in sections.items() if lines]))
    for note in (note for row in in_turn for note in row if note):
        if (size := tokenizer.count(f"- {note[1]}\n")) <= room:
            kept.append(note)
            room -= size
    return _notes_text(kept)


def _notes_text(notes: Sequence[tuple[str, str]]) -> str:
    lines = []
    for heading in HEADINGS.values():
        if body := [f"- {line}" for under, line in notes if under == heading]:
            lines += [f"{heading}:", *body]
    return "\n".join([NOTES, *lines]) if lines else ""
