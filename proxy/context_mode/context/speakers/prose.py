"""Finds the words that a person typed, apart from what they pasted and what their client added.

Pasted text that has no fence is known by its shape, if a program wrote it, or by its place, if it is a document.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from context_mode.context.speakers.markup import Author, blocks_in
from context_mode.context.speakers.output import is_labelled_result
from context_mode.formats.message import Message
from context_mode.text.languages import Cue, cues_of, has_cue, has_table, is_question, may_have_cue
from context_mode.text.sentences import Span, sentences

# Of a huge message, only this much is read at each end.
READ_LENGTH = 60_000
LONGEST_REMARK = 400
# This many characters with no speaker in them were written for some other reader.
IMPERSONAL_RUN = 900
# Nobody types this much. Between its two ends, saying "I" no longer shows who is speaking.
TYPED_LENGTH, END_LENGTH = 12_000, 2_000

# Claude Code and Codex send their own summaries in the user's role, with no tag.
CLIENT_SUMMARY = re.compile(r"This session is being continued from|Another language model started to")
_CLIENT_NOTE = re.compile(r"\[(?:Request interrupted|Image\b)[^\]]{0,200}\]\s*")
_DATE = r"\d{4}[-/.年]\d\d?[-/.月]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?,? (?:\w{1,12}\.?,? )?\d{4}|\d\d:\d\d"
_STAMP = re.compile(
    rf"\s{{0,4}}(?:[\[【](?P<square>[^\]】\n]{{0,30}}(?:{_DATE})[^\]】\n]{{0,30}})[\]】]"
    rf"|\((?P<round>[^()\n]{{0,30}}(?:{_DATE})[^()\n]{{0,30}})\)):?\s{{0,4}}"
)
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
_LINE, _FILLED_LINE = re.compile(r"[^\r\n]+"), re.compile(r"\S[^\r\n]*")
_PARAGRAPH = re.compile(r"\S[^\r\n]*(?:\r?\n[ \t]*\S[^\r\n]*)*")
_LIST_ITEM = re.compile(r"^ *(?:[-*•]|\d{1,2}[.)、]) ?\S", re.MULTILINE)
_COLON = re.compile(r":(?=\s|$)|：|(?<=[^\x00-\u2fff]):")
_BETWEEN_RULES = re.compile(r"\s*([-=*_]{3})[-=*_]*+\s(?s:.+?)^\1[-=*_]*+\s*?$", re.MULTILINE)
_LONG_QUOTE = re.compile(r"(?<!\S)\"[^\"]{200,20000}\"(?!\w)|“[^“”]{200,20000}”|「[^「」]{100,20000}」")
_SHORT_QUOTE = re.compile(r'[„“][^“”]{1,200}[“”]|「[^「」]{1,200}」|[«»][^«»]{1,200}[«»]|(?<!\w)"[^"]{1,200}"')


def own_words(message: Message) -> tuple[Span, ...]:
    """Returns the sentences that a person typed, in order. They are theirs only where `kind_at` says speech."""
    return message.derive(_own_words)


def stamp_of(text: str) -> tuple[str, int]:
    """Returns the date or time that an app put in front of a message, and where the message itself begins."""
    stamp = _STAMP.match(text)
    return (stamp["square"] or stamp["round"], stamp.end()) if stamp else ("", 0)


def is_command_output(message: Message) -> bool:
    """Says whether a message is plainly a program's output, which some agents send in the user's role."""
    text = message.text.lstrip()
    if text.startswith(">") or not _is_machine_line(text[:LONGEST_REMARK].partition("\n")[0]):
        return is_labelled_result(message)
    rows = [row for row in _LINE.findall(_blanked(text, ())) if row.strip()]
    is_mostly_machine = text.startswith("$ ") or 3 * sum(map(_is_machine_line, rows)) >= 2 * len(rows)
    return (len(rows) > 1 and is_mostly_machine and not _is_remark(rows[-1])) or is_labelled_result(message)


def is_machine_made(text: str) -> bool:
    """Says whether a text is JSON, a terminal's screen, or mostly a program's lines with no remark at either end."""
    rows = [row[:LONGEST_REMARK] for row in text.splitlines() if row.strip()]
    if rows and (re.fullmatch(r"\S{1,80}[$#]", rows[-1].strip()) or rows[0][0] + text.rstrip()[-1] in {"{}", "[]"}):
        return True
    sample = [_is_machine_line(row) or bool(_LONE_PATH.fullmatch(row)) for row in rows[:40]]
    return 2 * sum(sample) > len(sample) and not any(map(_is_remark, (rows[0], rows[-1])))


def orders_a_label(text: str) -> bool:
    """Says whether a client orders a title, tags or the like for the chat. A person's question about one does not."""
    opening = text[:LONGEST_REMARK]
    said = [span.of(opening) for span in sentences(opening)] if may_have_cue(opening, Cue.CHAT_LABEL) else []
    return any(has_cue(each, Cue.CHAT_LABEL) and has_cue(each, Cue.CHAT) and not is_question(each) for each in said)


