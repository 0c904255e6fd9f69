"""The conversation as the summariser is shown it: quoted as data, with a number on each sentence that the user typed.

The call is paid for in full, so the user's words come first and the rest is shortened to a part of its size.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from context_mode.context.changes.review import CONTROLS
from context_mode.context.changes.statements import Statement, stamp_of
from context_mode.context.pins.choosing import Candidates
from context_mode.context.pins.company import spoken
from context_mode.context.pins.quoting import quoted
from context_mode.context.shrink.arguments import fair_share
from context_mode.context.shrink.stubs import STUB_TOKENS, stub
from context_mode.context.speakers import Kind, kind_at
from context_mode.formats.message import Message
from context_mode.text.tokens import Tokenizer

LEAST_QUOTE_TOKENS = 40
# The most that a number and a speaker's label add to a line.
LINE_TOKENS = 8
USERS_SHARE = 0.7
# All but the user's words may take this share of the stretch's size, or this many tokens if that is more.
OTHERS_SHARE = 0.2
OTHERS_TOKENS = 2000
# A user's message that has this much more than their own sentences holds something pasted.
PASTE_LENGTH = 80

_SPEAKERS = {Kind.SPEECH: "pasted", Kind.REPLY: "assistant", Kind.RESULT: "output", Kind.INJECTED: "system"}
SPEAKER = re.compile(rf"^\[(?=(?:user\b[^\]\n]{{0,100}}|{'|'.join(_SPEAKERS.values())})\])", re.I | re.MULTILINE)
_OWN_TAG = re.compile(r"<(?=\s{0,8}/?\s{0,8}(?:notes|earlier|conversation)\s{0,8}>)", re.IGNORECASE)
_BROKEN_START = re.compile(r"\A(?:\S{1,20}(?=\s)|[!-~]{1,40})")
_BROKEN_END = re.compile(r"(?:(?<=\s)\S{1,20}|[!-~]{1,40})\Z")


class Line(NamedTuple):
    position: int
    speaker: str
    text: str
    statement: Statement | None = None
    number: int = 0


class Piece(NamedTuple):
    """What one call is shown."""

    lines: Sequence[Line]

    @property
    def text(self) -> str:
        messages = groupby(self.lines, key=lambda line: (line.position, line.speaker))
        return "\n".join(f"[{speaker}] {' '.join(line.text for line in lines)}" for (_, speaker), lines in messages)

    @property
    def numbered(self) -> dict[int, Statement]:
        return {line.number: line.statement for line in self.lines if line.statement}


def pieces(candidates: Candidates, start: int, stop: int, *, room: int, max_pieces: int) -> list[Piece]:
    """`messages[start:stop]`, in order, in pieces of at most `room` tokens."""
    transcript = candidates.transcript
    stretch = [at for at in candidates.ranked if start <= candidates.said[at].position < stop]
    others = _other_texts(candidates, start, stop)
    most_for_others = max(OTHERS_TOKENS, int(OTHERS_SHARE * transcript.tokens(start, stop)))
    wanted_by_others = min(most_for_others, transcript.tokens(start, stop))
    capacity = room * max_pieces
    while capacity >= LEAST_QUOTE_TOKENS <= room:
        own = _users_lines(candidates, stretch, max(int(USERS_SHARE * capacity), capacity - wanted_by_others), room)
        left = min(most_for_others, capacity - sum(_cost(line, transcript.tokenizer) for line in own))
        lines = sorted([*own, *_others_lines(candidates, others, left, room)], key=lambda line: line.position)
        packed = list(_packed(lines, transcript.tokenizer, room))
        if len(packed) <= max_pieces:
            return packed
        capacity = capacity * 7 // 8
    return []


def earlier(candidates: Candidates, piece: Piece, room: int) -> Piece:
    """The best-ranked of the user's sentences before a piece, so that the review can say what the piece replaces."""
    first = min(piece.numbered, default=0)
    before = [at for at in candidates.ranked if _number(at) < first]
    return Piece(_users_lines(candidates, before, room, room))


