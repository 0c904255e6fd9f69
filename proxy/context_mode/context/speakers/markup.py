"""Finds the fenced and tagged blocks of a message, and whose they are. Tag names are the same in any language."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from context_mode.formats.message import Message
from context_mode.text.sentences import Span

LONGEST_LABEL = 300
# A shorter pair of tags inside a sentence is talked about, as in "wrap it in <a></a>".
SHORTEST_INLINE = 40

_MARK = re.compile(
    r"`{3,}|~{3,}|\"\"\"|'''|(?P<inline>`[^`\n]{1,200}`(?!`))"
    r"|<(?P<closes>/?)(?P<tag>[A-Za-z][\w:-]{0,40})(?: [^<>\n]{0,400})?>"
)
_COMMAND = re.compile(r"</command-(?:name|args|message)>\s*+(?!<)")
_FILE_LABEL = re.compile(r"[*`]{0,2}([\w./\\-]+\.[A-Za-z]\w{0,9})[*`:]{0,3}|#+ (?:.* )?(\S+\.mdc?)(?: .*)?")
RULE_FILE_TITLE = re.compile(
    r"(?=#|.*:\n|\S+\n).{0,200}?((?<![\w-])(?!README|CHANGE)[A-Z]{4,}(?:\.local)?\.md\b|\.\w+rules\b).{0,200}\n"
)
_CLIENT_TAG = re.compile(
    r"(?:system|environment|session|ide|command|local-command|additional|turn|task|project|workspace)[_-].+"
    r"|environment|.+[_-](?:instructions|rules|guidelines|notification|info|memory|md)|(?:.+_)?reminder\w*",
    re.IGNORECASE,
)
_TYPED_TAG = re.compile(r"user[_-]?(?:query|message|input|request|prompt|question)", re.IGNORECASE)
# People lay out their own prompts with these. Beside a client's block, the client put them there.
_REQUEST_TAG = re.compile(r"task(?:[_-]description)?|query|question|request|prompt|feedback|answer", re.IGNORECASE)
_RULES_TAG = re.compile(r"instructions?|rules?|constraints?|requirements?|preferences?|guidelines", re.IGNORECASE)
_STYLE_TAG = re.compile(r"command-(?:name|args)|message|input|format|style|important|b|i|u|em|strong", re.IGNORECASE)


class Author(Enum):
    CLIENT = auto()
    TYPED = auto()
    """The client's wrapper around what a person typed. The rest of the message is then the client's."""
    LAYOUT = auto()
    """A person's own markup, around their own words."""
    PASTED = auto()


class Markup(NamedTuple):
    span: Span
    """With its marks, and with the line that names its file."""
    body: Span
    tag: str
    """Empty for a fence."""
    file: str
    author: Author


def blocks_in(message: Message) -> tuple[Markup, ...]:
    """Returns them in order. Only a person's blocks have others inside them, so a paste cannot pass for typed."""
    return message.derive(_blocks_in)


def request_text(message: Message) -> str:
    """Returns what a person sent: with what they pasted, and without what their client added."""
    text, blocks = message.text, blocks_in(message)
    if typed := [block.body.of(text).strip() for block in blocks if block.author is Author.TYPED]:
        return "\n".join(typed)
    edges = [0, *(edge for block in blocks if block.author is Author.CLIENT for edge in block.span), len(text)]
    return "".join(text[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True)).strip()


def is_client_tag(tag: str) -> bool:
    return _author(tag, "") is Author.CLIENT


def parts_of(message: Message) -> list[Span]:
    return [Span(start, stop) for start, stop in pairwise((0, *message.breaks, len(message.text)))]


