"""Notes from what was said. Each is a quote, and a corrected statement never appears without its correction."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from context_mode.context.message import Message
from context_mode.context.pins.prose import own_words
from context_mode.context.shrink.output import one_line
from context_mode.context.shrink.stubs import is_output
from context_mode.context.summary.notes import Note, literals_of
from context_mode.context.summary.outdated import Outdated
from context_mode.context.summary.sections import Section
from context_mode.context.text import is_chinese, sentences, width
from context_mode.context.transcript import Transcript

QUOTE_WIDTH = 320
CONCLUSION_LENGTH = 480
MOST_QUOTES = 40
# What a turn's working is still worth, once the turn has a conclusion.
PROCESS = 0.3

# The first that matches files the sentence, and gives its worth.
_CUES = tuple(
    (section, worth, re.compile(pattern, re.IGNORECASE))
    for section, worth, pattern in (
        (
            Section.PENDING,
            50,
            r"\b(?:to-?do|still (?:need|have) to|remind me|not yet|haven't (?:yet|decided)|come back to|next step"
            r"|open question|follow up|undecided|tbd)\b|待办|待定|还没|还需要|尚未|提醒我|下一步|稍后|回头再",
        ),
        (
            Section.DECISIONS,
            60,
            r"\b(?:decided|decision|(?:go|going|went|stick) with|settled on|chose|agreed|ruled out|let's (?:use|take|book))\b"
            r"|决定|采用|放弃|就选|就用|就定|定了|选择了",
        ),
        (
            Section.GOAL,
            45,
            r"\b(?:goal|objective|(?:i|we)(?: want| need|'d like| would like| plan| hope| aim) to"
            r"|(?:i'm|i am|we're|we are) (?:trying|planning|building|working on|writing|looking))\b"
            r"|目标|目的|我们?(?:想|要|打算|计划|希望|正在)",
        ),
        (
            Section.PROFILE,
            40,
            r"\b(?:my name|call me|i(?:'m| am) (?:an?|from|\d+|allergic|based)|i (?:live|work|study|own|prefer|speak|grew up)"
            r"|my (?:wife|husband|partner|son|daughter|kids?|children|job|birthday|address|email|phone))\b"
            r"|我(?:叫|是|姓|住|今年|喜欢|不喜欢|从事|对.{1,6}过敏|在.{1,12}(?:工作|上班|上学))|我的?(?:妻子|老婆|老公|儿子|女儿|孩子)",
        ),
        (Section.FACTS, 22, r"\b(?:i|my|we|our)\b|我"),
    )
)
_REQUEST = re.compile(
    r"[?？]\W{0,3}$|[吗呢]\W{0,3}$|^(?:please )?(?:tell|explain|describe|give|show|write|list|can|could|what|how|why)\b"
    r"|^(?:请|帮我|麻烦)|^(?:介绍|讲讲|说说|解释)",
    re.IGNORECASE,
)
_COURTESY = re.compile(
    r"^\W*(?:thanks|thank you|hi|hello|hey|alright|ok(?:ay)?|yes|yeah|sure|great|wow|bye|sounds|that's|that sounds|go on|continue)\b"
    r"|^\W*(?:谢谢|感谢|你好|您好|好的|嗯|再见|继续)",
    re.IGNORECASE,
)
_CONCLUSION = re.compile(
    r"本轮(?:结论|小结|总结)|(?:^|(?<=[.!。！]))[ #*>【\[-]{0,6}(?:(?:最终|阶段)?结论|小结|(?:turn |final |key )?"
    r"(?:conclusion|outcome|takeaway|verdict)(?: (?:of|for) this (?:turn|round|step))?|bottom line|tl;dr|turn summary)"
    r"[*】\]]{0,2}(?: ?[:：]|$)",
    re.IGNORECASE | re.MULTILINE,
)
_FIGURE = re.compile(r"\d\d|[$€£¥]\d|\d[%万元天个]|\w/\w+[./]")
_WEIGHTY = re.compile(r"[^\W\u3040-\u9fff]{5,}|[\u3040-\u9fff]{3}")
_LIST_MARK = re.compile(r"^(?:[-*•>#]+ |\d{1,2}[.)] )+")


def speech_notes(transcript: Transcript, stop: int, outdated: Outdated) -> Iterator[Note]:
    """Worth is not yet weighed by age."""
    messages = transcript.messages
    concluded = concluded_positions(transcript, stop)
    for position, message in enumerate(messages[:stop]):
        if message.role == "user":
            quotes = message.derive(_user_quotes)
            if quotes and _sets_a_task(quotes[0], messages[position + 1 : min(position + 3, stop)]):
                quotes = (replace(quotes[0], section=Section.GOAL, worth=quotes[0].worth + 40), *quotes[1:])
        elif message.role == "assistant":
            reports = not message.calls and position > 0 and is_output(messages[position - 1])
            quotes = message.derive(_assistant_quotes, reports)
        else:
            continue
        for quote in quotes:
            if not outdated.covers(position, quote.text):
                is_process = position in concluded and message.role == "assistant"
                yield Note(
                    quote.section, quote.text, quote.worth * (PROCESS if is_process else 1), position, quote.literals
                )
    for position, old, new in outdated.changes:
        text = f"{_quoted(old)} → {'后改为：' if is_chinese(new) else 'later corrected: '}{_quoted(new)}"
        yield Note(Section.FACTS, text, 160, position)


def concluded_positions(transcript: Transcript, stop: int) -> set[int]:
    """The working that led to a conclusion: what lies between it and the user's last words."""
    working: list[int] = []
    concluded: set[int] = set()
    for position, message in enumerate(transcript.messages[:stop]):
        if message.role == "user" and not is_output(message):
            working = []
        elif message.role == "assistant" and message.derive(_conclusion):
            concluded.update(working)
            working = []
        else:
            working.append(position)
    return concluded


