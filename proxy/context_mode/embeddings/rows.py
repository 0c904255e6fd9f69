"""Prepares what goes into an embedder, and what comes out."""

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]


def cleaned(text: str) -> str:
    """Strips the text, and replaces the half surrogate pairs that tokenizers refuse."""
    return text.strip().encode(errors="replace").decode()


def unit(rows: NDArray[np.floating]) -> Matrix:
    """Scales each row to length one. A row of zeros stays as it is."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths > 0, lengths, 1), np.float32)
