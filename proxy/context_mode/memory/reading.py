"""Reads a request's messages for memory: which words are remembered, when they were said, and what they state.

Tool rounds, reasoning, a client's own text and the proxy's own blocks are left out.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile

from context_mode.context.pins.statements import Wording, sentences_of
from context_mode.context.speakers import Kind, kind_at, own_words, spoken, stamp_of
from context_mode.context.speakers.markup import Author, blocks_in
from context_mode.context.transcript import Transcript
from context_mode.formats.entries import read_message
from context_mode.formats.message import Message, digest_of
from context_mode.memory.records import LASTING, OR_EARLIER, Chunk, MemoryMessage, Sort, day_of
from context_mode.text.languages import Cue, has_cue, opens_with, topic_words
from context_mode.text.pauses import pausing
from context_mode.text.search.chunks import chunks
from context_mode.text.search.dialogue import personal_signs
from context_mode.text.search.postings import postings_of
from context_mode.text.sentences import Span
from context_mode.text.tokens import Tokenizer

GAP = " … "
# Of a longer message, the start and the end are remembered.
LONGEST_TEXT = 100_000
MOST_PREFERENCES = 4
SHORT_WORDS = 12
# A message that is no longer than this, and asks nothing, was sent to say just that.
ALONE_WORDS = 16

_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")


def messages_in(transcript: Transcript) -> list[MemoryMessage]:
    """Returns what was said, from the person's first words on. A prefill is no reply."""
    messages = transcript.messages
    kept = (at for at in pausing(range(transcript.said_length)) if kind_at(messages, at) in (Kind.SPEECH, Kind.REPLY))
    said = (messages[at].derive(_read) for at in kept)
    return list(dropwhile(lambda each: each.role != "user", (each for each in said if each.text)))


def message_of(role: str, text: str) -> MemoryMessage:
    return _read(read_message({"role": role, "content": text}))


def dated(new: Sequence[MemoryMessage], now: float, before: MemoryMessage | None) -> Iterator[MemoryMessage]:
    """Dates messages that are first seen now, after `before`.

    A date that the app wrote in front of a message holds until the next one. Otherwise only the newest exchange is
    sure to be today's.
    """
    today = day_of(now)
    date = before.date if before and before.date and day_of(before.time) == today else today + OR_EARLIER
    question = max((at for at, message in enumerate(new) if message.role == "user"), default=0)
    for at, message in enumerate(new):
        if message.role == "user" and _YEAR.search(stamp := stamp_of(message.text)[0]):
            date = stamp
        elif at == question and date.endswith(OR_EARLIER):
            date = today
        yield replace(message, time=now, date=date)


def indexed(message: MemoryMessage, tokenizer: Tokenizer) -> MemoryMessage:
    """Returns the message with its chunks and their words."""
    text, spans = message.text, list(chunks(message.text))
    typed = typed_sentences(text) if message.role == "user" else []
    is_alone = not any(each.asks for _, each in typed) and sum(each.length for _, each in typed) <= ALONE_WORDS
    sorts = {span: _sort_of(each, is_alone) for span, each in typed if not each.asks and topic_words(each.text)}
    # A preference is often said in passing. In a chunk of its own, its vector is not drowned by the rest.
    lasting = [span for span, sort in sorts.items() if sort in LASTING and span not in spans][:MOST_PREFERENCES]
    made = []
    for at in (*spans, *lasting):
        held = [sort for span, sort in sorts.items() if at.start <= span.start < at.stop]
        weightiest = next((sort for sort in Sort if sort in held), "")
        made.append(Chunk(*at, tokenizer.count(at.of(text)), personal_signs(at.of(text)), weightiest))
    return replace(message, chunks=tuple(made), postings=postings_of(span.of(text) for span in spans))


def typed_sentences(text: str) -> list[tuple[Span, Wording]]:
    """Returns the sentences that the person typed, without what they pasted or an app's date."""
    return sentences_of(read_message({"role": "user", "content": text}))


def _read(message: Message) -> MemoryMessage:
    text = (_written(message) if message.role == "user" else "" if message.calls else spoken(message)).strip()
    if len(text) > LONGEST_TEXT:
        text = text[: LONGEST_TEXT // 2] + GAP + text[-LONGEST_TEXT // 2 :]
    # The digest is the same whatever a client does to white space.
    digest = digest_of(message.role, *text.split())[:16]
    return MemoryMessage(digest, message.role, speaker=message.name * (message.role == "user"), text=text)


def _written(message: Message) -> str:
    """Returns a message's text, or only the person's sentences and code where tags show that a client added to it."""
    blocks, text = blocks_in(message), message.text
    if all(not block.tag or block.author is Author.LAYOUT for block in blocks):
        return text
    parts: list[str] = []
    done = 0
    for start, stop in sorted([*own_words(message), *(block.span for block in blocks if not block.tag)]):
        between = text[done:start]
        parts += [GAP if between.strip() else between] if parts else []
        parts.append(text[start:stop])
        done = stop
    return "".join(parts)


def _sort_of(said: Wording, is_alone: bool) -> Sort:
    """Judges a statement. An order with no word that makes it last, as "answer in French", may be only for now."""
    cues, is_brief = said.cues, is_alone or said.length <= SHORT_WORDS
    is_personal, negates = Cue.FIRST_PERSON in cues, Cue.NEGATION in cues
    lasts = Cue.AVERSION in cues or Cue.PREFERENCE in cues or (is_brief and Cue.STANDING in cues)
    is_of_manner = Cue.ANSWERS in cues or has_cue(said.text, Cue.EMOJI)
    if is_of_manner and (lasts or (said.length <= SHORT_WORDS and is_alone and (is_personal or negates))):
        return Sort.MANNER
    if Cue.AVERSION in cues or (negates and is_brief and (is_personal or is_alone)):
        return Sort.AVERSION
    if lasts:
        return Sort.PREFERENCE
    if opens_with(said.text, Cue.ADVICE) or opens_with(said.text, Cue.REFERS_BACK):
        return Sort.OTHER
    return Sort.NEWS if is_alone or Cue.CHANGE in cues else Sort.PERSONAL if is_personal and is_brief else Sort.OTHER
