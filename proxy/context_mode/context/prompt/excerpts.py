"""One message cut to a limit, the same way each time, with a notice that names it."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from context_mode.context.speakers.kinds import Kind, kind_at
from context_mode.context.speakers.output import leaves, reports_error, shape_of
from context_mode.context.transcript import Transcript
from context_mode.formats.entries import entry_of, read_message
from context_mode.formats.message import FRAMING_TOKENS, RESULT_ROLES, Json, Message, valid_text
from context_mode.text.pauses import pausing
from context_mode.text.search.chunks import pieces
from context_mode.text.search.postings import WordIndex, postings_of
from context_mode.text.search.query import Query
from context_mode.text.tokens import Tokenizer
from context_mode.text.words import width

QUESTION_EDGE = 600
# Images give way only when they leave less than this for the words.
LEAST_TEXT_TOKENS = 48
# Below this, a call no longer says what it asked for, and a text has no room for its notice.
LEAST_PIECE_TOKENS = 16


class _Excerpt(NamedTuple):
    """None marks a piece that stays as it is."""

    text: str | None
    reasoning: str | None
    arguments: tuple[str | None, ...]


def excerpted(transcript: Transcript, position: int, limit: int) -> Json:
    """At most `limit` tokens, unless `least_size` is more."""
    raw, message, tokenizer = transcript.raw[position], transcript.messages[position], transcript.tokenizer
    if message.size(tokenizer) <= limit:
        return raw
    entry = entry_of(raw)
    cuts_reasoning = entry.has_loose_reasoning
    room = limit - FRAMING_TOKENS - tokenizer.count(message.markup)
    room -= 0 if cuts_reasoning else message.reasoning_size(tokenizer)
    words = message.size(tokenizer) - message.media_tokens - (limit - room)
    attachments = entry.attachment_tokens
    kept, media_tokens = _attachments_that_fit(attachments, message, room - min(words, LEAST_TEXT_TOKENS))
    lost = len(attachments) - kept
    note = f"\n[{lost} attachment(s) of message {position + 1} left out]" if lost else ""
    room -= media_tokens + tokenizer.count(note)
    question = _question(transcript, position)
    text, reasoning, arguments = message.derive(_excerpt, tokenizer, room, position, question, cuts_reasoning)
    if text is not None or note:
        entry = entry_of(entry.with_text((message.text if text is None else text) + note, kept))
    if reasoning is not None:
        entry = entry_of(entry.with_loose_reasoning(reasoning))
    return entry.with_arguments(arguments)


def least_size(transcript: Transcript, position: int) -> int:
    """What no excerpt can take away: signed thinking, and the start of each call."""
    message = transcript.messages[position]
    if not (message.calls or message.signed or message.markup):
        return 0
    return read_message(excerpted(transcript, position, 0)).size(transcript.tokenizer)


def _attachments_that_fit(sizes: list[int], message: Message, room: int) -> tuple[int, int]:
    """How many of the first images and files stay, and the tokens of all the media that does."""
    kept, tokens = list(sizes), message.media_tokens
    while kept and tokens > room:
        tokens -= kept.pop()
    return len(kept), tokens


def _question(transcript: Transcript, position: int) -> str:
    """Empty for a user's paste, which brings its own."""
    messages = transcript.messages
    if messages[position].role == "user" and kind_at(messages, position) is not Kind.RESULT:
        return ""
    asked = [next((messages[at].text for at in reversed(range(position)) if transcript.is_speech(at)), "")]
    if messages[position].role in RESULT_ROLES and (call := transcript.call_of(position)):
        asked.append(call.arguments)
    elif messages[position].role == "user" and position:
        asked.append(messages[position - 1].text)
    return "\n".join(map(_edges, asked))


def _edges(text: str) -> str:
    return text if len(text) <= 2 * QUESTION_EDGE else f"{text[:QUESTION_EDGE]}\n{text[-QUESTION_EDGE:]}"


def _excerpt(
    message: Message, tokenizer: Tokenizer, room: int, position: int, question: str, cut_reasoning: bool
) -> _Excerpt:
    """Text, reasoning and each call share the room; a piece that needs less than its share leaves the rest."""
    source = f"message {position + 1}"
    pieces = [message.text, message.reasoning if cut_reasoning else "", *(call.arguments for call in message.calls)]
    sizes = list(map(tokenizer.count, pieces))
    cap = fair_share(sizes, room - sum(tokenizer.count(call.name) + 2 for call in message.calls))
    cap = max(cap, LEAST_PIECE_TOKENS)

    def cut(at: int) -> str | None:
        if sizes[at] <= cap:
            return None
        if at > 1:
            return shrink_arguments(pieces[at], tokenizer, cap, source, question) or "{}"
        brief = f"[… rest of {source} left out]"
        full = f"[… {source} is too long to show: about {sizes[at] - cap:,} of its {sizes[at]:,} tokens are left out]"
        return Segments(pieces[at], tokenizer, question).cut(cap, full if cap > 200 else brief) or brief

    text, reasoning, *arguments = map(cut, range(len(pieces)))
    return _Excerpt(text, reasoning, tuple(arguments))


