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
from context_mode.context.speakers.markup import after_thoughts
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
LONGEST_REFUSAL, SHORTEST_QUOTE = 400, 12
SPEAKER_NAMES = {Kind.SPEECH: "user", Kind.REPLY: "assistant", Kind.RESULT: "output", Kind.INJECTED: "system"}
SPEAKER = re.compile(
    rf"^\[(?=(?:{'|'.join(SPEAKER_NAMES.values())})\b[^\]\n]{{0,100}}\])", re.IGNORECASE | re.MULTILINE
)


class RejectedDraft(ContextModeError):
    """Says that a reply was empty, cut off, an echo, malformed, a refusal or a tool call. It never quotes it."""

    code = "summary_rejected"

    def __init__(self, reason: str) -> None:
        super().__init__(f"the model's summary was rejected: it is {reason}")
        self.reason = reason


@dataclass(frozen=True, slots=True)
class Draft:
    """Holds a line for each item. This form is stored, so a field is never renamed, and a new one has a default."""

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
    answer = _WRAPPER.sub("", after_thoughts(valid_text(text))).strip("\ufeff \t\r\n")
    if _JSON_START.match(answer):
        raise RejectedDraft("malformed")
    notes = list(_notes_in(answer))
    # Notes are about the user. A short reply in which the model says "I cannot" is about itself.
    is_remark = len(answer) < LONGEST_REFUSAL and all(name == "other" for name, _ in notes)
    if is_remark and has_cue(answer, Cue.FIRST_PERSON) and has_cue(answer, Cue.NEGATION):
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


def _notes_in(answer: str) -> Iterator[tuple[str, str]]:
    """Yields each line with the field of its heading. `## User Profile` and `2. Profile (in brief)` are one heading."""
    name = "other"
    for line in answer.replace("**", "").splitlines():
        label, *rest = re.split("[:：]", line, maxsplit=1)
        if len(label) <= 60 and (heading := _HEADING.fullmatch(" ".join(words(label.partition(" (")[0])))):
            name, line = heading.lastgroup or name, "".join(rest)
        line = _BULLET.sub("", " ".join(line.split()))
        # A line that ends in a colon only announces others.
        if not line.endswith((":", "：")) and not (len(line) < 200 and _NOTHING.fullmatch(line)):
            yield name, line


def _is_echo(answer: str, request: Sequence[Json]) -> bool:
    """Says whether the instructions or the transcript came back. Earlier notes that come back are no echo."""
    instructions, quoted = request[0]["content"], request[-1]["content"]
    if "<conversation>" in answer or sum(line in answer for line in instructions.splitlines() if line) >= 2:
        return True
    if 2 * len(SPEAKER.findall(answer)) > answer.count("\n") + 1:
        return True
    piece = quoted.partition("<conversation>\n")[2].partition("</conversation>")[0]
    source, copy = (" ".join(re.sub(r"(?m)^\[.{0,100}?\]", "", text).split()) for text in (piece, answer))
    return len(copy) > min(400, len(source) * 3 // 4) and copy in source


def _is_noise(lines: Sequence[str]) -> bool:
    """Says whether the lines are a loop, or something other than language."""
    data = (text := "\n".join(lines)).encode()
    repeats = len(lines) >= 4 and len(set(lines)) * 2 <= len(lines)
    # Language packs to about half its size, and a list of like items to a fifth.
    packs = any(len(part) > 120 and len(zlib.compress(part)) * 7 < len(part) for part in (data, data[-400:]))
    return repeats or packs or len("".join(words(text))) * 2 < len("".join(text.split())) or text.count("\ufffd") > 2
