"""Groups the user's sentences into pins. A pin is one unbroken stretch of its message, and makes sense alone."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from context_mode.context.message import Message
from context_mode.context.pins import chinese, english
from context_mode.context.pins.pin import Pin
from context_mode.context.pins.prose import own_words
from context_mode.context.pins.reading import EXPLICIT, FIRM, LIKELY, Reading, one_of, strongest
from context_mode.context.pins.settings import PinSettings
from context_mode.context.text import Span

LONGEST_SENTENCE = 600
LONGEST_RECORD = 2000
# A longer list becomes several pins, so that a tight budget loses part of it and not all.
LIST_CHUNK = 400
MOST_PINS = 200
# A statement that is the whole message was made on purpose; an aside loses up to this share of its weight.
ASIDE_DISCOUNT = 0.08

HAN = re.compile(r"[\u4e00-\u9fff]")
_MARKUP = r"(?:\[[^\]\n]{1,40}\] )?[\s#*_>•【\[-]{0,8}(?:\d{1,2}[.)、] ?)?[*_]{0,2}"
_LABEL_END = r" ?#?\d{0,3}[*_]{0,2} ?(?:[:：】]|$)"
_DECISION_LABEL = one_of("""
    (?:final |key |design )?decisions?(?: log)?|decided|goals?|objectives?|non-goals?|out of scope|ruled out
    rejected(?: options?| alternatives?)?|(?:最终)?[决決][定策](?:记录|日志)?|目[标標]|已?(?:否决|放弃|排除)的?(?:方案|选项)?
