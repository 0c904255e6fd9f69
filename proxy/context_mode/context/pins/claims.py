"""What a statement is for or against, reduced so that two statements can be compared whatever their wording."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from context_mode.context.pins.chinese import simplified
from context_mode.context.pins.choices import Choice, choices_in
from context_mode.context.pins.english_words import ONWARD, VERB, spelt_out
from context_mode.context.pins.reading import one_of
from context_mode.context.text import Span, sentences, terms

_NEW_CLAUSE = rf"(?:i|we|you|it|they|please|do|don['’]?t|never|always|no|not|only|let['’]?s|feel|from now|{VERB})\b"
_CLAUSE_BREAK = re.compile(
    rf"[;；，]|(?<=[\u4e00-\u9fff]),|\s[—–-]\s|—|,? (?:and|but|so) (?=(?:also )?{_NEW_CLAUSE})|, (?={_NEW_CLAUSE})",
    re.I,
)
_REASON = re.compile(
    r"\b(?:because|since|due to|as (?:i|it|they|we)|so that|(?:reason|rationale|why) ?:)|因为|由于|原因|理由"
)
_SCOPE_LINE = re.compile(r"\W{0,4}(?:scope|impact|affects|status|owner|影响(?:范围)?|范围)[^:]{0,12}:")
_PREFIX = re.compile(r"^(?:\[[^\]]{1,40}\] )?(?:\d{1,2}[.)、](?!\d) ?)?")
_INSTEAD = re.compile(r"\b(?:instead of|rather than|in place of|as opposed to)\b|而不是|而非|而不用")
_OVER = re.compile(r"(\b(?:prefer|cho+se|pick|favou?r|go with|going with)\w{0,3} .{1,80}?) over ")
_SWAP = re.compile(
    r"\b(?:(?:switch|mov|migrat|chang)\w{1,3} (?:\w+ ){0,3}?from|replac\w{1,3}|swap) (.{1,60}?) (?:to|with|for) "
    r"(.{1,80})"
    r"|[把从将](.{1,30}?)(?:[改换]成|改为|[换迁]到|替换[成为])(.{1,40})"
)
_NOT_A_NEGATOR = re.compile(
    r"\b(?:no|not|never) (?:be |go )?(?:(?:more|longer|less|fewer|later) than|exceed\w{0,3}|over|above)\b|\bnot only\b"
    r"|\b(?:do not|never) forget\b|\bno matter\b|^no\b[,.!]|\bnever ?mind\b|不要?超过|不[得能]超过|不[少多低高]于"
    r"|[特区分类级性识]别|别[人的]|别忘了?|不[对过错]"
)
_NEGATOR = re.compile(
    r"\b(?:not|never|no|avoid\w{0,3}|stop(?:ped)?|quit|refrain|refuse|dislike|hate|detest|aversion|allergic"
    r"|allergy|intolerant|forbidden|prohibited|ban(?:ned)?|off.limits|reject(?:ed)?|ruled? out|drop(?:ped)?|ditch"
    r"|skip|omit"
    r"|against|(?:steer|stay) (?:clear|away))\b|不|别|勿|没|禁止|严禁|避免|放弃|弃用|否决|排除|拒绝|讨厌|过敏|无需"
)
# A negator this deep in a clause belongs to what is described: "games that do not end".
_SUBORDINATE = re.compile(r"(?<=\w) (?:that|which|who|unless|if|when|until) ")
_FILLER = one_of(rf"""
    {ONWARD}|a|an|the|this|that|these|those|it|its|them|they|i|me|my|we|us|our|you|your|am|is|are|was|were|be|been|being
    do|does|did|have|has|had|will|would|shall|should|must|can|could|may|might|need|needs|to|of|in|on|at|for|with|by|as
    from|about|into|and|or|but|so|if|when|than|then|any|all|every|each|some|more|most|only|just|also|too|very|really
    strongly|please|always|ever|now|again|anymore|longer|actually|instead|after all|ok|okay|fine|allowed|welcome|free
    feel|(?:any|some|every)thing
    us(?:e|es|ed|ing)|includ(?:e|ing)|add(?:ing)?|put(?:ting)?|keep(?:ing)?|make|sure|go|going|ahead|let|stick|want|like
    love|enjoy|prefer|eat(?:ing)?|giv(?:e|ing)|writ(?:e|ing|ten)|answer(?:s|ing)?|repl(?:y|ies|ying)|respond(?:ing)?
    responses?|speak|decided?|decision|chose|choose|switch(?:ing)?|chang(?:e|ed)|mind|recommend|suggest|try|start|back
    rules?|under|within|maximum|max|least|less|fewer|limit|exceed|language|format|there|here|oh|well|yes|thanks|get
    take (?:that|it) back|scratch that|migrat(?:e|ed|ing)|mov(?:e|ed|ing) to
    remember|important|required|set|adopt|stand|fan|kind|sorry|wait|what|said|earlier|told|second|thought|over|points?
