"""The words that a person typed, apart from what they pasted and what their client added."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from context_mode.context.speakers.commands import is_labelled_result
from context_mode.context.speakers.markup import Author, blocks_in
from context_mode.formats.message import Message
from context_mode.text.languages import Cue, has_cue, has_table, is_question, may_have_cue
from context_mode.text.sentences import Span, sentences

# Of a huge message, only this much is read at each end.
READ_LENGTH = 60_000
LINE_LENGTH = 400

_LINE = re.compile(r"[^\r\n]+")
_LONG_QUOTE = re.compile(r"(?<!\S)\"[^\"]{200,20000}\"(?!\w)|“[^“”]{200,20000}”|「[^「」]{100,20000}」")
_SHORT_QUOTE = re.compile(
    r"„[^“”]{1,200}[“”]|“[^“”]{1,200}”|「[^「」]{1,200}」|«[^«»]{1,200}»|»[^«»]{1,200}«|(?<!\w)\"[^\"]{1,200}\""
)
_STOP = re.compile(r"[.!?。！？]")
_CLIENT_NOTE = re.compile(r"\[(?:Request interrupted|Image\b)[^\]]{0,200}\]\s*")
# Claude Code and Codex send their own summaries in the user's role, with no tag.
_CLIENT_SUMMARY = re.compile(r"This session is being continued from|Another language model started to")
_RETRIEVED = frozenset({"context", "sources", "search_results"})
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")


def own_words(message: Message) -> tuple[Span, ...]:
    """The sentences that a person typed, in order. They are theirs only where `kind_at` says speech."""
    return message.derive(_own_words)


def is_command_output(message: Message) -> bool:
    """Whether this is plainly a program's output, which some agents send in the user's role."""
    return message.role == "user" and message.derive(_is_command_output)


def is_client_summary(message: Message) -> bool:
    return bool(_CLIENT_SUMMARY.match(message.text))


def _is_command_output(message: Message) -> bool:
    if is_labelled_result(message):
        return True
    text = message.text.lstrip()
    if text.startswith(">") or not is_machine_line(text[:LINE_LENGTH].partition("\n")[0]):
        return False
    rows = [row for row in _LINE.findall(_blanked(text, _unread(text))) if row.strip()]
    is_mostly_machine = text.startswith("$ ") or 3 * sum(map(is_machine_line, rows)) >= 2 * len(rows)
    return len(rows) > 1 and is_mostly_machine and not is_remark(rows[-1])


def _own_words(message: Message) -> tuple[Span, ...]:
    if message.role != "user" or is_command_output(message) or is_client_summary(message):
        return ()
    text = _blanked(message.text, [*_unread(message.text), *_marked_off(message)])
    foreign = [line for line in _LINE.finditer(text) if is_machine_line(line[0]) or _CLIENT_NOTE.fullmatch(line[0])]
    # A message that is one quotation is a line of dialogue.
    quotes = [] if _LONG_QUOTE.fullmatch(text.strip()) else _LONG_QUOTE.finditer(text)
    text = _blanked(text, (Span(*match.span()) for match in (*foreign, *quotes)))
    text = _blanked(text, announced(text, message.text))
    text = _blanked(text, unannounced(text))
    spans = (span for line in _LINE.finditer(text) for span in _with_whole_quotes(line))
    return tuple(span for span in spans if _LETTER_OR_DIGIT.search(text, *span))


def _marked_off(message: Message) -> Iterator[Span]:
    """The blocks of others, a person's own tags, and a client's template around what was typed."""
    text, blocks = message.text, blocks_in(message)
    typed = [block.body for block in blocks if block.author is Author.TYPED]
    if typed:
        yield from map(Span, (0, *(body.stop for body in typed)), (*(body.start for body in typed), len(text)))
    for span, body, tag, _, author in blocks:
        if author in {Author.CLIENT, Author.PASTED}:
            follows_template = tag in _RETRIEVED and not typed and text.startswith("#") and span.stop < len(text)
            yield Span(0, span.stop) if follows_template else span
        elif len(tag) > len("em"):
            yield from (Span(span.start, body.start), Span(body.stop, span.stop))


def _unread(text: str) -> list[Span]:
    return [Span(READ_LENGTH, len(text) - READ_LENGTH)] if len(text) > 2 * READ_LENGTH else []


def _blanked(text: str, spans: Iterable[Span]) -> str:
    """With line breaks in place of the spans, so that offsets hold."""
    pieces, done = [], 0
    for start, stop in sorted(spans):
        if stop > max(start, done):
            pieces += [text[done:start], "\n" * (stop - max(start, done))]
            done = stop
    return "".join([*pieces, text[done:]])


def _with_whole_quotes(line: re.Match[str]) -> Iterator[Span]:
    """Sentences, except that a full stop inside a short quotation ends none."""
    text = _SHORT_QUOTE.sub(_without_stops, line[0])
    return (Span(line.start() + start, line.start() + stop) for start, stop in sentences(text))


def _without_stops(quote: re.Match[str]) -> str:
    """The last stop stays, unless the sentence goes on after the quotation."""
    goes_on = quote.string[quote.end() + 1 : quote.end() + 2].islower()
    kept = len(quote[0]) - (0 if goes_on else 2)
    return _STOP.sub("-", quote[0][:kept]) + quote[0][kept:]


_DATE = r"\d{4}[-/.年]\d\d?[-/.月]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?,? (?:\w{1,12}\.?,? )?\d{4}|\d\d:\d\d"


_STAMP = re.compile(
    rf"\s{{0,4}}(?:[\[【](?P<square>[^\]】\n]{{0,30}}(?:{_DATE})[^\]】\n]{{0,30}})[\]】]"
    rf"|\((?P<round>[^()\n]{{0,30}}(?:{_DATE})[^()\n]{{0,30}})\)):?\s{{0,4}}"
)


def stamp_of(text: str) -> tuple[str, int]:
    """The date or time that an app put in front of a message, and where the message itself begins."""
    stamp = _STAMP.match(text)
    return (stamp["square"] or stamp["round"], stamp.end()) if stamp else ("", 0)


SAMPLE_LINES = 40
LONGEST_REMARK = 400
# This many characters with no speaker in them were written for some other reader.
IMPERSONAL_RUN = 900
# Nobody types this much. Between its two ends, saying "I" no longer shows who is speaking.
TYPED_LENGTH = 12_000
END_LENGTH = 2_000

_MACHINE_SHAPES = {
    "marked": r"\s{0,3}(?:>|\$ |//|/\*|#!|#include|@@ |\+\+\+ |--- a/|diff --git|-- |[|{}\]│├└⋮]|\{%|<[!?/])",
    "indented": r"(?: {4}|\t)\s{0,80}(?![-*•] |\d{1,2}[.)] )\S",
    "log level": r".{0,60}(?:\b(?:DEBUG|INFO|WARN|WARNING|ERROR|FATAL|TRACE|CRITICAL|FAILED|PASSED)"
    r"(?:\]|:| {2}| \[| - )|npm ERR)|(?:.{0,30}\d\d:\d\d.{0,30} )?(?:DEBUG|INFO|WARN|ERROR|FATAL|FAILED|E {2})\b",
    "log time": r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,+Z]| +[\[|-])|[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d",
    "error": r"\s{0,8}(?:[\w.]{0,60}(?:Error|Exception|Warning)|error|warning|fatal|panic|hint)(?:\[\w{1,12}\])?:",
    "trace": r'\s{0,8}(?:Traceback \(|File "|at [\w.$<>]{1,120} ?\(|[\w./\\-]{1,200}\.\w{1,4}:\d+|\w+@[\w.-]{1,40}:)',
    "definition": r"\s{0,8}(?:def \w+\(|class \w+[(:]|import [\w.{]+(?:$|[ ,]\S{0,40}$| as | from )|from \S+ import "
    r"|(?:const|let|var) \w+ ?=|func(?:tion)? \w+\(|(?:public|private) \w+ \w+[ (]|SELECT .{1,200} FROM )",
    "statement": r'\s{0,8}(?:[\w.\[\]]{1,60} ?[+:]?= ?\S|"[^"]{1,60}": |[\w.]{1,60}\(.{0,300}\);?$|raise \w+\('
    r"|assert |return\b.{0,200};$)|.{0,300}(?:[{}]|\);)$",
}
_MACHINE_LINE = re.compile("|".join(_MACHINE_SHAPES.values()), re.ASCII)
_LONE_PATH = re.compile(r"\s*[\w.~-]*(?:/[\w.@-]*+)++\s*|\s*[\w-]+\.[a-z]{1,4}\s*", re.ASCII)
_SHELL_PROMPT = re.compile(r"\S{1,80}[$#]")
_FILLED_LINE = re.compile(r"\S[^\r\n]*")
_PARAGRAPH = re.compile(r"\S[^\r\n]*(?:\r?\n[ \t]*\S[^\r\n]*)*")
_LIST_ITEM = re.compile(r"^ *(?:[-*•]|\d{1,2}[.)、]) ?\S", re.MULTILINE)
_COLON = re.compile(r":(?=\s|$)|：|(?<=[^\x00-\u2fff]):")
_MAIL_HEADER = re.compile(r"(?:From|Subject): ")
_BETWEEN_RULES = re.compile(r"\s*([-=*_]{3})[-=*_]*+\s(?s:.+?)^\1[-=*_]*+\s*?$", re.MULTILINE)


def is_machine_line(line: str) -> bool:
    return bool(_MACHINE_LINE.match(line.rstrip()))


def is_machine_made(text: str) -> bool:
    """JSON, a terminal's screen, or mostly a program's lines with no remark at either end."""
    rows = [row[:LONGEST_REMARK] for row in text.splitlines() if row.strip()]
    if not rows:
        return False
    if _SHELL_PROMPT.fullmatch(rows[-1].strip()) or rows[0][0] + text.rstrip()[-1] in {"{}", "[]"}:
        return True
    sample = rows[:SAMPLE_LINES]
    machine_made = sum(is_machine_line(row) or bool(_LONE_PATH.fullmatch(row)) for row in sample)
    return 2 * machine_made > len(sample) and not any(map(is_remark, (rows[0], rows[-1])))


def is_remark(line: str) -> bool:
    """A person says something here about what they pasted."""
    cues = (Cue.FIRST_PERSON, Cue.TO_ASSISTANT, Cue.STANDING)
    if is_machine_line(line) or _LONE_PATH.fullmatch(line):
        return False
    return line.rstrip().endswith(("?", "？")) or any(has_cue(line, cue) for cue in cues)


def announced(text: str, original: str) -> Iterator[Span]:
    """A document runs from its lead-in to its closing rule, or to where the person turns to the assistant again."""
    resume = 0
    for line in _FILLED_LINE.finditer(text):
        if line.start() < resume or (offset := _document_start(line[0])) is None:
            continue
        start = line.start() + offset
        first = _FILLED_LINE.search(text, start)
        if not first or original[start : first.start()].strip():
            continue  # What it announced was fenced, and is already left out.
        ruled = _BETWEEN_RULES.match(text, start)
        if not ruled and _LIST_ITEM.match(first[0]):
            continue
        resume = ruled.end() if ruled else len(text)
        yield Span(start, resume if ruled else _closing_words(text, first.start()))


def _document_start(line: str) -> int | None:
    if _MAIL_HEADER.match(line):
        return 0
    if not (colon := _COLON.search(line, 0, LONGEST_REMARK)):
        return None
    lead_in = [*sentences(line[: colon.end()])][-1].of(line)
    ends_line = not line[colon.end() :].strip()
    announces = has_cue(lead_in, Cue.TREATS_TEXT) or (ends_line and has_cue(lead_in, Cue.TEXT_NOUN))
    # A lead-in that speaks of rules, or of every later text, brings in the person's own.
    return (
        colon.end() if announces and not any(has_cue(lead_in, cue) for cue in (Cue.RULE_NOUN, Cue.STANDING)) else None
    )


def _closing_words(text: str, start: int) -> int:
    """The last paragraph, or the last sentence, if it is meant for the assistant."""
    near_end = max(start, len(text.rstrip()) - END_LENGTH)
    *earlier, last = _PARAGRAPH.finditer(text, near_end)
    if earlier and _addresses(last[0]):
        return last.start()
    *before, closing = sentences(last[0])
    return last.start() + closing.start if before and has_cue(closing.of(last[0]), Cue.TO_ASSISTANT) else len(text)


def _addresses(text: str) -> bool:
    return is_question(text) or has_cue(text, Cue.TO_ASSISTANT) or _opens_with_rules(text)


def _opens_with_rules(text: str) -> bool:
    heading = text.partition("\n")[0].rstrip()
    return (heading.startswith("#") or heading.endswith((":", "："))) and has_cue(heading, Cue.RULE_NOUN)


def unannounced(text: str) -> Iterator[Span]:
    """Long runs in which nobody speaks. In a language with no table, only length can tell."""
    if len(text) <= IMPERSONAL_RUN or (len(text) <= TYPED_LENGTH and not has_table(text.strip()[:END_LENGTH])):
        return
    pieces = [piece for paragraph in _PARAGRAPH.finditer(text) for piece in _pieces(paragraph)]
    for is_spoken, group in groupby(range(len(pieces)), key=lambda at: _is_spoken(text, pieces, at)):
        run = [pieces[at] for at in group]
        # With no remark around it, a short one is as likely to be a brief.
        is_all = len(run) == len(pieces) and len(text) <= END_LENGTH
        if not is_spoken and not is_all and sum(stop - start for start, stop in run) > IMPERSONAL_RUN:
            yield Span(run[0].start, run[-1].stop)


def _pieces(paragraph: re.Match[str]) -> list[Span]:
    body, offset = paragraph[0], paragraph.start()
    if len(body) <= IMPERSONAL_RUN or (len(body) < TYPED_LENGTH and _opens_with_rules(body)):
        return [Span(*paragraph.span())]
    return [Span(offset + start, offset + stop) for start, stop in sentences(body)]


def _is_spoken(text: str, pieces: Sequence[Span], at: int) -> bool:
    start, stop = pieces[at]
    body = text[start:stop]
    if len(body) > TYPED_LENGTH:
        return False
    if _opens_with_rules(body) or (at and _opens_with_rules(pieces[at - 1].of(text))):
        return True
    if len(text) > TYPED_LENGTH and END_LENGTH < start < len(text) - END_LENGTH:
        return False
    stands_alone = not text[start - 2 : start].strip(" \r\n") and not text[stop : stop + 2].strip(" \r\n")
    frames = at in {0, len(pieces) - 1} and stands_alone and len(body) <= LONGEST_REMARK
    return frames or bool(_LIST_ITEM.match(body)) or has_cue(body, Cue.FIRST_PERSON) or _addresses(body)


READ = 400


def orders_a_label(text: str) -> bool:
    """It orders a title, tags or the like for the chat. A person's question about one is part of the conversation."""
    opening = text[:READ]
    if not may_have_cue(opening, Cue.CHAT_LABEL):
        return False
    said = (span.of(opening) for span in sentences(opening))
    return any(has_cue(each, Cue.CHAT_LABEL) and has_cue(each, Cue.CHAT) and not is_question(each) for each in said)