def _blocks_in(message: Message) -> tuple[Markup, ...]:
    text, parts = message.text, parts_of(message)
    found: list[Markup] = []
    # The text that a slash command stands for comes straight after its name, and runs to the end of its part.
    expansions = [command.end() for command in _COMMAND.finditer(text)] if "<command-" in text else []
    for part in parts:
        start = next((at for at in expansions if part.start <= at < part.stop), part.stop)
        if title := part != parts[-1] and RULE_FILE_TITLE.match(text, *part):
            found.append(Markup(part, Span(title.end(), part.stop), "", title[1], Author.CLIENT))
        else:
            found += _scan(text, Span(part.start, start))
        if start < part.stop:
            found.append(Markup(Span(start, part.stop), Span(start, part.stop), "command-text", "", Author.CLIENT))
    has_client = any(block.author in {Author.CLIENT, Author.TYPED} for block in found)
    return tuple(map(_beside_a_client, found) if has_client else found)


def _beside_a_client(block: Markup) -> Markup:
    if block.author is Author.LAYOUT and _REQUEST_TAG.fullmatch(block.tag):
        return block._replace(author=Author.TYPED)
    return block._replace(author=Author.CLIENT) if _RULES_TAG.fullmatch(block.tag) else block


def _scan(text: str, part: Span) -> Iterator[Markup]:
    marks = [mark for mark in _MARK.finditer(text, *part) if not mark["inline"]]
    closings = defaultdict(list)
    for mark in marks:
        if mark["closes"] or not mark["tag"]:
            closings[mark["tag"] or mark[0]].append(mark)
    done = part.start
    for mark in marks:
        if mark.start() < done or mark["closes"]:
            continue
        tag = mark["tag"] or ""
        later = closings[tag or mark[0]]
        after = bisect_right(later, mark.start(), key=re.Match.start)
        opens_line = mark.start() == part.start or text[mark.start() - 1] == "\n"
        if after == len(later) and (tag or not opens_line):
            continue
        body_stop, stop = later[after].span() if after < len(later) else (part.stop, part.stop)
        # The line before a block may name its file.
        before = text[max(done, mark.start() - LONGEST_LABEL) : mark.start()] if opens_line else ""
        named = _FILE_LABEL.fullmatch((line := before[before.rstrip().rfind("\n") + 1 :]).strip())
        label, file = (line, named[1] or named[2]) if named else ("", "")
        author = _author(tag, label)
        if author is Author.PASTED and tag and not opens_line and stop - mark.start() < SHORTEST_INLINE:
            continue
        yield Markup(Span(mark.start() - len(label), stop), Span(mark.end(), body_stop), tag, file, author)
        done = mark.end() if author in {Author.TYPED, Author.LAYOUT} else stop


def _author(tag: str, label: str) -> Author:
    if _TYPED_TAG.fullmatch(tag):
        return Author.TYPED
    if label:
        return Author.CLIENT if _RULES_TAG.fullmatch(tag) else Author.PASTED
    if any(pattern.fullmatch(tag) for pattern in (_REQUEST_TAG, _RULES_TAG, _STYLE_TAG)):
        return Author.LAYOUT
    return Author.CLIENT if _CLIENT_TAG.fullmatch(tag) else Author.PASTED


def spoken_spans(message: Message) -> list[Span]:
    return _outside_thoughts(message.text) if message.role == "assistant" else [Span(0, len(message.text))]


def spoken(message: Message) -> str:
    """Returns a message's text without its thinking."""
    return "".join(span.of(message.text) for span in spoken_spans(message)).strip()


def after_thoughts(text: str) -> str:
    """Returns the answer that a model gave once it had finished thinking."""
    return "".join(span.of(text) for span in _outside_thoughts(text)[-1:])


def _outside_thoughts(text: str) -> list[Span]:
    """Returns the stretches of a reply outside its thinking. A chat template may have swallowed the opening tag."""
    tags = list(re.finditer(r"(?i)<(/?)(?:think|thinking|reasoning)>", text))
    starts = [0, *(tag.end() if tag[1] else None for tag in tags)]
    stops = [*(None if tag[1] else tag.start() for tag in tags), len(text)]
    pairs = zip(starts, stops, strict=True)
    return [Span(start, stop) for start, stop in pairs if start is not None and stop is not None]
