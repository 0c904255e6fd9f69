"""Reads a request's messages for memory: which words are remembered, when they were said, and what they state.

Tool rounds, reasoning, a client's own text and the proxy's own blocks are left out.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile

from context_mode.context.speakers import Kind, kind_at, own_words, stamp_of
from context_mode.context.speakers.markup import Author, blocks_in, spoken_spans
from context_mode.context.transcript import Transcript
from context_mode.formats.entries import read_message
from context_mode.formats.message import Message, digest_of
from context_mode.memory.records import LASTING, OR_EARLIER, Chunk, MemoryMessage, Sort, day_of
from context_mode.text.languages import Cue, has_cue, is_question, opens_with, topic_words
from context_mode.text.pauses import pausing
from context_mode.text.search.chunks import chunks
from context_mode.text.search.dialogue import personal_signs
from context_mode.text.search.postings import postings_of
from context_mode.text.sentences import Span
from context_mode.text.tokens import Tokenizer
from context_mode.text.words import words

GAP = " … "
# Of a longer message, the start and the end are remembered.
LONGEST_TEXT = 100_000
MOST_PREFERENCES = 4
# Of a message with more sentences, the first and the last are read.
MOST_SENTENCES = 60
SHORT_WORDS = 12
# A message that is no longer than this, and asks nothing, was sent to say just that.
ALONE_WORDS = 16

_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_SORTS: list[str] = list(Sort)


def messages_in(transcript: Transcript) -> list[MemoryMessage]:
    """Returns what was said, from the person's first words on. A prefill is no reply."""
    messages = transcript.messages
    kept = (at for at in pausing(range(transcript.said)) if kind_at(messages, at) in (Kind.SPEECH, Kind.REPLY))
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
    text = message.text
    sorts = _sorts(text) if message.role == "user" else {}
    spans = {
        chunk: min(
            (sorts[span] for span in sorts if chunk.start <= span.start < chunk.stop), key=_SORTS.index, default=""
        )
        for chunk in chunks(text)
    }
    # A preference is often said in passing. In a chunk of its own, its vector is not drowned by the rest.
    lasting = {span: sort for span, sort in sorts.items() if sort in LASTING and span not in spans}
    spans |= dict(list(lasting.items())[:MOST_PREFERENCES])
    made = (Chunk(*at, tokenizer.count(at.of(text)), personal_signs(at.of(text)), sort) for at, sort in spans.items())
    return replace(message, chunks=tuple(made), postings=postings_of(span.of(text) for span in chunks(text)))


def typed_sentences(text: str) -> list[Span]:
    """Returns the sentences that the person typed, without what they pasted or an app's date."""
    opening = stamp_of(text)[1]
    typed = own_words(read_message({"role": "user", "content": text}))
    spans = [Span(max(start, opening), stop) for start, stop in typed if stop > opening]
    del spans[MOST_SENTENCES // 2 : -MOST_SENTENCES // 2]
    return spans


def _read(message: Message) -> MemoryMessage:
    if message.role == "user":
        text = _written(message).strip()
    else:
        text = "" if message.calls else "".join(span.of(message.text) for span in spoken_spans(message)).strip()
    if len(text) > LONGEST_TEXT:
        text = text[: LONGEST_TEXT // 2] + GAP + text[-LONGEST_TEXT // 2 :]
    # The digest is the same whatever a client does to white space.
    digest = digest_of(message.role, *text.split())[:16]
    return MemoryMessage(digest, message.role, speaker=message.name * (message.role == "user"), text=text)


def _written(message: Message) -> str:
    """Where tags show that a client wrapped or added to a message, only the person's sentences and code are kept."""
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


def _sorts(text: str) -> dict[Span, str]:
    typed = typed_sentences(text)
    telling = [span for span in typed if not is_question(span.of(text))]
    is_alone = len(telling) == len(typed) and len(words(" ".join(span.of(text) for span in typed))) <= ALONE_WORDS
    return {span: _sort_of(span.of(text), is_alone) for span in telling if topic_words(span.of(text))}


def _sort_of(sentence: str, is_alone: bool) -> Sort:
    """An order with no word that makes it last, such as "answer in French", may be for its own conversation."""
    is_personal, negates = has_cue(sentence, Cue.FIRST_PERSON), has_cue(sentence, Cue.NEGATION)
    is_short, is_averse = len(words(sentence)) <= SHORT_WORDS, has_cue(sentence, Cue.AVERSION)
    is_brief = is_short or is_alone
    lasts = is_averse or has_cue(sentence, Cue.PREFERENCE) or (is_brief and has_cue(sentence, Cue.STANDING))
    is_of_manner = has_cue(sentence, Cue.ANSWERS) or has_cue(sentence, Cue.EMOJI)
    if is_of_manner and (lasts or (is_short and is_alone and (is_personal or negates))):
        return Sort.MANNER
    if is_averse or (negates and is_brief and (is_personal or is_alone)):
        return Sort.AVERSION
    if lasts:
        return Sort.PREFERENCE
    if opens_with(sentence, Cue.ADVICE) or opens_with(sentence, Cue.REFERS_BACK):
        return Sort.OTHER
    if is_alone or has_cue(sentence, Cue.CHANGE):
        return Sort.NEWS
    return Sort.PERSONAL if is_personal and is_brief else Sort.OTHER
