"""The values in a clause, which are what a correction changes: amounts, dates, times, codes and names."""

import re
from typing import NamedTuple

from context_mode.context.recall.entities import key_of
from context_mode.context.recall.words import topic_terms
from context_mode.context.text import Span

NAME = "name"
PHRASE = "phrase"

_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?|Oct(?:ober)?"
    r"|Nov(?:ember)?|Dec(?:ember)?)\b"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th)?\b"
_FIGURE = r"\d{1,15}(?:[,.]\d{1,9}){0,5}"
_HAN_FIGURE = r"[一二两三四五六七八九十][一二两三四五六七八九十零百千]{0,7}"
_MEASURE = r"(?:个?(?:小时|星期|月)|分钟|公[里斤]|厘米|平米?|[个位人名岁天周年次米斤台件张本间层楼套份条只辆秒])"
_SPELLED = r"\b(?:two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|twenty|thirty|forty|fifty)\b"
_VALUE = re.compile(
    rf"""(?P<address>(?<![\w.+-])[\w.+-]{{1,40}}@[\w.-]{{1,60}}\w|https?://[!-~]{{1,200}})
    |(?P<date>\d{{4}}[-/]\d\d?[-/]\d\d?|\b\d\d?/\d\d?\b|\b{_MONTH}\ {_DAY}|\b{_DAY}\ (?:of\ )?{_MONTH}|\b{_MONTH}
        |\b(?i:mon|tues|wednes|thurs|fri|satur|sun)day|\b\d\d?(?:st|nd|rd|th)\b|(?:周|星期|礼拜)[一二三四五六日天]
        |(?:\d\d?|{_HAN_FIGURE})\ ?(?:月(?:\ ?(?:\d\d?|{_HAN_FIGURE})\ ?[日号]?)?|[日号]))
    |(?P<time>\b\d\d?(?::\d\d)?\ ?(?i:[ap]m)\b|\b\d\d?:\d\d
        |(?:[上下中]午|[早晚]上)?\ ?(?:\d\d?|{_HAN_FIGURE}(?<!一))\ ?点半?)
    |(?P<share>{_FIGURE}\ ?(?:%|percent))
    |(?P<amount>[$€£¥]\ ?{_FIGURE}[kKmM]?|{_FIGURE}\ ?(?:[kK]\b|(?i:dollars|euros|pounds|yuan|usd|million|thousand)\b)
        |(?:{_FIGURE}|{_HAN_FIGURE}(?<!一))\ ?(?:[万亿千][元块]?|[元块]))
    |(?P<code>\b[A-Za-z]{{1,12}}-?\d[\w.-]{{0,30}}\b|\d{{2,6}}(?:-\d{{2,8}}){{1,4}})
    |(?P<count>(?:{_FIGURE}|{_HAN_FIGURE}(?<!一))\ ?{_MEASURE})
    |(?P<number>{_FIGURE}|{_SPELLED})""",
    re.VERBOSE | re.ASCII,
)
_UNIT = re.compile(r"[^\d\s,.一二两三四五六七八九十零百]")
_LINK = r"\b(?:is|are|it's|be|to|in|at|on|for|with|use|using|called|named|meant)\b|[是叫用为成到在]"
_CLOSING = r"(?: now| instead| please)?[吧了的啊]?[.!。\s]*$"
_NAME = re.compile(rf"(?:{_LINK}) ?([A-Z]\w{{1,30}}(?: [A-Z]\w{{1,30}}){{0,2}}){_CLOSING}")
_PHRASE = re.compile(
    rf"(?:{_LINK}) ?((?:(?!{_LINK})[\u4e00-\u9fff]){{1,12}}?|[a-z-]{{2,20}}(?: [a-z-]{{2,20}})??){_CLOSING}"
)


class Value(NamedTuple):
    kind: str
    unit: str
    key: str
    span: Span

    def could_replace(self, other: "Value") -> bool:
        if "number" in (self.kind, other.kind):
            return {self.kind, other.kind} <= {"number", "amount", "count", "share"}
        if self.kind == "count":
            return (self.kind, self.unit) == (other.kind, other.unit)
        return self.kind == other.kind or {self.kind, other.kind} == {NAME, PHRASE}


def values_in(clause: str) -> tuple[Value, ...]:
    """A clause without figures may still end in a value: "the venue is Elm Hall", "颜色是蓝色"."""
    if figures := tuple(_figure(match) for match in _VALUE.finditer(clause)):
        return figures
    for kind, pattern in ((NAME, _NAME), (PHRASE, _PHRASE)):
        if (match := pattern.search(clause)) and topic_terms(match[1]):
            return (Value(kind, "", key_of(match[1]), Span(*match.span(1))),)
    return ()


def _figure(match: re.Match[str]) -> Value:
    kind, written = str(match.lastgroup), match[0]
    unit = "".join(_UNIT.findall(written)) if kind in ("amount", "count") else ""
    # Not `key_of`, under which 1.5 is 15.
    return Value(kind, unit, re.sub(r"[\s,$€£¥元块]", "", written).casefold(), Span(*match.span()))
