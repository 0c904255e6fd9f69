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
    along_centre: Floats
    lengths: Floats
    """Of each row, from the centre."""

    @classmethod
    def of(cls, rows: Floats | None) -> "Vectors | None":
        if rows is None or not rows.size:
            return None
        is_embedded = rows.any(axis=1)
        centre = rows.sum(axis=0) / np.float32(is_embedded.sum() + DAMPING)
        along_centre = _dots(rows, centre)
        lengths = np.sqrt(np.maximum(1 - 2 * along_centre + centre @ centre, 1e-6))
        # A chunk with no vector is like nothing.
        return cls(rows, centre, along_centre, np.where(is_embedded, lengths, np.float32(np.inf)))

    def cosines(self, vector: Floats | None) -> tuple[Floats, Floats] | None:
        """For each row, one from the centre and one from zero. None for a vector that is missing, empty or foreign.

        Seen from the centre of a repetitive history, any question is like its one odd message, so both are needed.
        """
        if vector is None or vector.shape != self.centre.shape or not vector.any():
            return None
        offset, from_zero = vector - self.centre, _dots(self.rows, vector)
        from_centre = (from_zero - self.along_centre - self.centre @ offset) / self.lengths
        return from_centre / np.float32(max(float(np.linalg.norm(offset)), 1e-3)), from_zero

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + self.centre.nbytes + 2 * self.lengths.nbytes


def _dots(rows: Floats, vector: Floats) -> Floats:
    # Not `@`: BLAS wakes a pool of threads, and rounds by how many there are.
    dots: Floats = np.einsum("ij,j->i", rows, vector)
    return dots
