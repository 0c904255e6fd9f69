"""Says what became of each piece of material in one prompt, for the model's index and the operator's table."""

from dataclasses import dataclass
from typing import Literal

from context_mode.context.material.catalogue import Material, Version

MOST_VERSIONS_LISTED = 8

Fate = Literal["kept", "quoted", "left_out"]
_FATES: dict[Fate, str] = {"kept": "shown whole", "quoted": "quoted whole", "left_out": "left out"}


@dataclass(frozen=True)
class Listing:
    """Holds what became of one piece. This form is stored."""

    name: str
    source: str
    """Who or what it came from, in words for a reader."""
    positions: tuple[int, ...]
    """The message of each version, oldest first."""
    tokens: int
    """The size of the newest version."""
    fate: Fate
    """Whether a version stays as a message, is quoted in a block, or neither."""
    reason: str
    shown: tuple[int, ...] = ()
    """The positions of the versions that are sent."""

    @property
    def line(self) -> str:
        """Returns its line in the index."""
        *older, newest = (position + 1 for position in self.positions)
        where, fate = f"message {newest}", _FATES[self.fate]
        if older:
            listed = ", ".join(map(str, older[-MOST_VERSIONS_LISTED:]))
            where = f"newest of {len(self.positions)} versions in {where}, older ones in {listed}"
            fate = f"message {', '.join(str(at + 1) for at in self.shown)} is {fate}" if self.shown else fate
        return f"- {self.name} ({self.source}, {self.tokens:,} tokens; {where}): {fate}"


def listing_of(piece: Material, fate: Fate, reason: str, shown: tuple[int, ...] = ()) -> Listing:
    source = "from the user" if piece.versions[0].pasted else "by the assistant"
    positions = tuple(version.position for version in piece.versions)
    return Listing(piece.name, source, positions, piece.newest.tokens, fate, reason, shown)


def version_label(piece: Material, version: Version) -> str:
    """Returns the words that say which version of a piece a quotation comes from."""
    number, count = piece.versions.index(version) + 1, len(piece.versions)
    if number == count:
        return f"{piece.name}, the newest of {count} versions" if count > 1 else piece.name
    return f"{piece.name}, an OLDER version, {number} of {count}; the newest is in message {piece.newest.position + 1}"
