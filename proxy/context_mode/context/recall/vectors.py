"""Likeness of meaning, measured from the conversation's own centre.

What all chunks have in common, such as their language, their tone or an embedder's offset, says nothing about any one
of them. With it taken out, an unrelated chunk scores about zero under any embedder.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# The centre of a few chunks is mostly those chunks, so it is drawn towards zero as if by this many more.
DAMPING = 4


@dataclass(frozen=True, eq=False)
class Vectors:
    rows: Floats
    centre: Floats
    lengths: Floats
    """Of each row, from the centre."""

    @classmethod
    def of(cls, rows: Floats | None) -> "Vectors | None":
        if rows is None or not rows.size:
            return None
        centre = rows.sum(axis=0) / np.float32(len(rows) + DAMPING)
        squares = 1 - 2 * _dots(rows, centre) + centre @ centre
        return cls(rows, centre, np.sqrt(np.maximum(squares, 1e-6)))

    def likeness(self, vector: Floats | None) -> Floats | None:
        """A cosine for each row; None for a vector that is missing, empty or from another embedder."""
        if vector is None or vector.shape != self.centre.shape or not vector.any():
            return None
        offset = vector - self.centre
        cosines: Floats = (_dots(self.rows, offset) - self.centre @ offset) / self.lengths
        return cosines / np.float32(max(float(np.linalg.norm(offset)), 1e-3))

    def cosines(self, vector: Floats) -> Floats:
        """From zero. Seen from the centre of a repetitive history, any question is like its one odd message."""
        return _dots(self.rows, vector)

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + self.centre.nbytes + self.lengths.nbytes


def _dots(rows: Floats, vector: Floats) -> Floats:
    # Not `@`: BLAS wakes a pool of threads, and rounds by how many there are.
    dots: Floats = np.einsum("ij,j->i", rows, vector)
    return dots
