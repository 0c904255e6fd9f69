"""What recall knows of the folded messages. It yields positions: the text always comes from the request."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from context_mode.context.pins.changes import Changes
from context_mode.context.speakers import Kind, kind_at, stamp_of
from context_mode.context.speakers.markup import spoken_spans
from context_mode.context.transcript import Transcript
from context_mode.formats.message import FRAMING_TOKENS, RESULT_ROLES, Message
from context_mode.text.languages import is_question
from context_mode.text.search.chunks import chunks
from context_mode.text.search.dialogue import Dialogue, Marks, personal_signs
from context_mode.text.search.postings import WordIndex, postings_of
from context_mode.text.search.vectors import Floats, Vectors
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


class Passage(NamedTuple):
    """`start` and `stop` are character offsets into the message's `full_text`."""

    position: int
    start: int
    stop: int

    def of(self, transcript: Transcript) -> str:
        return transcript.messages[self.position].full_text[self.start : self.stop]


class _Filed(NamedTuple):
    """What is kept with each message."""

    postings: bytes
    tokens: tuple[int, ...]
    personal: bytes


@dataclass(frozen=True, eq=False)
class RecallIndex:
    stop: int
    passages: Sequence[Passage]
    """One for each chunk."""
    dialogue: Dialogue
    speakers: Mapping[str, Marks]
    """The chunks of each named speaker."""
    spellings: Sequence[str]
    """The longer words, sorted."""
    repeated: Mapping[int, int]
    """For a chunk that a person later said again, the last time that they did."""
    dates: Sequence[tuple[int, str]]
    """The positions of the messages that an app stamped, each with its stamp."""
    changes: Changes
    _sequels: dict[Passage, list[tuple[set[str], list[Passage]]]] = field(default_factory=dict)

    @classmethod
    def build(cls, transcript: Transcript, stop: int, vectors: Floats | None) -> "RecallIndex":
        """`vectors` has a unit row for each of `passages_of(transcript, stop)`. One index serves any settings."""
        messages = transcript.messages[:stop]
        passages = passages_of(transcript, stop)
        if vectors is not None and len(vectors) != len(passages):
            raise ValueError(f"{len(passages)} chunks need as many vectors, not {len(vectors)}")
        filed = [message.derive(_filed, transcript.tokenizer) for message in messages]
        positions = np.array([passage.position for passage in passages], np.intp)
        spoken = np.array([kind_at(transcript.messages, at) is Kind.SPEECH for at in range(len(messages))], np.bool_)
        dialogue = Dialogue(
            WordIndex().extended([(each.postings, len(each.tokens)) for each in filed]),
            Vectors.of(vectors),
            positions,
            spoken[positions],
            np.array([count for each in filed for count in each.tokens], np.intp),
            np.array([signs for each in filed for signs in each.personal], np.intp),
        )
        return cls(
            stop=len(messages),
            passages=passages,
            dialogue=dialogue,
            speakers={name: marks[positions] for name, marks in _speakers(messages).items()},
            spellings=_spellings(messages),
            repeated=_repeated(transcript, passages, dialogue.by_user),
            dates=[(at, stamp) for at, message in enumerate(messages) if (stamp := stamp_of(message.text)[0])],
            changes=Changes.of(transcript, len(messages)),
        )

    def sequels(self, passage: Passage, transcript: Transcript) -> list[tuple[set[str], list[Passage]]]:
        """For each of its statements, the stems, and what the user said afterwards on that subject. It is a guess."""
        if passage not in self._sequels:
            text = passage.of(transcript)
            said = [sentence for span in sentences(text) if not is_question(sentence := span.of(text))]
            self._sequels[passage] = [
                (set(terms(sentence)), [Passage(*each) for each in self.changes.later(sentence, passage.position)])
                for sentence in said
            ]
        return self._sequels[passage]

    @property
    def nbytes(self) -> int:
        vectors = self.dialogue.vectors
        entries = len(self.passages) + len(self.spellings) + len(self.changes.said)
        return self.dialogue.words.postings.nbytes + (vectors.nbytes if vectors else 0) + BYTES_PER_ENTRY * entries


def passages_of(transcript: Transcript, stop: int) -> list[Passage]:
    messages = transcript.messages[:stop]
    return [Passage(at, *span) for at, message in enumerate(messages) for span in message.derive(_chunks_of)]


def _chunks_of(message: Message) -> tuple[Span, ...]:
    """Of what it says and the calls that it makes, but not of what it thinks."""
    text = message.full_text
    parts = [*spoken_spans(message), Span(len(message.text), len(text))]
    return tuple(Span(at + start, at + stop) for at, end in parts for start, stop in chunks(text[at:end]))


def _filed(message: Message, tokenizer: Tokenizer) -> _Filed:
    text, size = message.full_text, message.size(tokenizer)
    texts = [span.of(text) for span in message.derive(_chunks_of)]
    # Only ranking reads these sizes, so a share of the message's will do.
    said = size - FRAMING_TOKENS - message.media_tokens - message.reasoning_size(tokenizer)
    tokens = tuple(said * len(each) // len(text) for each in texts)
    # An essay or a tool's output tells no news about its author.
    is_personal = message.role == "user" or (message.role == "assistant" and not message.calls and len(texts) == 1)
    personal = bytes(map(personal_signs, texts)) if is_personal else bytes(len(texts))
    return _Filed(postings_of(texts), tokens, personal)


def _spellings(messages: Sequence[Message]) -> list[str]:
    runs = set[str]().union(*(message.full_text.split() for message in messages))
    found = set(words(" ".join(runs)))
    return sorted(word for word in found if len(word) >= SHORTEST_SPELLING and word.isalpha())


def _speakers(messages: Sequence[Message]) -> dict[str, Marks]:
    """Group chats and imported logs name the speaker, in a field or as in `Ana: hello`."""
    spoken: dict[str, list[int]] = {}
    for at, message in enumerate(messages):
        label = _SPEAKER_LABEL.match(message.text, stamp_of(message.text)[1])
        if message.role in ("user", "assistant") and (name := message.name or (label and label[1])):
            spoken.setdefault(name, []).append(at)
    return {
        name: np.bincount(positions, minlength=len(messages)) > 0
        for name, positions in spoken.items()
        if messages[positions[0]].name or len(positions) >= max(2, SPEAKER_SHARE * len(messages))
    }


def _repeated(transcript: Transcript, passages: Sequence[Passage], by_user: Marks) -> dict[int, int]:
    said = {
        row: (transcript.messages[passages[row].position].name, passages[row].of(transcript))
        for row in np.flatnonzero(by_user).tolist()
    }
    last = {words: row for row, words in said.items()}
    return {row: last[words] for row, words in said.items() if last[words] != row}


def embedded_texts(transcript: Transcript, stop: int) -> list[str]:
    """Returns what to embed for each passage. It is nothing for a tool's logs and code, which are found by words."""
    texts = (
        (passage.of(transcript), transcript.messages[passage.position]) for passage in passages_of(transcript, stop)
    )
    return [text if message.role not in RESULT_ROLES or _is_prose(text) else "" for text, message in texts]


def _is_prose(text: str) -> bool:
    runs = text.split()
    return not text.isascii() or sum(map(str.isalpha, runs)) >= PROSE_SHARE * len(runs)
