"""Says who wrote each part of a message. The role `user` does not mean that a person spoke.

kinds   whether a message is speech, a reply, a result or the client's own text
markup  fenced and tagged blocks, and a model's thinking
prose   the words that a person typed, apart from what they pasted
output  what a tool's result states, and the calls that a reply writes out
"""

from context_mode.context.speakers.kinds import Kind, is_typed, kind_at
from context_mode.context.speakers.markup import Author, blocks_in, request_text, spoken
from context_mode.context.speakers.prose import own_words, stamp_of

__all__ = ["Author", "Kind", "blocks_in", "is_typed", "kind_at", "own_words", "request_text", "spoken", "stamp_of"]