def escaped(text: str) -> str:
    """Quoted text cannot close its tag, pose as another speaker or carry a number."""
    return SPEAKER.sub("(", _OWN_TAG.sub("&lt;", text)).replace("§", "¶")


def _number(index: int) -> int:
    return index + 1 + len(CONTROLS)


def _users_lines(candidates: Candidates, ranked: Sequence[int], room: int, largest: int) -> list[Line]:
    lines = []
    for at in ranked:
        if room < LINE_TOKENS:
            break
        pin = candidates.pins[at]
        stamp, _ = stamp_of(candidates.transcript.messages[pin.position].text)
        speaker = ", ".join(filter(None, ["user", pin.speaker, stamp]))
        line = Line(pin.position, speaker, f"§{_number(at)} {escaped(quoted(pin))}", candidates.said[at], _number(at))
        if (cost := _cost(line, candidates.transcript.tokenizer)) <= min(room, largest):
            lines.append(line)
            room -= cost
    return sorted(lines, key=lambda line: line.number)


def _other_texts(candidates: Candidates, start: int, stop: int) -> dict[int, str]:
    """For each message, what the user did not type."""
    messages = candidates.transcript.messages
    own = defaultdict(list)
    for position, span, _ in candidates.said:
        own[position].append(span)
    texts = {}
    for at in range(start, stop):
        message = messages[at]
        if at in own:
            edges = pairwise([(0, 0), *own[at], (len(message.text), 0)])
            rest = " ".join(filter(None, (message.text[end:begin].strip() for (_, end), (begin, _) in edges)))
            texts[at] = rest if len(rest) > PASTE_LENGTH else ""
        else:
            said = spoken(message) if message.role == "assistant" else message.text
            texts[at] = (said + message.full_text[len(message.text) :]).strip()
    return {at: text for at, text in texts.items() if text}


def _others_lines(candidates: Candidates, texts: Mapping[int, str], room: int, largest: int) -> Iterator[Line]:
    """Equal shares. When those would be too small to say anything, the newest messages get them."""
    messages, tokenizer = candidates.transcript.messages, candidates.transcript.tokenizer
    kinds = {at: kind_at(messages, at) for at in texts}
    sizes = {at: min(messages[at].size(tokenizer) + LINE_TOKENS, largest) for at in texts}
    if sum(sizes.values()) > room:
        sizes |= {at: min(size, STUB_TOKENS) for at, size in sizes.items() if kinds[at] is Kind.RESULT}
    share = max(fair_share(list(sizes.values()), room), LEAST_QUOTE_TOKENS)
    for at in reversed(sizes):
        if (tokens := min(sizes[at], share)) <= room:
            text = _shortened(messages[at], texts[at], kinds[at], tokenizer, tokens - LINE_TOKENS)
            room -= tokens
            yield Line(at, _SPEAKERS[kinds[at]], tokenizer.clip(escaped(text), tokens - LINE_TOKENS))


def _shortened(message: Message, text: str, kind: Kind, tokenizer: Tokenizer, tokens: int) -> str:
    if tokenizer.clip(text, tokens) == text:
        return text
    if kind is Kind.RESULT:
        return stub(message, tokenizer, tokens)
    # A question or a conclusion comes last. Half a number would be copied as a whole one.
    edge = len(tokenizer.clip(text, tokens - 4)) * 2 // 5
    return f"{_BROKEN_END.sub('', text[:edge])}[…]{_BROKEN_START.sub('', text[len(text) - edge :])}"


def _cost(line: Line, tokenizer: Tokenizer) -> int:
    return tokenizer.count(line.text) + tokenizer.count(line.speaker) + 3


def _packed(lines: Sequence[Line], tokenizer: Tokenizer, room: int) -> Iterator[Piece]:
    piece: list[Line] = []
    used = 0
    for line in lines:
        cost = _cost(line, tokenizer)
        if piece and used + cost > room:
            yield Piece(piece)
            piece = []
            used = 0
        piece.append(line)
        used += cost
    if piece:
        yield Piece(piece)
