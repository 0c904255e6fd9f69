"""Requests that a client makes on its own account, beside a conversation."""

from context_mode.text.languages import Cue, has_cue, is_question, may_have_cue
from context_mode.text.sentences import sentences

READ = 400


def orders_a_label(text: str) -> bool:
    """It orders a title, tags or the like for the chat. A person's question about one is part of the conversation."""
    opening = text[:READ]
    if not may_have_cue(opening, Cue.CHAT_LABEL):
        return False
    said = (span.of(opening) for span in sentences(opening))
    return any(has_cue(each, Cue.CHAT_LABEL) and has_cue(each, Cue.CHAT) and not is_question(each) for each in said)
