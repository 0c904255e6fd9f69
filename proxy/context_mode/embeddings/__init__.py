"""Turns texts into vectors of length one, or of zeros for an empty text. Any failure is an `EmbedderError`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from context_mode.text.words import script_of

Matrix = NDArray[np.float32]


class Embedder:
    name: str
    trust = 1.0
    """From 0 to 1, how far a likeness that it finds shows that two texts are on one subject."""
    is_english = False

    def reads(self, text: str) -> bool:
        """Says whether its vector means anything. To a model of English, all texts in another script look alike."""
        return not self.is_english or script_of(text) == "latin"

    async def embed(self, texts: Sequence[str]) -> Matrix:
        # Tokenizers refuse half a surrogate pair.
        rows = await self._rows([text.strip().encode(errors="replace").decode() for text in texts])
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        return np.asarray(rows / np.where(lengths > 0, lengths, 1), np.float32)

    async def _rows(self, texts: list[str]) -> NDArray[np.floating]:
        raise NotImplementedError
