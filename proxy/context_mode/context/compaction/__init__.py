"""Folds old messages into a head. `modes.plan` says to keep or to compact, and `Compact.carried_out` does it.

modes     when to compact, and whether it pays
cuts      where the cut falls, and which messages stay whole beside it
writing   how the room is shared between the parts of a head
dialogue  which turns and sentences the head quotes
material  which material it quotes, and its index of what is left out
stored    the result, as it is stored
edits     an operator's edits to it, and what a resumed checkpoint adds
"""

from context_mode.context.compaction.stored import Compaction, Head
from context_mode.context.compaction.writing import summary_room

__all__ = ["Compaction", "Head", "summary_room"]
