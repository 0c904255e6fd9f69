"""The words that a person typed, apart from what they pasted and what their client added."""

import re
from collections.abc import Iterable, Iterator

from context_mode.context.speakers.commands import is_labelled_result
from context_mode.context.speakers.markup import Author, blocks_in
from context_mode.context.speakers.pasted import announced, is_machine_line, is_remark, unannounced
from context_mode.formats.message import Message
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
