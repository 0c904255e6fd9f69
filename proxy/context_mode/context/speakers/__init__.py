"""Says who wrote each part of a message. The role `user` does not mean that a person spoke."""

from context_mode.context.speakers.kinds import Kind, is_typed, kind_at
from context_mode.context.speakers.markup import Author, blocks_in, request_text, spoken
from context_mode.context.speakers.prose import own_words, stamp_of

__all__ = ["Author", "Kind", "blocks_in", "is_typed", "kind_at", "own_words", "request_text", "spoken", "stamp_of"]