def _sets_a_task(opening: Note, following: Sequence[Message]) -> bool:
    """A tool loop also follows a user who only answers the agent: "Sure, it is order 5521"."""
    is_answer = _COURTESY.match(opening.text) or re.match(r"(?i:my|it|the)\b|我的", opening.text)
    return not is_answer and any(message.calls or is_output(message) for message in following)


def _user_quotes(message: Message) -> tuple[Note, ...]:
    quotes = []
    for span in own_words(message):
        text = _quoted(span.of(message.text))
        literals = literals_of(text)
        section, worth = next(((s, w) for s, w, cue in _CUES if cue.search(text)), (Section.FACTS, 10))
        if section is Section.FACTS and (_REQUEST.search(text) or len(_WEIGHTY.findall(_COURTESY.sub("", text))) < 2):
            worth = 0
        elif text.endswith(("?", "？")):
            worth //= 3
        figures = sum(not literal.isalpha() for literal in literals)
        if worth or figures:
            worth += 40 * min(figures, 1) + 10 * min(len(literals), 4)
            quotes.append(Note(section, text, worth, literals=literals if figures else frozenset()))
    # A sentence says less the more there are of them.
    crowding = min(1.0, (8 / max(len(quotes), 1)) ** 0.5)
    best = set(sorted(quotes, key=lambda quote: -quote.worth)[:MOST_QUOTES])
    return tuple(replace(quote, worth=quote.worth * crowding) for quote in quotes if quote in best)


def _assistant_quotes(message: Message, reports: bool) -> tuple[Note, ...]:
    """Its conclusion; else its report on a tool loop, and its figures. In an essay those are seldom the point."""
    speaker = "助手：" if is_chinese(message.text) else "Assistant: "
    if conclusion := message.derive(_conclusion):
        return (Note(Section.FACTS, speaker + conclusion, 80 + width(conclusion) / 2),)
    brevity = min(1.0, 400 / max(width(message.text), 1))
    if brevity < 0.1 or not (reports or _FIGURE.search(message.text)):
        return ()
    quotes = []
    for number, claim in enumerate(_claims(message.text)):
        is_result = reports and number == 0 and claim[-1] not in ":：?？"
        if is_result or _FIGURE.search(claim):
            literals = literals_of(text := _quoted(claim))
            worth = 35 * is_result + brevity * (15 + 10 * min(len(literals), 5))
            quotes.append(Note(Section.FACTS, speaker + text, worth, literals=frozenset() if is_result else literals))
    return tuple(quotes[:MOST_QUOTES])


def _claims(text: str) -> Iterator[str]:
    """Sentences. An item of a list comes with the items under it: "Price: $40" alone says nothing."""
    for item in re.split(r"\n(?![ \t]{2,8}\S)", text):
        if "\n" in item and len(item) < QUOTE_WIDTH:
            yield "; ".join(_LIST_MARK.sub("", line.strip()) for line in item.strip().splitlines()) or "…"
        else:
            yield from (span.of(item) for span in sentences(item))


def _conclusion(message: Message) -> str:
    closing = message.text[-4 * CONCLUSION_LENGTH :]
    if not any(
        word in closing.lower() for word in ("结", "conclu", "outcome", "takeaw", "verdict", "m line", "tl;", "n summ")
    ):
        return ""
    marks = list(_CONCLUSION.finditer(closing))
    if not marks:
        return ""
    body = closing[marks[-1].end() :].lstrip("*】]:： \r\n")
    paragraph = re.split(r"\n\s{0,8}\n", body, maxsplit=1)[0]
    return one_line(paragraph.replace("**", ""), CONCLUSION_LENGTH // (3 if is_chinese(paragraph) else 1))


def _quoted(sentence: str) -> str:
    """A long sentence keeps its first clause and those that hold a literal."""
    text = _LIST_MARK.sub("", " ".join(sentence[: 20 * QUOTE_WIDTH].replace("**", "").split()))
    if width(text) <= QUOTE_WIDTH:
        return text
    first, *clauses = re.split(r"(?<=[,;] )|(?<=[，；])", text)
    kept = first + "".join(clause if literals_of(clause) else "…" for clause in clauses)
    return one_line(re.sub("…+", "… ", kept), QUOTE_WIDTH * len(text) // width(text))
