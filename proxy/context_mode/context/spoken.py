"""A history without its system messages, which clients move on every turn or add for one.

A compaction is also stored in these terms, so that a history with other notes in other places finds the same head.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from context_mode.context.compaction import Compaction
from context_mode.context.transcript import Transcript
from context_mode.formats.message import SYSTEM_ROLES, digest_of


@dataclass(frozen=True)
class Spoken:
    positions: Sequence[int]
    prefixes: Sequence[str]
    """`prefixes[n]` is the hash of the first `n` messages that are left."""

    @classmethod
    def of(cls, transcript: Transcript) -> "Spoken":
        positions = [at for at, message in enumerate(transcript.messages) if message.role not in SYSTEM_ROLES]
        same = next((count for count, at in enumerate(positions) if at != count), len(positions))
        later = (transcript.messages[at].digest for at in positions[same:])
        prefixes = accumulate(later, digest_of, initial=transcript.prefixes[same])
        return cls(positions, [*transcript.prefixes[:same], *prefixes])

    def counted(self, compaction: Compaction) -> Compaction | None:
        """Returns a compaction with positions that leave system messages out, or None if it rests on one of those."""
        own = set(self.positions)
        if not all(position in own for position in (compaction.cut.at, *dict(compaction.cut.excerpts))):
            return None
        counted = replace(compaction, instructions=()).moved(lambda at: bisect_left(self.positions, at))
        basis = max(counted.basis, counted.cut.at + 1)
        return replace(counted, basis=basis) if basis <= counted.length <= len(self.positions) else None

    def placed(self, counted: Compaction) -> Compaction | None:
        """Returns a counted compaction in this history's positions, or None if this history is too short for it."""
        return counted.moved(self.positions.__getitem__) if counted.length <= len(self.positions) else None