def _own_words(message: Message) -> tuple[Span, ...]:
    if message.role != "user" or is_command_output(message) or CLIENT_SUMMARY.match(message.text):
        return ()
    text = _blanked(message.text, _marked_off(message))
    foreign = [line for line in _LINE.finditer(text) if _is_machine_line(line[0]) or _CLIENT_NOTE.fullmatch(line[0])]
    # A message that is one quotation is a line of dialogue.
    foreign += [] if _LONG_QUOTE.fullmatch(text.strip()) else _LONG_QUOTE.finditer(text)
    text = _blanked(text, (Span(*match.span()) for match in foreign))
    text = _blanked(text, _announced(text, message.text))
    lines = _LINE.finditer(text := _blanked(text, _unannounced(text)))
    found = ((line.start(), span) for line in lines for span in sentences(_SHORT_QUOTE.sub(_without_stops, line[0])))
    spans = (Span(offset + start, offset + stop) for offset, (start, stop) in found)
    return tuple(span for span in spans if any(map(str.isalnum, span.of(text))))


def _without_stops(quote: re.Match[str]) -> str:
    """Hides the full stops in a short quotation. The last stays, unless the sentence goes on after the quotation."""
    kept = len(quote[0]) - (0 if quote.string[quote.end() + 1 : quote.end() + 2].islower() else 2)
    return re.sub("[.!?。！？]", "-", quote[0][:kept]) + quote[0][kept:]


def _blanked(text: str, spans: Iterable[Span]) -> str:
    """Puts line breaks in place of the spans, and of the middle of a huge text, so that offsets hold."""
    pieces, done = [], 0
    for start, stop in sorted([*spans, Span(READ_LENGTH, len(text) - READ_LENGTH)]):
        if stop > max(start, done):
            pieces += [text[done:start], "\n" * (stop - max(start, done))]
            done = stop
    return "".join([*pieces, text[done:]])


def _marked_off(message: Message) -> Iterator[Span]:
    """Yields the blocks of others, a person's own tags, and a client's template around what was typed."""
    text, blocks = message.text, blocks_in(message)
    if typed := [block.body for block in blocks if block.author is Author.TYPED]:
        yield from map(Span, (0, *(body.stop for body in typed)), (*(body.start for body in typed), len(text)))
    for span, body, tag, _, author in blocks:
        if author in {Author.CLIENT, Author.PASTED}:
            is_retrieved = tag in {"context", "sources", "search_results"} and span.stop < len(text)
            yield Span(0, span.stop) if is_retrieved and not typed and text.startswith("#") else span
        elif len(tag) > len("em"):
            yield from (Span(span.start, body.start), Span(body.stop, span.stop))


def _is_machine_line(line: str) -> bool:
    return bool(_MACHINE_LINE.match(line.rstrip()))


def _is_remark(line: str) -> bool:
    """Says whether a person says something in this line about what they pasted."""
    cued = (has_cue(line, cue) for cue in (Cue.FIRST_PERSON, Cue.TO_ASSISTANT, Cue.STANDING))
    is_prose = not _is_machine_line(line) and not _LONE_PATH.fullmatch(line)
    return is_prose and (line.rstrip().endswith(("?", "？")) or any(cued))


