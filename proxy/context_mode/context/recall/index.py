"""What recall knows of the folded messages. It yields positions: the text always comes from the request."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from context_mode.context.message import Arguments, Result
from context_mode.context.recall.chunks import Chunk, chunks_of
from context_mode.context.recall.corrections import Ledger
from context_mode.context.recall.postings import Postings
from context_mode.context.recall.profiles import profiles_of, speaker_of
from context_mode.context.recall.vectors import Vectors
from context_mode.context.transcript import Transcript

_COLUMNS = np.dtype(
    [
        *((name, np.int32) for name in (*Chunk._fields, "turn", "message_tokens", "words", "speaker", "debuts")),
        *((name, np.bool_) for name in ("by_user", "names", "personal", "dated")),
    ]
)


@dataclass(frozen=True, eq=False)
class RecallIndex:
    stop: int
    chunks: NDArray[np.void]
    """A row for each chunk. `words` counts its words, and `debuts` those that no earlier chunk has."""
    speakers: Sequence[str]
    words: Postings
    entities: Postings
    vectors: Vectors | None
    ledger: Ledger
    _ahead: list[tuple[str, Ledger]] = field(default_factory=list)
    """The ledger as last extended into a tail, with the prefix hash that it reached."""
    _derived: dict[object, Any] = field(default_factory=dict, init=False)

    @classmethod
    def build(cls, transcript: Transcript, stop: int, vectors: NDArray[np.float32] | None) -> "RecallIndex":
        """`vectors` has a unit row for each of `chunks_of(transcript, stop)`. One index serves any settings."""
        messages, chunks = transcript.messages[:stop], chunks_of(transcript, stop)
        if vectors is not None and len(vectors) != len(chunks):
            raise ValueError(f"{len(chunks)} chunks need as many vectors, not {len(vectors)}")
        profiles = [profile for message in messages for profile in message.derive(profiles_of, transcript.tokenizer)]
        worded = [profile.words.split() for profile in profiles]
        words, entities = Postings.of(worded), Postings.of([profile.entities.split() for profile in profiles])
        speakers: dict[str, int] = {}
        spoken_by = [speakers.setdefault(speaker_of(message), len(speakers)) for message in messages]
        rows = [
            (
                *chunk,
                transcript.turns[chunk.position],
                transcript.tokens(chunk.position, chunk.position + 1),
                len(its_words),
                spoken_by[chunk.position],
                debuts,
                messages[chunk.position].role == "user",
                bool(profile.entities),
                profile.personal,
                profile.dated,
            )
            for chunk, profile, its_words, debuts in zip(chunks, profiles, worded, words.debuts().tolist(), strict=True)
        ]
        ledger = Ledger().extended(transcript, len(messages))
        return cls(
            len(messages), np.array(rows, _COLUMNS), tuple(speakers), words, entities, Vectors.of(vectors), ledger
        )

    def __len__(self) -> int:
        return len(self.chunks)

    def derive(self, function: Callable[["RecallIndex", *Arguments], Result], *arguments: *Arguments) -> Result:
        """What no question changes is worked out once."""
        if (key := (function, arguments)) not in self._derived:
            self._derived[key] = function(self, *arguments)
        return cast(Result, self._derived[key])

    def chunk(self, row: int) -> Chunk:
        return Chunk(*self.chunks[row].item()[: len(Chunk._fields)])

    def rows_of(self, position: int) -> range:
        return range(*np.searchsorted(self.chunks["position"], (position, position + 1)))

    def ledger_to(self, transcript: Transcript, stop: int) -> Ledger:
        """Covers at least `messages[:stop]`. A conversation that only grows has only its new messages read."""
        known = (ledger for prefix, ledger in self._ahead[:] if transcript.holds(ledger.stop, prefix))
        ledger = next(known, self.ledger).extended(transcript, stop)
        self._ahead[:] = [(transcript.prefixes[ledger.stop], ledger)]
        return ledger

    def before(self, stop: int) -> "RecallIndex":
        """A view that ranks as an index of `messages[:stop]` would."""
        if stop >= self.stop:
            return self
        size = self.rows_of(stop).start
        return replace(
            self,
            stop=stop,
            chunks=self.chunks[:size],
            words=self.words.first(size),
            entities=self.entities.first(size),
            vectors=self.vectors and Vectors.of(self.vectors.rows[:size]),
        )

    @property
    def nbytes(self) -> int:
        parts = (self.chunks, self.words, self.entities, self.vectors, self.ledger)
        return sum(part.nbytes for part in parts if part is not None)
