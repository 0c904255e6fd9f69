"""Reads what a model wrote when asked for a summary. A reply that is no summary is rejected."""

import re
import zlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

from context_mode.context.prompt.excerpts import fair_share
from context_mode.context.speakers import Kind
from context_mode.context.speakers.markup import outside_thoughts
from context_mode.errors import ContextModeError
from context_mode.formats.message import Json, valid_text
from context_mode.text.languages import Cue, has_cue
from context_mode.text.tokens import Tokenizer
from context_mode.text.words import width, words

# The field of a draft that each heading fills. Models reword the headings, so their last words are what is matched.
HEADINGS = {
    "goal": "Goal",
    "profile": "User profile",
    "facts": "Confirmed facts",
    "decisions": "Decisions",
    "pending": "Pending items",
    "other": "Other notes",
}
_HEADING = re.compile(
    r"(?:(?:\d+|the|user|users|s|main|current|key|confirmed|open|other) )*(?:(?P<goal>goals?|objectives?)"
    r"|(?P<profile>profile)|(?P<facts>facts?)|(?P<decisions>decisions?(?: made)?)"
    r"|(?P<pending>pending(?: items| tasks)?|to ?dos?|next steps)|(?P<other>notes|summary)"
    r"|(?P<nominated>standing instructions|instructions))"
)
_WRAPPER = re.compile(r"^ {0,3}(?:```|~~~).*$|</?(?:summary|notes|answer)>", re.MULTILINE | re.IGNORECASE)
_JSON_START = re.compile(r'^(?:\{|\[\s*["{])', re.MULTILINE)
_BULLET = re.compile(r"^(?:[-*+>#]+ |[•·] ?|\d{1,2}[.)] |\d{1,2}、)+")
_NOTHING = re.compile(r"\W*(?:(?:none|n/?a|null|unknown)(?: \w+){0,2})?\W*", re.IGNORECASE)
_FAILED_FINISHES = {"length": "cut off", "max_tokens": "cut off", "content_filter": "a refusal", "error": "malformed"}
LONGEST_REFUSAL = 400
SHORTEST_QUOTE = 12


class RejectedDraft(ContextModeError):
    """`reason` is one of: empty, cut off, an echo, malformed, a refusal, a tool call. It never quotes the reply."""

    code = "summary_rejected"

    def __init__(self, reason: str) -> None:
        super().__init__(f"the model's summary was rejected: it is {reason}")
        self.reason = reason


@dataclass(frozen=True, slots=True)
class Draft:
    """A line for each item. This form is stored, so a field is never renamed, and a new one has a default."""

    goal: tuple[str, ...] = ()
    profile: tuple[str, ...] = ()
    facts: tuple[str, ...] = ()
    decisions: tuple[str, ...] = ()
    pending: tuple[str, ...] = ()
    nominated: tuple[str, ...] = ()
    """The user's instructions that still hold, as the model quoted them. They only rank the user's own sentences."""
    other: tuple[str, ...] = ()
    """Lines that came under no heading."""
    length: int = 0
    """The model had read this many messages."""

    @property
    def sections(self) -> dict[str, tuple[str, ...]]:
        return {heading: getattr(self, name) for name, heading in HEADINGS.items()}

    def within(self, room: int, tokenizer: Tokenizer) -> "Draft":
        """Returns it with no more than `room` tokens of lines, where a model wrote more than it was asked to."""
        names = (*HEADINGS, "nominated")
        sizes = {name: list(accumulate(tokenizer.count(line) + 1 for line in getattr(self, name))) for name in names}
        share = fair_share([each[-1] for each in sizes.values() if each], room)
        kept: dict[str, Any] = {name: getattr(self, name)[: bisect_right(sizes[name], share)] for name in names}
        return replace(self, **kept)