def _announced(text: str, original: str) -> Iterator[Span]:
    """Yields each document from its lead-in to its closing rule, or to where the person turns to the assistant."""
    resume = 0
    for line in _FILLED_LINE.finditer(text):
        if line.start() < resume or (offset := _document_start(line[0])) is None:
            continue
        first = _FILLED_LINE.search(text, start := line.start() + offset)
        if not first or original[start : first.start()].strip():
            continue  # What it announced was fenced, and is already left out.
        if ruled := _BETWEEN_RULES.match(text, start):
            yield Span(start, resume := ruled.end())
        elif not _LIST_ITEM.match(first[0]):
            yield Span(start, _closing_words(text, first.start()))
            return


def _document_start(line: str) -> int | None:
    if (is_mail := line.startswith(("From: ", "Subject: "))) or not (colon := _COLON.search(line, 0, LONGEST_REMARK)):
        return 0 if is_mail else None
    lead_in, ends_line = [*sentences(line[: colon.end()])][-1].of(line), not line[colon.end() :].strip()
    announces = has_cue(lead_in, Cue.TREATS_TEXT) or (ends_line and has_cue(lead_in, Cue.TEXT_NOUN))
    # A lead-in that speaks of rules, or of every later text, brings in the person's own.
    is_own = announces and cues_of(lead_in, [Cue.RULE_NOUN, Cue.STANDING])
    return colon.end() if announces and not is_own else None


def _closing_words(text: str, start: int) -> int:
    """Returns where the last paragraph or the last sentence begins, if it is meant for the assistant."""
    *earlier, last = _PARAGRAPH.finditer(text, max(start, len(text.rstrip()) - END_LENGTH))
    if earlier and _addresses(last[0]):
        return last.start()
    *before, closing = sentences(last[0])
    return last.start() + closing.start if before and has_cue(closing.of(last[0]), Cue.TO_ASSISTANT) else len(text)


def _addresses(text: str) -> bool:
    return is_question(text) or has_cue(text, Cue.TO_ASSISTANT) or _opens_with_rules(text)


def _opens_with_rules(text: str) -> bool:
    heading = text.partition("\n")[0].rstrip()
    return (heading.startswith("#") or heading.endswith((":", "："))) and has_cue(heading, Cue.RULE_NOUN)


def _unannounced(text: str) -> Iterator[Span]:
    """Yields long runs in which nobody speaks. In a language with no table, only length can tell."""
    if len(text) <= IMPERSONAL_RUN or (len(text) <= TYPED_LENGTH and not has_table(text.strip()[:END_LENGTH])):
        return
    pieces: list[Span] = []
    for paragraph in _PARAGRAPH.finditer(text):
        body, offset = paragraph[0], paragraph.start()
        is_one = len(body) <= IMPERSONAL_RUN or (len(body) < TYPED_LENGTH and _opens_with_rules(body))
        pieces += [Span(*paragraph.span())] if is_one else [Span(offset + a, offset + b) for a, b in sentences(body)]
    for is_spoken, group in groupby(range(len(pieces)), key=lambda at: _is_spoken(text, pieces, at)):
        run = [pieces[at] for at in group]
        # With no remark around it, a short one is as likely to be a brief.
        is_all = len(run) == len(pieces) and len(text) <= END_LENGTH
        if not is_spoken and not is_all and sum(stop - start for start, stop in run) > IMPERSONAL_RUN:
            yield Span(run[0].start, run[-1].stop)


def _is_spoken(text: str, pieces: Sequence[Span], at: int) -> bool:
    (start, stop), body = pieces[at], pieces[at].of(text)
    if _opens_with_rules(body) or (at and _opens_with_rules(pieces[at - 1].of(text))):
        return len(body) <= TYPED_LENGTH
    if len(body) > TYPED_LENGTH or (len(text) > TYPED_LENGTH and END_LENGTH < start < len(text) - END_LENGTH):
        return False
    stands_alone = not text[start - 2 : start].strip(" \r\n") and not text[stop : stop + 2].strip(" \r\n")
    frames = at in {0, len(pieces) - 1} and stands_alone and len(body) <= LONGEST_REMARK
    return frames or bool(_LIST_ITEM.match(body)) or has_cue(body, Cue.FIRST_PERSON) or _addresses(body)
