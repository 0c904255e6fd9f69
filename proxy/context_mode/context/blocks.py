"""The labelled blocks that the proxy puts in front of a message. Quoted text cannot open or close one."""

import re
from typing import Literal, get_args

from context_mode.text.tokens import Tokenizer

Label = Literal[
    "project_rules",
    "user_quotes",
    "pinned_rules",
    "conversation_summary",
    "working_state",
    "material",
    "context_note",
    "recalled_messages",
    "knowledge",
    "memories",
]

# A longer name, such as `<knowledge-panel>`, is another tag.
_NAME = rf"(?:{'|'.join(get_args(Label))})(?![\w.:-])"
_OWN_TAG = re.compile(rf"<(?=\s{{0,8}}/?\s{{0,8}}{_NAME})", re.IGNORECASE)
# A rule may name a tag, and must stay exact. It only may not end a block, or open one that has more say than it has.
_TAG_IN_RULE = re.compile(rf"<(?=\s{{0,8}}(?:/\s{{0,8}}{_NAME}|(?i:/?\s{{0,8}}(?:pinned_rules|user_quotes))\b))")
_HOLD_RULES = {"project_rules", "user_quotes", "pinned_rules"}


def block(label: Label, text: str) -> str:
    tags = _TAG_IN_RULE if label in _HOLD_RULES else _OWN_TAG
    return f"<{label}>\n{tags.sub('&lt;', text)}\n</{label}>"


def body_of(label: Label, blocks: str) -> str:
    """The text of the block with this label; empty if there is none."""
    return blocks.partition(f"<{label}>\n")[2].partition(f"\n</{label}>")[0]


SEPARATOR = "\n\n"


SEPARATOR_TOKENS = 2


def block_tokens(text: str, tokenizer: Tokenizer) -> int:
    return tokenizer.count(text) + SEPARATOR_TOKENS if text else 0
