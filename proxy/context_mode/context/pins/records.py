"""Statements that span lines: a decision with its reason and scope, and a list under a heading of rules."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from context_mode.context.pins.reading import EXPLICIT, FIRM, LIKELY, Reading, one_of
from context_mode.context.text import Span

LONGEST_RECORD = 2000
# A longer list becomes several pins, so that a tight budget loses part of it and not all.
LIST_CHUNK = 400

_MARKUP = r"(?:\[[^\]\n]{1,40}\] )?[\s#*_>•【\[-]{0,8}(?:\d{1,2}[.)、] ?)?[*_]{0,2}"
_LABEL_END = r" ?#?\d{0,3}[*_]{0,2} ?(?:[:：】]|$)"
_DECISION_LABEL = one_of("""
    (?:final |key |design )?decisions?(?: log)?|decided|goals?|objectives?|non-goals?|out of scope|ruled out
    rejected(?: options?| alternatives?)?|(?:最终)?[决決][定策](?:记录|日志)?|目[标標]
    已?(?:否决|放弃|排除)的?(?:方案|选项)?
""")
_RULE_LABEL = one_of(r"""
    (?:\S+ ){0,6}(?:rule|constraint|requirement|guideline|convention|preference|restriction)s?(?: [\w'’ -]{1,40})?
    (?:[\w'’-]+ ){0,6}(?:to (?:remember|keep in mind|avoid|follow)|instructions|style guide)|do(?:'?s| not|n'?ts?)?
    important|always|never|avoid|musts?|must-haves?|(?:output |answer |response |writing )?(?:format|style|tone)
    [^\n:：,，。]{0,12}(?:规则|規則|要求|约束|約束|规范|约定|原则|偏好|禁忌|限制|注意事项)(?:条件|如下)?|注意|重要
    禁止(?:事项)?|(?:输出|回答)?格式
""")
_DETAIL_LABEL = one_of("""
    reasons?|rationale|why|because|scope(?: of impact)?|impact(?: scope)?|affects|affected(?: areas?)?|applies to
    consequences?|alternatives?|trade-?offs?|status|owner|原因|理由|影[响響](?:[范範][围圍])?|范围|备选(?:方案)?|负责人
""")
_LABEL = re.compile(rf"{_MARKUP}(?:(?P<decision>{_DECISION_LABEL})|{_RULE_LABEL}){_LABEL_END}", re.IGNORECASE)
_INNER_DECISION = re.compile(r"(?:\bdecision|[决決]定)[*_]{0,2} ?[:：]", re.IGNORECASE)
_DETAIL = re.compile(rf"{_MARKUP}{_DETAIL_LABEL}{_LABEL_END}", re.IGNORECASE)
_ITEM = re.compile(r"[-*•·–+] ?(?!\*)|\(?\d{1,3}[.)、）]|[(（]?[一二三四五六七八九十][、)）]|[a-z]\) |[①-⑳]")
_NEGATIVE = re.compile(r"\b(?:not?|never|avoid|rejected|out|non)\b|n'?t|[不禁别否弃除忌]", re.IGNORECASE)


class Statement(NamedTuple):
    span: Span
    reading: Reading


def adjoins(text: str, first: Span, second: Span) -> bool:
    gap = text[first.stop : second.start]
    return not gap.strip() and gap.count("\n") <= 2


def record_at(text: str, spans: Sequence[Span], at: int, reading: Reading | None) -> list[Statement]:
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
    return [Statement(chunk, reading) for chunk in chunks]


def _label_of(sentence: str) -> re.Match[str] | None:
    """Without a colon, only a few words or a Markdown heading make a label."""
    label = _LABEL.match(sentence)
    is_marked = label and (label[0].endswith((":", "：", "】")) or sentence[0] in "#*")
    return (
        label
        if is_marked or (len(sentence.split()) <= 3 and len(sentence) <= 30 and not _ITEM.match(sentence))
        else None
    )


def _rows(text: str, spans: Sequence[Span], at: int, is_heading: bool) -> list[Span]:
    """The lines of the record that opens at `at`."""
    rows, awaited, listed = [spans[at]], is_heading, False
    for index in range(at + 1, len(spans)):
        span, last = spans[index], rows[-1]
        sentence, breaks = span.of(text), text.count("\n", last.stop, span.start)
        is_item, is_detail = bool(_ITEM.match(sentence)), bool(_DETAIL.match(sentence))
        if not adjoins(text, last, span) or (_label_of(sentence) and not (awaited or (is_item and listed))):
            break
        if not breaks:
            if (sentence.endswith(("?", "？")) and not listed) or span.stop - last.start > LONGEST_RECORD:
                break
            rows[-1] = Span(last.start, span.stop)
        elif (
            awaited
            or is_detail
            or (is_item and (listed or breaks == 1))
            or _is_plain_item(sentence, breaks, is_heading and not listed)
        ):
            rows.append(span)
            listed |= is_item
        else:
            break
        awaited = sentence.endswith((":", "："))
    return rows


def _is_plain_item(sentence: str, breaks: int, under_heading: bool) -> bool:
    return under_heading and breaks == 1 and not sentence.endswith(("?", "？"))
