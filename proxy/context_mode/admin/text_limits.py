"""Checks the text that an operator hands in. It is never cut short: it is taken whole or refused."""

from context_mode.errors import RequestError
from context_mode.formats.message import valid_text

LONGEST_PIN = 2000
LONGEST_SUMMARY = 40_000


def checked_text(text: str, noun: str, longest: int) -> str:
    """Returns the text without a byte order mark, Windows line ends or white space around it."""
    text = valid_text(text).removeprefix("\ufeff").replace("\r\n", "\n").strip()
    if not text:
        raise RequestError(f"The {noun} has no text.", param="text")
    if len(text) > longest:
        problem = f"The {noun} has {len(text):,} characters, and the limit is {longest:,}. Shorten it."
        raise RequestError(problem, code="text_too_long", param="text")
    return text