def read_reply(text: str, finish_reason: str | None, has_calls: bool, request: Sequence[Json]) -> Draft:
    """Returns the notes in a model's reply to `request`, or raises `RejectedDraft`."""
    if has_calls or finish_reason in {"tool_calls", "function_call"} or "<tool_call>" in text:
        raise RejectedDraft("a tool call")
    if fault := _FAILED_FINISHES.get((finish_reason or "").lower()):
        raise RejectedDraft(fault)
    text = valid_text(text)
    answer = _WRAPPER.sub("", "".join(span.of(text) for span in outside_thoughts(text)[-1:])).strip("\ufeff \t\r\n")
    if _JSON_START.match(answer):
        raise RejectedDraft("malformed")
    items = list(_text_items(answer))
    notes = [(name, line) for name, item in items if (line := _tidy(item))]
    if all(name == "other" for name, _ in items) and _declines(answer):
        raise RejectedDraft("a refusal")
    if not notes:
        raise RejectedDraft("empty")
    if _is_echo(answer, request):
        raise RejectedDraft("an echo")
    if _is_noise([line for _, line in notes]):
        raise RejectedDraft("malformed")
    once = dict.fromkeys(notes)
    fields: dict[str, Any] = {name: tuple(line for under, line in once if under == name) for name in HEADINGS}
    quotes = (line.strip('"“”«»「」') for name, line in once if name == "nominated")
    return Draft(**fields, nominated=tuple(quote for quote in quotes if width(quote) >= SHORTEST_QUOTE))


def _declines(answer: str) -> bool:
    """Notes are about the user. A short reply in which the model says "I cannot" is about itself."""
    return len(answer) < LONGEST_REFUSAL and has_cue(answer, Cue.FIRST_PERSON) and has_cue(answer, Cue.NEGATION)


def _field_named(name: str) -> str | None:
    """`## User Profile`, `user_profile`, `userProfile` and `2. Profile (in brief)` are all one."""
    heading = _HEADING.fullmatch(" ".join(words(name.partition(" (")[0]))) if len(name) <= 60 else None
    return heading and heading.lastgroup


def _text_items(answer: str) -> Iterator[tuple[str, str]]:
    name = "other"
    for line in answer.splitlines():
        heading, *rest = re.split("[:：]", line.replace("**", "").strip(), maxsplit=1)
        named = _field_named(heading)
        name = named or name
        yield name, "".join(rest) if named else line


def _tidy(item: str) -> str:
    line = _BULLET.sub("", " ".join(item.replace("**", "").split()))
    # A line that ends in a colon only announces others.
    return "" if line.endswith((":", "：")) or (len(line) < 200 and _NOTHING.fullmatch(line)) else line


def _is_echo(answer: str, request: Sequence[Json]) -> bool:
    """The instructions or the transcript, handed back. Earlier notes that come back unchanged are no echo."""
    instructions, quoted = request[0]["content"], request[-1]["content"]
    if "<conversation>" in answer or sum(line in answer for line in instructions.splitlines() if line) >= 2:
        return True
    if 2 * len(SPEAKER.findall(answer)) > answer.count("\n") + 1:
        return True
    piece = quoted.partition("<conversation>\n")[2].partition("</conversation>")[0]
    source, copy = (" ".join(re.sub(r"(?m)^\[.{0,100}?\]", "", text).split()) for text in (piece, answer))
    return len(copy) > min(400, len(source) * 3 // 4) and copy in source


def _is_noise(lines: Sequence[str]) -> bool:
    """A loop, or something other than language."""
    text = "\n".join(lines)
    data = text.encode()
    if len(lines) >= 4 and len(set(lines)) * 2 <= len(lines):
        return True
    # Language packs to about half its size, and a list of like items to a fifth.
    if any(len(part) > 120 and len(zlib.compress(part)) * 7 < len(part) for part in (data, data[-400:])):
        return True
    return len("".join(words(text))) * 2 < len("".join(text.split())) or text.count("\ufffd") > 2


SPEAKER_NAMES = {Kind.SPEECH: "user", Kind.REPLY: "assistant", Kind.RESULT: "output", Kind.INJECTED: "system"}


SPEAKER = re.compile(
    rf"^\[(?=(?:{'|'.join(SPEAKER_NAMES.values())})\b[^\]\n]{{0,100}}\])", re.IGNORECASE | re.MULTILINE
)
