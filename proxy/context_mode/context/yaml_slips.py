"""Names what a paste has left in a YAML file. Most of it is invisible, and the parser blames another line."""

import re

# Further along a line they are only text.
_LAYOUT = re.compile(rb"[ -]*(\w+:)?")
_SLIPS = {
    "```": "remove the Markdown fence",
    "\t": "indent with spaces, not tabs",
    "\N{NO-BREAK SPACE}": "replace the no-break space with a plain one",
    "\N{IDEOGRAPHIC SPACE}": "replace the full-width space with a plain one",
}


def likely_fix(content: bytes) -> str:
    """A clause to follow the parser's complaint, or nothing. It never quotes the file, which may hold keys."""
    for number, line in enumerate(content.splitlines(), 1):
        after_layout = _LAYOUT.sub(b"", line, count=1)
        for slip, fix in _SLIPS.items():
            if after_layout.startswith(slip.encode()):
                return f"; on line {number}, {fix}"
    return ""
