"""Rules about form that code can check in a reply: a length, a language, a banned mark or word."""

import re
from collections.abc import Iterator

from context_mode.context.pins.claims import Claim
from context_mode.context.text import is_chinese, sentences

# Shorter text may be a name, a command or the user's next rule, which need not be in the language of the replies.
SHORTEST_JUDGED = 200
# Models count loosely, and a few words over is not worth an operator's time.
LENGTH_SLACK = 1.25

_EMOJI = re.compile("[\U0001f300-\U0001faff✅❌✨⭐]")
_BULLET = re.compile(r"^ {0,3}[-*•] ", re.MULTILINE)
_MARKS = {
    frozenset({"emoji"}): _EMOJI,
    frozenset({"表情"}): _EMOJI,
    frozenset({"表情", "情符", "符号"}): _EMOJI,
    frozenset({"bullet"}): _BULLET,
    frozenset({"table"}): re.compile(r"^\|.{1,400}\|$", re.MULTILINE),
    frozenset({"comma"}): re.compile(r",\s"),
    frozenset({"em", "dash"}): re.compile("—"),
    frozenset({"exclam", "mark"}): re.compile(r"!(?:\s|$)"),
    frozenset({"markdown"}): re.compile(r"^#{1,6} |\*\*\w", re.MULTILINE),
}
_BANNED_WORD = re.compile(r"(?:\bsay|\bthe (?:word|phrase)|说|出现) ?[\"“'「]([^\"”'」]{2,40})[\"”'」]", re.IGNORECASE)
_ABOUT_REPLIES = re.compile(r"\b(?:answer|repl|respon|speak|keep it)|回答|回复", re.IGNORECASE)


def breach(text: str, claim: Claim, clause: str) -> str | None:
    """The sentence of `text` that breaks the rule in `clause`, or its first if the whole is at fault."""
    for offset in _offences(text, claim, clause):
        return next((span.of(text) for span in sentences(text) if span.stop > offset), None)
    return None


def _offences(text: str, claim: Claim, clause: str) -> Iterator[int]:
    if not claim.favours:
        if (mark := _MARKS.get(claim.subject)) and (found := mark.search(text)):
            yield found.start()
        if (word := _BANNED_WORD.search(clause)) and len(text) >= SHORTEST_JUDGED:
            pattern = rf"(?<![a-z\"“'「]){re.escape(word[1])}(?![a-z])"
            yield from (found.start() for found in re.finditer(pattern, text, re.IGNORECASE))
    elif len(claim.choices) == 1 and not claim.topic and _ABOUT_REPLIES.search(clause):
        (choice,) = claim.choices
        if len(text) >= SHORTEST_JUDGED and "```" not in text and _misses(text, *choice):
            yield 0


def _misses(text: str, question: str, answer: str) -> bool:
    if question in {"most word", "most 字"} and answer.isdecimal():
        length = len(text) if question == "most 字" else len(text.split())
        return length > int(answer) * LENGTH_SLACK
    return (answer == "chinese" and text.isascii()) or (answer == "english" and is_chinese(text))