""")
_RULE_LABEL = one_of(r"""
    (?:[\w'’-]+ ){0,6}(?:rules?|constraints?|requirements?|guidelines?|conventions?|preferences?|restrictions?)(?: [\w'’ -]{1,40})?
    (?:[\w'’-]+ ){0,6}(?:to (?:remember|keep in mind|avoid|follow)|instructions|style guide)|do(?:'?s| not|n'?ts?)?
    important|always|never|avoid|musts?|must-haves?|(?:output |answer |response |writing )?(?:format|style|tone)
    [^\n:：,，。]{0,12}(?:规则|規則|要求|约束|約束|规范|约定|原则|偏好|禁忌|限制|注意事项)(?:条件|如下)?|注意|重要|禁止(?:事项)?|(?:输出|回答)?格式
""")
_DETAIL_LABEL = one_of("""
    reasons?|rationale|why|because|scope(?: of impact)?|impact(?: scope)?|affects|affected(?: areas?)?|applies to
    consequences?|alternatives?|trade-?offs?|status|owner|原因|理由|影[响響](?:[范範][围圍])?|范围|备选(?:方案)?|负责人
""")
_LABEL = re.compile(rf"{_MARKUP}(?:(?P<decision>{_DECISION_LABEL})|{_RULE_LABEL}){_LABEL_END}", re.IGNORECASE)
_INNER_DECISION = re.compile(r"(?:\bdecision|[决決]定)[*_]{0,2} ?[:：]", re.IGNORECASE)
_DETAIL = re.compile(rf"{_MARKUP}{_DETAIL_LABEL}{_LABEL_END}", re.IGNORECASE)
ITEM = re.compile(r"[-*•·–+] ?(?!\*)|\(?\d{1,3}[.)、）]|[(（]?[一二三四五六七八九十][、)）]|[a-z]\) |[①-⑳]")
_NEGATIVE = re.compile(r"\b(?:not?|never|avoid|rejected|out|non)\b|n'?t|[不禁别否弃除忌]", re.IGNORECASE)

_LEANS_BACK = re.compile(
    one_of(r"""
        ^(?:(?:so|and|but|please) )?(?:(?:it|they|that|those|these|this)\b(?!['’]s| is| was| seems| sounds)|because of th)
        ^(?:it|that|this)(?:['’]s| is) (?:not|never|off|forbidden|a deal)
        \b(?<!keep )(?<!make )(?<!find )(?<!wrap )(?:it|them|that|those|there|this)(?: again| anymore| ever| at all| in mind| from now on)?\W{0,2}$
        \b(?:touch|change|modify|edit|delete|use|mention|suggest|recommend|eat|avoid|do) (?:it|them|that)\b
        ^(?:所以|因此)|它|[这那](?:样|么做|一?点|种|些)|[这那]个\W?$
    """),
    re.IGNORECASE,
)
_LEANS_FORWARD = re.compile(
    one_of(r"""
        (?:but )?(?:except|unless|otherwise|instead|the (?:only|one) exception|only (?:if|when)|not even|no exceptions)\b
        (?:that|this) (?:means|includes|applies|goes for)\b|(?:for example|e\.g\.|like this|same (?:goes )?for)\b
        [^.?!]{1,60} instead\W?$|除非|除了|否则|包括|例如|比如|也就是说|唯一的?例外
    """),
    re.IGNORECASE,
)
# "Remember that" makes a rule of whatever came before it.
_UNDERLINES = re.compile(
    r"(?:please )?(?:(?:remember|do not forget|don't forget) (?:that|this)|(?:keep|bear) (?:that|this) in mind"
    r"|(?:that|this)(?:'s| is) (?:a (?:\w+ )?(?:rule|requirement)|final|non-negotiable))\W{0,2}$"
    r"|请?你?(?:记住|牢记)(?:这一?点|了)?\W?$",
    re.IGNORECASE,
)
_WHOLLY_QUOTED = re.compile(r"\s?[\"“]([^\"“”]{1,400})[\"”]\s?")
_RUN_ON_BREAK = re.compile(r"(?<=[,;，；])|(?= (?:and|but|also|so) )")


class _Statement(NamedTuple):
    span: Span
    reading: Reading


def stated_in(message: Message, settings: PinSettings) -> tuple[Pin, ...]:
    text = message.text
    spans = [piece for span in own_words(message) for piece in _within_limit(text, span)]
    found = list(_statements(text, spans, _cue_pattern(settings.cues)))
    if len(found) > MOST_PINS:
        found = sorted(sorted(found, key=lambda statement: -statement.reading.weight)[:MOST_PINS])
    share = sum(stop - start for (start, stop), _ in found) / max(len(text.strip()), 1)
    focus = 1 - ASIDE_DISCOUNT * (1 - share)
    return tuple(Pin(span.of(text), -1, kind, round(weight * focus, 3)) for span, (weight, kind) in found)


def read_sentence(sentence: str) -> Reading | None:
    if not HAN.search(sentence):
        return english.read(sentence)
    return strongest(chinese.read(sentence), english.read(sentence) if " " in sentence else None)


def _cue_pattern(cues: Sequence[str]) -> re.Pattern[str] | None:
    words = [re.escape(folded) for cue in cues if (folded := _folded(cue))]
    return re.compile(rf"(?:(?<![a-z0-9])|(?![a-z0-9]))(?:{'|'.join(words)})(?:(?![a-z0-9])|(?<![a-z0-9]))") if words else None


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _within_limit(text: str, span: Span) -> Iterator[Span]:
    """A run-on sentence is read in stretches that end between clauses."""
    start = last = span.start
    if span.stop - start > LONGEST_SENTENCE:
        for stop in (*(match.end() for match in _RUN_ON_BREAK.finditer(text, *span)), span.stop):
            if stop - start > LONGEST_SENTENCE // 2 and last > start:
                if last - start <= LONGEST_SENTENCE:
                    yield Span(start, last)
                start = last + text[last].isspace()
            last = stop
    if 0 < span.stop - start <= LONGEST_SENTENCE:
        yield Span(start, span.stop)


def _statements(text: str, spans: Sequence[Span], cues: re.Pattern[str] | None) -> list[_Statement]:
    # Quotation marks around a whole message do not make it someone else's.
    wrapped = _WHOLLY_QUOTED.fullmatch(text) if len(spans) == 1 else None
    readings = [_read(wrapped[1] if wrapped else span.of(text), cues) for span in spans]
    found: list[_Statement] = []
    at = 0
    while at < len(spans):
        span, reading = spans[at], _in_company(readings, at)
        if record := _record(text, spans, at, reading):
            found += record
        elif reading:
            if at and _adjoins(text, spans[at - 1], span) and _needs_previous(span.of(text)):
                span = Span(spans[at - 1].start, span.stop)
            if found and found[-1].span.stop > span.start:
                previous = found.pop()
                span, reading = Span(previous.span.start, span.stop), max(reading, previous.reading)
            found.append(_Statement(Span(span.start, _with_sequel(text, spans, at)), reading))
        at += 1
        while at < len(spans) and found and spans[at].start < found[-1].span.stop:
            at += 1
    return found


def _read(sentence: str, cues: re.Pattern[str] | None) -> Reading | None:
    if _UNDERLINES.match(sentence) or (cues and cues.search(_folded(sentence))):
        return Reading(EXPLICIT, "rule")
    return read_sentence(sentence)


def _in_company(readings: Sequence[Reading | None], at: int) -> Reading | None:
    """Rules come in runs, so a faint order next to a clear one is likely a rule too."""
    reading = readings[at]
    if reading and reading.kind == "rule" and reading.weight < LIKELY:
        near = readings[max(at - 2, 0) : at + 3]
        if any(other and other.kind == "rule" and other.weight > LIKELY for other in near):
            return Reading(LIKELY, "rule")
    return reading


def _needs_previous(sentence: str) -> bool:
    return len(sentence) < 120 and bool(_LEANS_BACK.search(sentence) or _UNDERLINES.match(sentence))


def _adjoins(text: str, first: Span, second: Span) -> bool:
    gap = text[first.stop : second.start]
    return not gap.strip() and gap.count("\n") <= 2


def _with_sequel(text: str, spans: Sequence[Span], at: int) -> int:
    """Where a statement stops, once the exceptions and examples after it are taken in."""
    for following in spans[at + 1 : at + 3]:
        if not _adjoins(text, spans[at], following) or not _LEANS_FORWARD.match(following.of(text)):
            break
        at += 1
    return spans[at].stop


def _record(text: str, spans: Sequence[Span], at: int, reading: Reading | None) -> list[_Statement]:
    """A labelled statement with its details, or a heading with its list."""
    opening = spans[at].of(text)
    label = _label_of(opening)
    is_heading = opening.rstrip("*_").endswith((":", "：")) or bool(label and label.end() == len(opening))
    if (label and label["decision"]) or _INNER_DECISION.search(opening):
        reading = Reading(EXPLICIT, "decision")
    elif label and not opening.endswith(("?", "？")):
        reading = max(reading or Reading(0, ""), Reading((FIRM + EXPLICIT) / 2, "rule"))
    elif not (is_heading and reading and reading.weight >= LIKELY):
        return []
    rows = _rows(text, spans, at, is_heading)
    if is_heading and len(rows) == 1 and rows[0] == spans[at]:
        return []
    whole = reading.kind == "decision" or _NEGATIVE.search(opening)
    chunks = [rows[0]]
    for number, row in enumerate(rows[1:]):
        if not number or row.stop - chunks[-1].start <= (LONGEST_RECORD if whole else LIST_CHUNK):
            chunks[-1] = Span(chunks[-1].start, row.stop)
        else:
            chunks.append(row)
    return [_Statement(chunk, reading) for chunk in chunks]


def _label_of(sentence: str) -> re.Match[str] | None:
    """Without a colon, only a few words or a Markdown heading make a label."""
    label = _LABEL.match(sentence)
    is_marked = label and (label[0].endswith((":", "：", "】")) or sentence[0] in "#*")
    return label if is_marked or (len(sentence.split()) <= 3 and len(sentence) <= 30 and not ITEM.match(sentence)) else None


def _rows(text: str, spans: Sequence[Span], at: int, is_heading: bool) -> list[Span]:
    """The lines of the record that opens at `at`."""
    rows, awaited, listed = [spans[at]], is_heading, False
    for index in range(at + 1, len(spans)):
        span, last = spans[index], rows[-1]
        sentence, breaks = span.of(text), text.count("\n", last.stop, span.start)
        is_item, is_detail = bool(ITEM.match(sentence)), bool(_DETAIL.match(sentence))
        if not _adjoins(text, last, span) or (_label_of(sentence) and not (awaited or (is_item and listed))):
            break
        if not breaks:
            if (sentence.endswith(("?", "？")) and not listed) or span.stop - last.start > LONGEST_RECORD:
                break
            rows[-1] = Span(last.start, span.stop)
        elif awaited or is_detail or (is_item and (listed or breaks == 1)) or _is_plain_item(sentence, breaks, is_heading and not listed):
            rows.append(span)
            listed |= is_item
        else:
            break
        awaited = sentence.endswith((":", "："))
    return rows


def _is_plain_item(sentence: str, breaks: int, under_heading: bool) -> bool:
    return under_heading and breaks == 1 and not sentence.endswith(("?", "？"))
