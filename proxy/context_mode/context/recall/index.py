"""Files the folded messages, and reads what is asked of them. The text always comes from the request."""

import re
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from context_mode.context.pins.changes import Changes
from context_mode.context.policy import RecallSettings
from context_mode.context.recall.packing import Hit
from context_mode.context.speakers import own_words, stamp_of
from context_mode.context.speakers.markup import spoken_spans
from context_mode.context.transcript import Transcript
from context_mode.formats.message import FRAMING_TOKENS, RESULT_ROLES, Message
from context_mode.text.languages import is_question, topic_words
from context_mode.text.search.chunks import chunks
from context_mode.text.search.dialogue import Dialogue, Floats, Mask, personal_signs
from context_mode.text.search.postings import WordIndex, literal_key, literals, postings_of
from context_mode.text.search.query import FEW_WORDS, Query
from context_mode.text.sentences import Span, sentences
from context_mode.text.tokens import Tokenizer
from context_mode.text.words import stem, terms, words

# A label that opens this share of the messages is a speaker's name.
SPEAKER_SHARE = 0.1
# Shorter words are a slip away from many others.
SHORTEST_SPELLING = 6
MOST_RESPELLINGS = 6
RECENT_MESSAGES, RECENT_CHARACTERS = 4, 10_000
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


def query_of(transcript: Transcript) -> Query:
    """Returns the query of the newest message that a person spoke."""
    question = transcript.question
    return Query() if question is None else transcript.messages[question].derive(_query, typed_last(transcript)[1])


def typed_last(transcript: Transcript) -> tuple[str, str]:
    """Returns the newest message that a person spoke and the one before it, without their client's template."""
    spoken = filter(transcript.is_speech, range(-1 if transcript.question is None else transcript.question, -1, -1))
    typed = (transcript.messages[at].derive(_typed) for at in spoken)
    return next(typed, ""), next(typed, "")


def recent_stems(transcript: Transcript, start: int) -> set[str]:
    """Returns the stems of the exchanges just before the question, as far as they are after `start`."""
    stop = transcript.question or 0
    recent = transcript.messages[max(start, stop - RECENT_MESSAGES) : stop]
    return {term for message in recent for term in message.derive(_stems).split()}


def widened(query: Query, index: RecallIndex, settings: RecallSettings) -> Query:
    """Adds the policy's other names for what a query mentions, and puts its slips right."""
    weights = dict(query.words)
    said = f" {' '.join(terms(query.text))} " if settings.synonyms else ""
    for group in settings.synonyms:
        if any(f" {' '.join(terms(name))} " in said or literal_key(name) in weights for name in group if words(name)):
            weights |= {word: 1.0 for name in group for word in (*topic_words(name), *literals(name))}
    # A number that is nearly right is another number, and few slips are in the first letter.
    spelled = (word for word in weights if len(word) >= SHORTEST_SPELLING and word.isalpha())
    for word in [word for word in spelled if not index.dialogue.words.holders(stem(word)).size][:MOST_RESPELLINGS]:
        start, stop = (bisect_left(index.spellings, chr(ord(word[0]) + step)) for step in (0, 1))
        rivals, least = index.spellings[start:stop], settings.fuzzy_threshold
        if near := process.extractOne(word, rivals, scorer=OSA.normalized_similarity, score_cutoff=least):
            weights[near[0]] = weights.pop(word) * near[1] ** 2
    return replace(query, words=weights)


def pointed(query: Query, index: RecallIndex) -> tuple[Query, Mask | None]:
    """Returns what is left to search for, and the chunks of the speakers whom a query names."""
    named = [name for name in index.speakers if (parts := set(words(name))) and parts <= query.words.keys()]
    if not named or len(index.speakers) < 2 or not (query.asks or query.looks_back):
        return query, None
    # The others greet a speaker by name, so the name as a word would point at the wrong side.
    names = words(" ".join(named))
    rest = {word: weight for word, weight in query.words.items() if word not in names}
    return replace(query, words=rest), np.logical_or.reduce([index.speakers[name] for name in named])


def _query(message: Message, before: str) -> Query:
    return Query.of(message.derive(_typed), before)


def _typed(message: Message) -> str:
    """Returns the person's own words. A paste counts only if those, such as "fix this", name too little."""
    text, opening = message.text, stamp_of(message.text)[1]
    typed = "\n".join(text[max(start, opening) : stop] for start, stop in own_words(message))
    return typed if len(topic_words(typed[:RECENT_CHARACTERS])) >= FEW_WORDS else text[opening:]


def _stems(message: Message) -> str:
    text = message.full_text[:RECENT_CHARACTERS]
    return " ".join({*terms(text), *map(stem, literals(text))})
