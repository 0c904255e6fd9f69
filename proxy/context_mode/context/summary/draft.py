"""What a model wrote when asked for a summary. Any harmless form is read; a reply that is no summary is rejected."""

import json
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from context_mode.context.errors import ContextModeError
from context_mode.context.message import Json, text_of, valid_text
from context_mode.context.summary.sections import WRITTEN_BY_MODEL, Section, section_named
from context_mode.context.text import sentences, width

_THOUGHT_END = re.compile(r"</(?:think|thinking|reasoning)>", re.IGNORECASE)
_THOUGHT_START = re.compile(r"<(?:think|thinking|reasoning)>", re.IGNORECASE)
_WRAPPER = re.compile(r"^ {0,3}(?:```|~~~).*$|</?(?:summary|notes|answer)>", re.MULTILINE | re.IGNORECASE)
_BULLET = re.compile(r"^(?:[-*+>#]+ |[•·] ?|\d{1,2}[.)] |\d{1,2}、)+")
_NOTHING = re.compile(
    r"\W*(?:(?:none|n/?a|nothing|unknown|null|not stated)(?: (?:yet|so far|stated|given))?|暂?无|没有|未提及)?\W*", re.I
)
_COURTESY = re.compile(
    r"(?i:(?:sure|okay|certainly)\W*$|(?:\w+\W+)?here(?: is|'s| are)\b.*:$|let me know\b)"
    r"|(?:好的\W*)?以下是.*[:：]$"
)
_REFUSAL = re.compile(
    r"(?i:(?:i(?:'m| am) \w{0,7} ?sorry|sorry|i apologi[sz]e|unfortunately|as an ai\b[^,.]{0,40})\W+(?:but )?)?"
    r"(?i:i(?: can(?:'|no)t| won't| will not| do(?:n't| not) (?:have|see)|(?:'m| am) (?:unable|not able)))\b"
    r"(?i: (?:to )?(?:help|assist|comply|provide|summari[sz]e|do th|fulfil|continue|process|create|access|any))"
    r"|(?:很|非常)?(?:抱歉|对不起)[，,]?.{0,12}(?:无法|不能)|我(?:无法|不能)(?:帮|协助|提供|完成|总结|处理|回答|满足)"
    r"|作为一?个?(?:AI|人工智能)"
)
_SPEAKER = re.compile(r"\[(?:user|assistant|output|system)\] ")
_FAILED_FINISHES = {"length": "cut off", "max_tokens": "cut off", "content_filter": "a refusal", "error": "malformed"}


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
    """Quotes that the model proposes as pins."""

    @property
    def sections(self) -> dict[Section, tuple[str, ...]]:
        lines = self.goal, self.profile, self.facts, self.decisions, self.pending, self.nominated
        return dict(zip(WRITTEN_BY_MODEL, lines, strict=True))


def read_draft(text: str, finish_reason: str | None, has_calls: bool, request: Sequence[Json]) -> Draft:
    if has_calls or finish_reason in {"tool_calls", "function_call"} or "<tool_call>" in text:
        raise RejectedDraft("a tool call")
    if fault := _FAILED_FINISHES.get((finish_reason or "").lower()):
        raise RejectedDraft(fault)
    answer = _THOUGHT_END.split(valid_text(text))[-1]
    if _THOUGHT_START.search(answer):
        raise RejectedDraft("cut off")
    answer = _WRAPPER.sub("", answer).strip("\ufeff \t\r\n")
    if _REFUSAL.match(answer.replace("’", "'")):
        raise RejectedDraft("a refusal")
    items = [(section, line) for section, item in _items(answer) if (line := _tidy(section, item))]
    if not items:
        raise RejectedDraft("empty")
    lines = [line for _, line in items]
    if _is_echo(answer, lines, request):
        raise RejectedDraft("an echo")
    if _is_noise(lines):
        raise RejectedDraft("malformed")
    once = dict.fromkeys(items)
    return Draft(*(tuple(line for under, line in once if under is section) for section in WRITTEN_BY_MODEL))


def _items(answer: str) -> Iterator[tuple[Section, str]]:
    opening = re.search(r'^(?:\{|\[\s*["{])', answer, re.MULTILINE)
    if not opening or "\n" in answer[: opening.start()].strip():
        return _text_items(answer)
    try:
        data, _ = json.JSONDecoder(strict=False).raw_decode(answer, opening.start())
        if isinstance(data, dict) and "name" in data and data.keys() & {"arguments", "parameters"}:
            raise RejectedDraft("a tool call")
        return iter(list(_json_items(data, Section.FACTS)))
    except (ValueError, RecursionError):
        raise RejectedDraft("malformed") from None


def _json_items(data: Any, section: Section, label: str = "") -> Iterator[tuple[Section, str]]:
    if isinstance(data, dict):
        for key, value in data.items():
            named = section_named(key)
            yield from _json_items(value, named or section, "" if named else f"{label}{key}: ")
    elif isinstance(data, list):
        for item in data:
            yield from _json_items(item, section, label)
    elif not _NOTHING.fullmatch(str(data)[:100]):
        yield section, valid_text(f"{label}{data}")


def _text_items(answer: str) -> Iterator[tuple[Section, str]]:
    section = Section.FACTS
    for line in answer.splitlines():
        name, *rest = re.split("[:：】]", line.replace("**", "").strip(), maxsplit=1)
        if named := section_named(name):
            section, line = named, "".join(rest).lstrip(":：")
        yield section, line


def _tidy(section: Section, item: str) -> str:
    line = _BULLET.sub("", " ".join(item.replace("**", "").split()))
    if section is Section.NOMINATED and (quoted := re.fullmatch(r'["“「](.+)["”」][.。]?', line)):
        line = quoted[1]
    return "" if len(line) < 200 and (_NOTHING.fullmatch(line) or _COURTESY.match(line)) else line


def _is_echo(answer: str, lines: Sequence[str], request: Sequence[Json]) -> bool:
    """The instructions or the transcript, handed back. Earlier notes that come back unchanged are no echo."""
    instructions = "\n".join(text_of(message) for message in request if message["role"] == "system")
    orders = [span.of(instructions) for span in sentences(instructions) if width(span.of(instructions)) > 24]
    if "<conversation>" in answer or sum(order in answer for order in orders) >= 2:
        return True
    if 2 * sum(bool(_SPEAKER.match(line)) for line in lines) > len(lines):
        return True
    piece = "".join(map(text_of, request[-1:])).rpartition("<conversation>")[2].partition("</conversation>")[0]
    quoted = " ".join(_SPEAKER.sub("", piece).split())
    whole = " ".join(_SPEAKER.sub("", answer).split())
    return len(whole) > min(400, len(quoted) * 3 // 4) and whole in quoted


def _is_noise(lines: Sequence[str]) -> bool:
    """A loop, or something other than language."""
    text = "\n".join(lines)
    data = text.encode()
    if len(lines) >= 4 and len(set(lines)) * 2 <= len(lines):
        return True
    # Language packs to about half its size, and a list of like items to a fifth.
    if any(len(part) > 120 and len(zlib.compress(part)) * 7 < len(part) for part in (data, data[-400:])):
        return True
    if sum(map(str.isalnum, text)) * 2 < len(text) - text.count(" ") or text.count("\ufffd") > 2:
        return True
    words = re.findall(r"(?<![\w/.-])[a-z]{4,}(?![\w/-])", text)
    unspeakable = sum(bool(re.search(r"[^aeiouy]{5}|^[^aeiouy]+$", word)) for word in words)
    return (len(words) >= 3 and unspeakable * 2 > len(words)) or bool(re.fullmatch(r"[!-~]{60,}", text))