""")
_IS_FILLER = re.compile(
    rf"\b{_FILLER}\b|从现在(?:开始|起)|以后|今后|接下来|现在|之前|刚才|前面|必须|务必|一定|千万|永远|始终|总是|一律"
    rf"|统一|全部|所有|任何"
    "|每次|可以|允许|需要|应该|使用|采用|改[用成为]|换[用成]|决定|选择|回答|回复|输出|喜欢|建议|推荐|我们|咱们|其实"
    "|还是|记[住得]|控制|以内|保持|关系"
    "|规则|要求|那条|这条|限制|算了|直接|已经|[我你您请都要用再的了吧啊呢哦在把就也还和与或是得对吃加带里中时能许准必来行好]"
)
_NAME = re.compile(r"(?<=[a-z,\u4e00-\u9fff] )[A-Z][\w.+-]{1,30}|(?<=[\u4e00-\u9fff])[A-Z][A-Za-z.+-]{1,30}")
_CALLED = re.compile(r"(?:\b(?:call|address) me (?:as )?|叫我|称呼我为?)\W?(\w{1,20})")
_SCOPE = re.compile(r" (?:in|for|on|when|during) ")
_ENUMERATES = re.compile(r"\b(?:or|and|nor)\b|\w, \w+,|[、和或与]")


class Claim(NamedTuple):
    clause: Span
    favours: bool
    topic: frozenset[str]
    """Its telling terms, apart from its choices."""
    scope: frozenset[str]
    """The terms of its topic that say where it holds: "in commit messages"."""
    choices: frozenset[Choice]
    names: frozenset[str]
    """The terms of its topic that are proper names."""
    enumerates: bool

    @property
    def subject(self) -> frozenset[str]:
        return self.topic | {choice.answer for choice in self.choices}


def claims_in(text: str) -> tuple[Claim, ...]:
    found: list[Claim] = []
    under_ban = False
    for sentence in sentences(text):
        body = sentence.of(text)
        if body.rstrip("*").endswith((":", "：")):
            under_ban = bool(_NEGATOR.search(_plain(body)))
            continue
        under_ban &= not re.match(r"\w[\w ]{0,24}[:：]", body)
        for clause in _clauses(text, sentence):
            found += _claims(clause, clause.of(text), under_ban)
    return tuple(found)


@lru_cache(maxsize=2048)
def claims_of_pin(text: str) -> tuple[Claim, ...]:
    """The same few pins are compared with every reply."""
    return claims_in(text)


def rivals(old: Claim, new: Claim) -> bool:
    """Whether both are for something, and pick different values for the same thing."""
    if not (old.favours and new.favours):
        return False
    shared = {choice.question for choice in old.choices} & {choice.question for choice in new.choices}
    differing = shared - {choice.question for choice in old.choices & new.choices}
    if differing:
        is_bare_number = all(question.endswith("number") for question in differing)
        return old.topic == new.topic != frozenset() if is_bare_number else new.topic <= old.topic
    frame = old.topic - old.names
    return bool(frame and old.names and new.names) and not old.names & new.names and frame == new.topic - new.names


def _plain(text: str) -> str:
    return _PREFIX.sub("", spelt_out(simplified(text))).replace("no longer ", "not ").replace("not than ", "under ")


def _clauses(text: str, sentence: Span) -> Iterator[Span]:
    start = sentence.start
    for gap in _CLAUSE_BREAK.finditer(text, *sentence):
        yield Span(start, gap.start())
        start = gap.end()
    yield Span(start, sentence.stop)


def _claims(clause: Span, body: str, under_ban: bool) -> Iterator[Claim]:
    plain = _REASON.split(_plain(body), maxsplit=1)[0]
    if _SCOPE_LINE.match(plain):
        return
    plain = _SWAP.sub(lambda swap: f"{swap[2] or swap[4]} instead of {swap[1] or swap[3]}", plain)
    if not _NEGATOR.search(plain):
        plain = plain.replace("without ", "instead of ")
    names = frozenset(terms(" ".join(_NAME.findall(body))))
    for number, side in enumerate(_INSTEAD.split(_OVER.sub(r"\1 instead of ", plain), maxsplit=1)):
        side = _NOT_A_NEGATOR.sub(" ", side)
        negators = len(_NEGATOR.findall(_SUBORDINATE.split(side, maxsplit=1)[0]))
        favours = (negators or under_ban or number) % 2 == 0
        called = frozenset(Choice("called", name.rstrip("吧")) for name in _CALLED.findall(side))
        choices, rest = choices_in(_CALLED.sub(" ", side))
        topic, scope = _telling(rest), _telling("".join(_SCOPE.split(rest, maxsplit=1)[1:]))
        if topic or choices or called:
            yield Claim(clause, favours, topic, scope, choices | called, names & topic, bool(_ENUMERATES.search(side)))


def _telling(plain: str) -> frozenset[str]:
    return frozenset(terms(_IS_FILLER.sub(" ", _NEGATOR.sub(" ", _IS_FILLER.sub(" ", plain)))))
