"""Cuts up and files the folded messages. The index holds positions, and the text always comes from the request."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from context_mode.context.pins.changes import Changes
from context_mode.context.recall.packing import Hit
from context_mode.context.speakers import stamp_of
from context_mode.context.speakers.markup import spoken_spans
from context_mode.context.transcript import Transcript
from context_mode.formats.message import FRAMING_TOKENS, RESULT_ROLES, Message
from context_mode.text.languages import is_question
from context_mode.text.search.chunks import chunks
from context_mode.text.search.dialogue import Dialogue, Floats, Mask, personal_signs
from context_mode.text.search.postings import WordIndex, postings_of
from context_mode.text.sentences import Span, sentences
from context_mode.text.tokens import Tokenizer
from context_mode.text.words import terms, words

# A label that opens this share of the messages is a speaker's name.
SPEAKER_SHARE = 0.1
# Shorter words are a slip away from many others.
SHORTEST_SPELLING = 6
BYTES_PER_ENTRY = 200
# In prose, at least this share of what stands between spaces is a plain word.
PROSE_SHARE = 0.75

_SPEAKER_LABEL = re.compile(r"([^\W\d_]{2,20})(?:: |：)")


@dataclass(frozen=True, eq=False)
class RecallIndex:
    stop: int
    chunks: Sequence[Hit]
    """Where each chunk is in its message's `full_text`. For words that a person said again, it is the last time."""
    dialogue: Dialogue
    speakers: Mapping[str, Mask]
    """The chunks of each named speaker."""
    spellings: Sequence[str]
    """The longer words, sorted."""
    dates: Sequence[tuple[int, str]]
    """The positions of the messages that an app stamped, each with its stamp."""
    later: Callable[[str, int], Sequence[tuple[int, int, int]]]
    """Finds the person's later statements that may change a sentence at a position."""
    _statements: dict[str, dict[str, set[str]]] = field(default_factory=dict)

    @classmethod
    def build(cls, transcript: Transcript, stop: int, vectors: Floats | None) -> "RecallIndex":
        """Indexes the messages before `stop`. `vectors` has a row for each of their `embedded_texts`."""
        messages = transcript.messages[:stop]
        found = [Hit(at, *span) for at, message in enumerate(messages) for span in message.derive(_chunks_of)]
        if vectors is not None and len(vectors) != len(found):
            raise ValueError(f"{len(found)} chunks need as many vectors, not {len(vectors)}")
        filed = [message.derive(_filed, transcript.tokenizer) for message in messages]
        tokens, personal = np.array([row for _, rows in filed for row in rows], np.intp).reshape(-1, 2).T
        positions = np.array([chunk.position for chunk in found], np.intp)
        by_user = np.array([transcript.is_speech(at) for at in range(len(messages))], np.bool_)[positions]
        index = WordIndex().extended([(postings, len(rows)) for postings, rows in filed])
        vectors = np.zeros((len(found), 0), np.float32) if vectors is None else vectors
        last: dict[tuple[str, str], Hit] = {}
        for row in np.flatnonzero(by_user)[::-1].tolist():
            message, span = messages[found[row].position], Span(*found[row][1:3])
            found[row] = last.setdefault((message.name, span.of(message.full_text)), found[row])
        vocabulary = words(" ".join(set[str]().union(*(message.full_text.split() for message in messages))))
        return cls(
            stop=len(messages),
            chunks=found,
            dialogue=Dialogue(index, vectors, positions, by_user, tokens, personal),
            speakers={name: np.isin(positions, spoken) for name, spoken in _speakers(messages).items()},
            spellings=sorted({word for word in vocabulary if len(word) >= SHORTEST_SPELLING and word.isalpha()}),
            dates=[(at, stamp) for at, message in enumerate(messages) if (stamp := stamp_of(message.text)[0])],
            later=cache(Changes.of(transcript, len(messages)).later),
        )

    def sequels(self, position: int, text: str, asked: set[str]) -> set[Hit]:
        """Returns what the user said afterwards that may replace a statement of the text.

        Of several statements, only those that share a stem with the question could mislead.
        """
        if (said := self._statements.get(text)) is None:
            each = (span.of(text) for span in sentences(text))
            said = self._statements[text] = {one: set(terms(one)) for one in each if not is_question(one)}
        touched = [one for one, stems in said.items() if len(said) == 1 or stems & asked]
        return {Hit(*sentence) for one in touched for sentence in self.later(one, position)}

    @property
    def nbytes(self) -> int:
        # A chunk of the person's holds up to about five statements.
        entries = len(self.chunks) + len(self.spellings) + 5 * int(self.dialogue.by_user.sum())
        return self.dialogue.words.postings.nbytes + self.dialogue.vectors.nbytes + BYTES_PER_ENTRY * entries


def embedded_texts(transcript: Transcript, stop: int) -> list[str]:
    """Returns what to embed for each chunk. It is nothing for a tool's logs and code, which are found by words."""
    said = ((each, span.of(each.full_text)) for each in transcript.messages[:stop] for span in each.derive(_chunks_of))
    return [text if message.role not in RESULT_ROLES or _is_prose(text) else "" for message, text in said]


def said_spans(message: Message) -> list[Span]:
    """Returns what a message says and the calls that it makes, but not what it thinks."""
    return [*spoken_spans(message), Span(len(message.text), len(message.full_text))]


def _chunks_of(message: Message) -> tuple[Span, ...]:
    parts = ((at, message.full_text[at:end]) for at, end in said_spans(message) if at < end)
    return tuple(Span(at + start, at + stop) for at, text in parts for start, stop in chunks(text))


def _filed(message: Message, tokenizer: Tokenizer) -> tuple[bytes, list[tuple[int, int]]]:
    """Returns a message's postings, and each chunk's tokens and personal signs."""
    texts = [span.of(message.full_text) for span in message.derive(_chunks_of)]
    # Only ranking reads these sizes, so a share of the message's will do.
    said = message.size(tokenizer) - FRAMING_TOKENS - message.media_tokens - message.reasoning_size(tokenizer)
    # An essay or a tool's output tells no news about its author.
    is_personal = message.role == "user" or (message.role == "assistant" and not message.calls and len(texts) == 1)
    rows = [(said * len(text) // len(message.full_text), personal_signs(text) if is_personal else 0) for text in texts]
    return postings_of(texts), rows


def _speakers(messages: Sequence[Message]) -> dict[str, list[int]]:
    """Returns each speaker's positions. Group chats and logs name the speaker in a field, or as in `Ana: hello`."""
    spoken: dict[str, list[int]] = {}
    for at, message in enumerate(messages):
        label = _SPEAKER_LABEL.match(message.text, stamp_of(message.text)[1])
        if message.role in ("user", "assistant") and (name := message.name or (label and label[1])):
            spoken.setdefault(name, []).append(at)
    least = max(2, SPEAKER_SHARE * len(messages))
    return {name: ats for name, ats in spoken.items() if messages[ats[0]].name or len(ats) >= least}


def _is_prose(text: str) -> bool:
    runs = text.split()
    return not text.isascii() or sum(map(str.isalpha, runs)) >= PROSE_SHARE * len(runs)
