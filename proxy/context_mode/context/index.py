"""Writes the head's index: what is left out, so that the model can ask for it or say that it lacks it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from context_mode.context.material.catalogue import materials
from context_mode.context.material.listing import Listing, version_label
from context_mode.context.question import question_in
from context_mode.context.tail import Cut
from context_mode.context.transcript import Transcript
from context_mode.text.languages import topic_words

MATERIAL = "Long texts. Do not guess at one that is left out: read it again if you can, or say that you lack it."
TALK = "What the user spoke of:"
TURNS_PER_STRETCH = 5
MOST_STRETCHES = 8
SAMPLED_TURNS = 8
KEYWORDS = 6
STRETCH_TOKENS = 24


def left_out(cut: Cut) -> str:
    """Returns the sentence that opens the index."""
    if not cut.at:
        return ""
    above = f"messages {', '.join(str(at + 1) for at in cut.kept)} above" if cut.kept else ""
    below = "" if cut.task is None else f"message {cut.task + 1}, which follows"
    exceptions = " and ".join(filter(None, [above, below]))
    return (
        f"Messages 1-{cut.at} of this conversation are left out to save space{exceptions and ', but for '}{exceptions}."
    )


def opening(transcript: Transcript, cut: Cut) -> str:
    """Returns what the model is told however little room there is: what is left out, and what is an older version."""
    older = [
        f"Message {version.position + 1} is {version_label(piece, version)}."
        for piece in (materials(transcript) if cut.kept else ())
        for version in piece.versions[:-1]
        if version.position in cut.kept
    ]
    return " ".join([left_out(cut), *older])


def index(transcript: Transcript, cut: Cut, listings: Sequence[Listing], room: int) -> str:
    """Returns the opening sentence, and the lines that fit in `room` tokens. The first `listings` matter most."""
    count = transcript.tokenizer.count
    room -= count(MATERIAL + TALK) + 4
    listed: list[Listing] = []
    for_talk = min(room // 3, MOST_STRETCHES * STRETCH_TOKENS)
    for listing in listings:
        if (size := count(listing.line) + 1) > room - for_talk * bool(listed):
            break
        listed.append(listing)
        room -= size
    lines = [MATERIAL, *(each.line for each in sorted(listed, key=lambda each: each.positions))] if listed else []
    stretches = list(_stretches(transcript, cut, min(MOST_STRETCHES, room // STRETCH_TOKENS)))
    if stretches and count("\n".join(stretches)) <= room:
        lines += [TALK, *stretches]
    return "\n".join([opening(transcript, cut), *lines])


def _stretches(transcript: Transcript, cut: Cut, most: int) -> Iterator[str]:
    """Yields a line for each stretch of talk, with the words that set it apart from the others."""
    turns = list(filter(transcript.is_speech, range(cut.at)))
    if (count := min(most, -(-len(turns) // TURNS_PER_STRETCH))) < 2:
        return
    groups = [turns[len(turns) * at // count : len(turns) * (at + 1) // count] for at in range(count)]
    mentions = [Counter(_words(transcript, group[:: -(-len(group) // SAMPLED_TURNS)])) for group in groups]
    spread = Counter(word for found in mentions for word in found)
    for group, found, stop in zip(groups, mentions, [*(group[0] for group in groups[1:]), cut.at], strict=True):
        best = sorted(found, key=lambda word: (-found[word] / spread[word], -len(word)))[:KEYWORDS]
        yield from [f"- messages {group[0] + 1}-{stop}: {', '.join(best)}"] * bool(best)


def _words(transcript: Transcript, positions: Sequence[int]) -> Iterator[str]:
    for at in positions:
        said = dict.fromkeys(topic_words(question_in(transcript.messages[at]).text))
        yield from (word for word in said if word.isalpha() and 1 < len(word) <= STRETCH_TOKENS)
