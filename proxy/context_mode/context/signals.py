"""Turns at which hybrid mode would rather not compact."""

import re
import unicodedata

from context_mode.context.boundaries import opens_turn
from context_mode.context.message import Message
from context_mode.context.transcript import Transcript

_HIGH_RISK = re.compile(
    r"\b(?:refunds?|payments?|invoices?|chargebacks?|wire transfers?|bank transfers?|remittances?|contracts?|clauses?"
    r"|liability|indemnit\w{1,3}|lawsuits?|loans?|mortgages?|deposits?|purchase orders?|overcharged?)\b"
    r"|[$€£¥] ?\d|\d ?(?:usd|eur|rmb|dollars|euros)\b"
    r"|退款|付款|转账|汇款|支付|金额|发票|合同|条款|违约|赔偿|贷款|定金|报价|\d ?万?元"
)
_CITES_MATERIAL = re.compile(
    r"\b(?:the|this|that|above|attached) (?:document|paper|report|spec|manual|article|section|chapter|table|file)\b"
    r"|\b(?:section|page|chapter|paragraph|appendix) \d|\baccording to\b"
    r"|文档|论文|报告|手册|资料|原文|上文|第.{1,3}[章节页段条]"
)
RECENT_TURNS = 3
MATERIAL_TOKENS = 500


def is_high_risk(transcript: Transcript, extra_words: tuple[str, ...]) -> bool:
    """Money, contracts or the policy's own words came up in the last few turns."""
    words = [_folded(word) for word in extra_words if word.strip()]
    texts = [message.derive(_opening_and_close) for message in _recent_turns(transcript)]
    return any(_HIGH_RISK.search(text) or any(word in text for word in words) for text in texts)


def is_knowledge_heavy(transcript: Transcript) -> bool:
    """Most of the last few turns bring material or ask about it."""
    working = [
        message
        for message in _recent_turns(transcript)
        if message.size(transcript.tokenizer) > MATERIAL_TOKENS
        or _CITES_MATERIAL.search(message.derive(_opening_and_close))
    ]
    return len(working) * 2 > RECENT_TURNS


def _recent_turns(transcript: Transcript) -> list[Message]:
    messages = transcript.messages
    return [messages[at] for at in range(len(messages))[-40:] if opens_turn(messages, at)][-RECENT_TURNS:]


def _opening_and_close(message: Message) -> str:
    """A long message states its business at one end."""
    text = message.text
    return _folded(text if len(text) <= 2000 else f"{text[:1000]}\n{text[-1000:]}")


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
