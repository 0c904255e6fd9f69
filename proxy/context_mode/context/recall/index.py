"""What recall knows of the folded messages. It holds positions and no text."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from context_mode.context.recall.chunks import Chunk, chunks_of, text_to_embed
from context_mode.context.recall.settings import RecallSettings
from context_mode.context.text import terms
from context_mode.context.transcript import Transcript


@dataclass(frozen=True, eq=False)
class RecallIndex:
    stop: int
    chunks: list[Chunk]
    words: list[frozenset[str]]
    vectors: NDArray[np.float32] | None

    @classmethod
    def build(
        cls, transcript: Transcript, stop: int, vectors: NDArray[np.float32] | None, settings: RecallSettings
    ) -> "RecallIndex":
        chunks = chunks_of(transcript, stop)
        return cls(stop, chunks, [frozenset(terms(text_to_embed(transcript, chunk))) for chunk in chunks], vectors)

    @property
    def nbytes(self) -> int:
        return 4096 * len(self.chunks)
