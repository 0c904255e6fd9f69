"""Shortens a text to one line, for a label or a list."""

import re

LINE_LENGTH = 200

_LAST_WORD = re.compile(r"[\w./-]*\Z", re.ASCII)


def one_line(text: str, length: int = LINE_LENGTH) -> str:
    line = " ".join(text[: 4 * length].split())
    if len(line) <= length:
        return line
    # Half an id would pass for a whole one.
    return (_LAST_WORD.sub("", line[:length]).rstrip() or line[:length]) + "…"
