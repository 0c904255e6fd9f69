"""Writes the labelled blocks that the proxy puts in front of a message. Quoted text cannot open or close one."""

import re
from typing import Literal, get_args

from context_mode.text.tokens import Tokenizer

RuleLabel = Literal["project_rules", "user_quotes", "pinned_rules"]
HeadLabel = Literal["conversation_summary", "working_state", "material", "context_note"]
Label = Literal[RuleLabel, HeadLabel, "recalled_messages", "knowledge", "memories"]
SEPARATOR, SEPARATOR_TOKENS = "\n\n", 2

# A longer name, such as `<knowledge-panel>`, is another tag.
_NAME = rf"(?:{'|'.join(get_args(Label))})(?![\w.:-])"
_OWN_TAG = re.compile(rf"<(?=\s{{0,8}}/?\s{{0,8}}{_NAME})", re.IGNORECASE)
# A rule may name a tag, and must stay exact. It only may not end a block, or open one that has more say than it has.
_TAG_IN_RULE = re.compile(rf"<(?=\s{{0,8}}(?:/\s{{0,8}}{_NAME}|(?i:/?\s{{0,8}}(?:pinned_rules|user_quotes))\b))")


def block(label: Label, text: str) -> str:
    """Returns the text between its tags, or nothing if it is empty."""
    tags = _TAG_IN_RULE if label in get_args(RuleLabel) else _OWN_TAG
    return text and f"<{label}>\n{tags.sub('&lt;', text)}\n</{label}>"


def body_of(label: Label, blocks: str) -> str:
    return blocks.partition(f"<{label}>\n")[2].partition(f"\n</{label}>")[0]


def joined(*texts: str) -> str:
    return SEPARATOR.join(filter(None, texts))


def block_tokens(text: str, tokenizer: Tokenizer) -> int:
    return tokenizer.count(text) + SEPARATOR_TOKENS if text else 0
