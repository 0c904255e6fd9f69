"""Unmarked text that a person did not write: a program's lines, known by shape, and documents, known by position."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from context_mode.text.languages import Cue, has_cue, has_table, is_question
from context_mode.text.sentences import Span, sentences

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
_LINE = re.compile(r"\S[^\r\n]*")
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
    for line in _LINE.finditer(text):
        if line.start() < resume or (offset := _document_start(line[0])) is None:
            continue
        start = line.start() + offset
        first = _LINE.search(text, start)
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
