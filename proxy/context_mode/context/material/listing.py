"""What became of each piece of material in one prompt. The model gets it as an index, and the operator as a table."""

from dataclasses import dataclass
from typing import Literal

from context_mode.context.material.catalogue import Material, Version

MOST_VERSIONS_LISTED = 8

Fate = Literal["kept", "quoted", "left_out"]
_FATES: dict[Fate, str] = {"kept": "shown whole", "quoted": "quoted whole", "left_out": "left out"}


@dataclass(frozen=True)
class Listing:
    """One piece. This form is stored."""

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
        """Its line in the index."""
        *older, newest = (position + 1 for position in self.positions)
        where = f"message {newest}"
        if older:
            listed = ", ".join(map(str, older[-MOST_VERSIONS_LISTED:]))
            where = f"newest of {len(self.positions)} versions in {where}, older ones in {listed}"
        fate = _FATES[self.fate]
        if older and self.shown:
            fate = f"message {', '.join(str(position + 1) for position in self.shown)} is {fate}"
        return f"- {self.name} ({self.source}, {self.tokens:,} tokens; {where}): {fate}"


def listing_of(piece: Material, fate: Fate, reason: str, shown: tuple[int, ...] = ()) -> Listing:
    source = "from the user" if piece.versions[0].pasted else "by the assistant"
    positions = tuple(version.position for version in piece.versions)
    return Listing(piece.name, source, positions, piece.newest.tokens, fate, reason, shown)


def version_label(piece: Material, version: Version) -> str:
    """Returns the words that say which version of a piece a quotation comes from."""
    count = len(piece.versions)
    if count == 1:
        return piece.name
    if version == piece.newest:
        return f"{piece.name}, the newest of {count} versions"
    number = piece.versions.index(version) + 1
    return f"{piece.name}, an OLDER version, {number} of {count}; the newest is in message {piece.newest.position + 1}"
