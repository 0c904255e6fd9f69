"""Estimates how often a conversation changes its topic, from words alone."""

from collections.abc import Sequence

from context_mode.context.compaction.cuts import opens_turn
from context_mode.formats.message import Message
from context_mode.text.languages import topic_terms

READ_CHARACTERS = 1000
LOOK_BACK = 4
# "Why?" and "Go on" bring no topic of their own.
FEWEST_TERMS = 3
LEAST_SHARED = 0.2


def topic_changes(messages: Sequence[Message]) -> int:
    """Counts the user's turns whose words hardly occur in the few messages before."""
    said = [frozenset(topic_terms(message.full_text[:READ_CHARACTERS])) for message in messages]
    changes = 0
    for at, terms in enumerate(said):
        if opens_turn(messages, at) and len(terms) >= FEWEST_TERMS:
            before = frozenset[str]().union(*said[max(0, at - LOOK_BACK) : at])
            changes += len(before) >= FEWEST_TERMS and len(terms & before) < LEAST_SHARED * len(terms)
    return changes