# Shorter strings, such as ids and paths, are never cut.
LEAST_STRING_TOKENS = 40
ITEM_LIMITS = (None, 200, 60, 20, 8, 3, 1)
MAX_DEPTH = 20


def fair_share(sizes: Sequence[int], room: int) -> int:
    """The highest cap under which the sizes add up to no more than `room`."""
    for done, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - done) > room:
            return max(0, room // (len(sizes) - done))
        room -= size
    return max(sizes, default=0)


def shrink_arguments(arguments: str, tokenizer: Tokenizer, limit: int, source: str, question: str = "") -> str:
    """At most `limit` tokens, or `{}`. `source` names the message that holds the whole."""
    if tokenizer.count(arguments) <= limit:
        return arguments
    notice = f"[… rest of {source} left out; never copy this gap]"
    try:
        data = json.loads(arguments, parse_constant=str)
    except (ValueError, RecursionError):
        # A custom tool takes free text.
        return Segments(arguments, tokenizer, question).cut(limit, notice)
    size = cache(tokenizer.count)
    prepared = cache(lambda text: Segments(text, tokenizer, question))

    def cut(text: str, cap: int) -> str:
        return text if size(text) <= cap else prepared(text).cut(cap, notice)

    for items in ITEM_LIMITS:
        if text := _with_shorter_strings(_thinned(data, items, notice), limit, size, cut):
            return text
    bare = json.dumps({"note": notice}, ensure_ascii=False)
    return bare if size(bare) <= limit else "{}"


def _with_shorter_strings(data: Any, limit: int, size: Callable[[str], int], cut: Callable[[str, int], str]) -> str:
    """Empty if it does not fit even with every string at its shortest."""
    values = [value for _, value, _ in islice(leaves(data), limit + 1)]
    if len(values) > limit:
        return ""
    sizes = [size(value) for value in values if isinstance(value, str)]
    cap = fair_share(sizes, limit - size(_dump(data, lambda _: "")))
    while True:
        cap = max(cap, min(LEAST_STRING_TOKENS, limit // 2))
        text = _dump(data, lambda value, cap=cap: cut(value, cap))  # type: ignore[misc]
        if size(text) <= limit:
            return text
        if cap <= min(LEAST_STRING_TOKENS, limit // 2):
            return ""
        # Escapes make a string longer inside JSON.
        cap = cap * limit // size(text) - 1


def _thinned(data: Any, items: int | None, notice: str, depth: int = 0) -> Any:
    """With at most `items` entries in each array, which keeps its last, and in each object of many keys."""
    if not isinstance(data, dict | list):
        return str(data) if isinstance(data, float) and abs(data) == float("inf") else data
    if depth > MAX_DEPTH:
        return notice
    if isinstance(data, list):
        kept = data if items is None or len(data) <= items + 2 else [*data[:items], notice, data[-1]]
        return [_thinned(item, items, notice, depth + 1) for item in kept]
    if items is not None and len(data) > items + 4:
        data = dict(islice(data.items(), items + 3)) | {"…": notice}
    return {key: _thinned(item, items, notice, depth + 1) for key, item in data.items()}


def _dump(data: Any, change: Callable[[str], str]) -> str:
    def changed(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: changed(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(changed, value))
        return change(valid_text(value)) if isinstance(value, str) else value

    return valid_text(json.dumps(changed(data), ensure_ascii=False, separators=(",", ":")))


GAP = "[…]"
GAP_TOKENS = 4
SEGMENT_WIDTH = 300
SLICE_WIDTH = 100
MAX_MISSES = 20
# A match counts only if it scores this share of the best one.
RELEVANCE = 0.3
# A word that more than this share of the segments hold tells none of them apart.
COMMON = 0.4

_LINE = re.compile(r"[^\n]+\n*|\n+")


def split(text: str) -> Iterator[str]:
    """Lines, and the sentences or records of a long one. They join up to the text again."""
    for line in _LINE.findall(text):
        starts = [] if width(line) <= SEGMENT_WIDTH else [at for at, _ in pieces(line, SLICE_WIDTH, SEGMENT_WIDTH)]
        yield from (line[start:stop] for start, stop in pairwise([0, *starts[1:], len(line)]))


class Segments:
    """A text made ready to be cut to any limit. With no question, its own first and last lines serve as one."""

    def __init__(self, text: str, tokenizer: Tokenizer, question: str = "") -> None:
        self.tokenizer = tokenizer
        self.segments = list(pausing(split(text)))
        self.filled = [at for at, segment in enumerate(self.segments) if not segment.isspace()]
        edges = [] if question else self.filled[:2] + self.filled[-2:]
        question = question or " ".join(self.segments[at] for at in edges)
        self.matches = self._matches(question, skip=frozenset(self.segments[at] for at in edges))
        self.errors = self._errors()

    def cut(self, limit: int, notice: str) -> str:
        """At most `limit` tokens. `notice` stands in the first gap, and is the last thing to be given up."""
        kept = self._choose(limit - self.tokenizer.count(notice) - 2)
        while self.tokenizer.count(text := self._join(kept, notice)) > limit and kept:
            kept.popitem()
        return text if kept else self.tokenizer.clip(notice, limit)

    def _matches(self, question: str, skip: frozenset[str]) -> list[int]:
        """Best first. A term counts for more the fewer segments hold it."""
        query = Query.of(question)
        places = [at for at in self.filled if self.segments[at] not in skip] if query else []
        index = WordIndex().extended([(postings_of(self.segments[at] for at in places), len(places))])
        found = index.match(query.words)
        is_rare = np.bincount(found.word)[found.word] <= max(1, COMMON * len(places))
        # Squared, so that one rare word outweighs the several that many lines of a log have.
        scores = np.bincount(found.chunk, is_rare * found.credit**2, len(places))
        rows = np.flatnonzero((scores > 0) & (scores >= RELEVANCE * scores.max(initial=0)))
        firsts: dict[str, int] = {}
        for row in rows[np.argsort(-scores[rows], kind="stable")].tolist():
            firsts.setdefault(self.segments[places[row]], places[row])
        return list(firsts.values())

    def _errors(self) -> list[int]:
        """One of each shape, the rarest first; among equals, from both ends inwards. Then the repeats."""
        shapes: dict[str, list[int]] = {}
        for at in pausing(self.filled):
            if reports_error(self.segments[at]):
                shapes.setdefault(shape_of(self.segments[at]), []).append(at)
        ranks = {shape: min(rank, len(shapes) - 1 - rank) for rank, shape in enumerate(shapes)}
        ordered = [shapes[shape] for shape in sorted(shapes, key=lambda shape: (len(shapes[shape]), ranks[shape]))]
        return [places[0] for places in ordered] + [places[-1] for places in ordered if len(places) > 1]

    def _choose(self, room: int) -> dict[int, str]:
        """Each strand gets a little before any gets more, so that a small limit still shows all of them."""
        start, end = self.filled, self.filled[::-1]
        around = [at + step for step in (1, -1, 2, -2, 3, 4, 5) for at in self.matches[:3] + self.errors[:2]]
        choice = _Choice(self.segments, self.tokenizer, room)
        firsts = [(end, 0.3), (self.errors, 0.4), (self.matches, 0.4), (start, 0.2)]
        for strand, share in firsts:
            if strand:
                choice.take_part(strand[0], max(int(share * room), 24), from_end=strand is end)
        for strand, share in [(self.errors, 0.2), (end, 0.1), (start, 0.1), (self.matches, 0.3), (around, 0.2)]:
            choice.take(strand, int(share * room), unbroken=strand is start or strand is end)
        choice.take(start, choice.room // 2, unbroken=True)
        choice.take(end, choice.room, unbroken=True)
        choice.take(start, choice.room, unbroken=True)
        return choice.kept

    def _join(self, kept: dict[int, str], notice: str) -> str:
        parts: list[str] = []
        following = 0
        for at in [*sorted(kept), len(self.segments)]:
            if at != following:
                parts.append(f"\n{notice}\n" if parts and not parts[-1].endswith("\n") else f"{notice}\n")
                notice = GAP
            parts.append(kept.get(at, ""))
            following = at + 1
        return "".join(parts) if notice == GAP else f"{''.join(parts)}\n{notice}"


class _Choice:
    """The segments kept so far, most important first, and the room that is left."""

    def __init__(self, segments: Sequence[str], tokenizer: Tokenizer, room: int) -> None:
        self.segments, self.tokenizer, self.room = segments, tokenizer, room
        self.kept: dict[int, str] = {}

    def take(self, strand: Sequence[int], allowance: int, *, unbroken: bool) -> None:
        floor, misses = max(0, self.room - allowance), 0
        for at in strand:
            if at in self.kept or not 0 <= at < len(self.segments):
                continue
            if not self._keep(at, self.segments[at], floor):
                misses += 1
                if unbroken or misses > MAX_MISSES:
                    return

    def take_part(self, at: int, allowance: int, *, from_end: bool) -> None:
        """The segment, or as much of one side of it as the allowance holds."""
        text, tokens = self.segments[at], min(allowance, self.room - GAP_TOKENS)
        if at in self.kept or tokens < 4:
            return
        if self.tokenizer.count(text) > tokens:
            length = max(1, len(self.tokenizer.clip(text, tokens - 3)))
            text = f"…{text[-length:]}" if from_end else f"{text[:length]}…\n"
        self._keep(at, text, 0)

    def _keep(self, at: int, text: str, floor: int) -> bool:
        is_joined = at - 1 in self.kept or at + 1 in self.kept or at in (0, len(self.segments) - 1)
        cost = self.tokenizer.count(text) + (0 if is_joined else GAP_TOKENS)
        if fits := self.room - cost >= floor:
            self.room -= cost
            self.kept[at] = text
        return fits
