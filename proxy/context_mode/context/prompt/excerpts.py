"""Cuts one message down to a limit, the same way each time: to its ends, its errors and what bears on the question.

What is kept is word for word and in order, and every gap is marked. A call's arguments stay valid JSON.
"""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, pairwise, zip_longest
from typing import Any

from context_mode.context.speakers import Kind, kind_at
from context_mode.context.speakers.output import reports_error, shape_of
from context_mode.context.transcript import Transcript
from context_mode.formats.entries import entry_of, read_message
from context_mode.formats.message import FRAMING_TOKENS, RESULT_ROLES, Json, Message, valid_text
from context_mode.text.languages import is_question, topic_terms
from context_mode.text.pauses import pausing
from context_mode.text.search.chunks import pieces
from context_mode.text.sentences import sentences
from context_mode.text.tokens import Tokenizer
from context_mode.text.words import terms, width

GAP, GAP_TOKENS = "[…]", 4
QUESTION_EDGE = 600
# Images give way only when they leave less than this for the words.
LEAST_TEXT_TOKENS = 48
# Below this, a call no longer says what it asked for, and a text has no room for its notice.
LEAST_PIECE_TOKENS = 16
# Shorter strings in a call, such as ids and paths, are never cut.
LEAST_STRING_TOKENS = 40
SEGMENT_WIDTH = 300
# A match must score the first share of the best one. A word that the second share of the lines hold says nothing.
RELEVANCE, COMMON = 0.3, 0.4


def excerpted(transcript: Transcript, position: int, limit: int) -> Json:
    """Returns a message in at most `limit` tokens, unless its `least_size` is more."""
    raw, message, tokenizer = transcript.raw[position], transcript.messages[position], transcript.tokenizer
    if message.size(tokenizer) <= limit:
        return raw
    entry = entry_of(raw)
    reasoning = message.reasoning if entry.has_loose_reasoning else ""
    frame = FRAMING_TOKENS + tokenizer.count(message.markup) + (0 if reasoning else message.reasoning_size(tokenizer))
    for_words = min(message.size(tokenizer) - message.media_tokens - frame, LEAST_TEXT_TOKENS)
    attachments, room = list(entry.attachment_tokens), limit - frame - message.media_tokens
    while attachments and room < for_words:
        room += attachments.pop()
    lost = len(entry.attachment_tokens) - len(attachments)
    note = f"\n[{lost} attachment(s) of message {position + 1} left out]" if lost else ""
    room -= tokenizer.count(note) + sum(tokenizer.count(call.name) + 2 for call in message.calls)
    question = _question(transcript, position)
    text, thought, *arguments = message.derive(_pieces, reasoning, tokenizer, room, position + 1, question)
    if text is not None or note:
        entry = entry_of(entry.with_text((message.text if text is None else text) + note, len(attachments)))
    if thought is not None:
        entry = entry_of(entry.with_loose_reasoning(thought))
    return entry.with_arguments(arguments)


def least_size(transcript: Transcript, position: int) -> int:
    """Returns what no excerpt can take away: signed thinking, and the start of each call."""
    message = transcript.messages[position]
    has_fixed_part = message.calls or message.signed or message.markup
    return read_message(excerpted(transcript, position, 0)).size(transcript.tokenizer) if has_fixed_part else 0


def fair_share(sizes: Sequence[int], room: int) -> int:
    """Returns the highest cap under which the sizes add up to no more than `room`."""
    for done, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - done) > room:
            return max(0, room // (len(sizes) - done))
        room -= size
    return max(sizes, default=0)


def split(text: str, longest: int = SEGMENT_WIDTH) -> Iterator[str]:
    """Yields lines, and the sentences or records of a long one. They join up to the text again."""
    for line in re.findall(r"[^\n]+\n*|\n+", text):
        starts = [] if width(line) <= longest else [at for at, _ in pieces(line, longest // 3, longest)]
        yield from (line[start:stop] for start, stop in pairwise([0, *starts[1:], len(line)]))


def _question(transcript: Transcript, position: int) -> str:
    """Returns the request and the call that a message answers. A user's paste brings its own."""
    messages = transcript.messages
    if messages[position].role == "user" and kind_at(messages, position) is not Kind.RESULT:
        return ""
    asked = [next((messages[at].text for at in reversed(range(position)) if transcript.is_speech(at)), "")]
    if messages[position].role in RESULT_ROLES and (call := transcript.call_of(position)):
        asked.append(call.arguments)
    elif messages[position].role == "user" and position:
        asked.append(messages[position - 1].text)
    return "\n".join(f"{text[:QUESTION_EDGE]}\n{text[QUESTION_EDGE:][-QUESTION_EDGE:]}" for text in asked)


def _pieces(
    message: Message, reasoning: str, tokenizer: Tokenizer, room: int, number: int, question: str
) -> list[str | None]:
    """Returns the text, the reasoning and each call's arguments, which share the room. None means unchanged."""
    texts = [message.text, reasoning, *(call.arguments for call in message.calls)]
    sizes = list(map(tokenizer.count, texts))
    cap = max(fair_share(sizes, room), LEAST_PIECE_TOKENS)
    cut = partial(_cut_text, question=question, tokenizer=tokenizer)

    def shortened(at: int) -> str:
        if at > 1:
            notice = f"[… rest of message {number} left out; never copy this gap]"
            return _cut_arguments(texts[at], cap, notice, cut, tokenizer) or "{}"
        amount = f"about {sizes[at] - cap:,} of its {sizes[at]:,} tokens are left out"
        brief, full = f"[… rest of message {number} left out]", f"[… message {number} is too long to show: {amount}]"
        return cut(texts[at], cap, full if cap > 200 else brief) or brief

    return [shortened(at) if size > cap else None for at, size in enumerate(sizes)]


def _cut_arguments(
    text: str, limit: int, notice: str, cut: Callable[[str, int, str], str], tokenizer: Tokenizer
) -> str:
    """Shortens long strings, arrays and objects ever further, until the arguments fit."""

    def thinned(value: Any, cap: int, depth: int = 0) -> Any:
        items, longest = cap // 4, max(cap, min(LEAST_STRING_TOKENS, limit // 2))
        if isinstance(value, str):
            return cut(valid_text(value), longest, notice) if tokenizer.count(valid_text(value)) > longest else value
        if isinstance(value, list) and depth < 20:
            kept = value if len(value) <= items + 2 else [*value[:items], notice, value[-1]]
            return [thinned(item, cap, depth + 1) for item in kept]
        if isinstance(value, dict) and depth < 20:
            fields = {key: thinned(item, cap, depth + 1) for key, item in islice(value.items(), items + 4)}
            return fields | {"…": notice} if len(fields) < len(value) else fields
        return notice if isinstance(value, list | dict) or value in (math.inf, -math.inf) else value

    try:
        data, cap = json.loads(text, parse_constant=str), limit
    except (ValueError, RecursionError):
        return cut(text, limit, notice)  # A custom tool takes free text.
    while cap:
        text = valid_text(json.dumps(thinned(data, cap), ensure_ascii=False, separators=(",", ":")))
        if (size := tokenizer.count(text)) <= limit:
            return text
        cap = int(cap * max(0.5, min(0.9, limit / size)))
    bare = json.dumps({"note": notice}, ensure_ascii=False)
    return bare if tokenizer.count(bare) <= limit else ""


def _cut_text(text: str, limit: int, notice: str, question: str, tokenizer: Tokenizer) -> str:
    """Returns at most `limit` tokens. `notice` stands in the first gap, and is the last thing to be given up."""
    room = limit - tokenizer.count(notice) - 2
    segments = list(pausing(split(text, min(SEGMENT_WIDTH, max(30, limit))))) if room > 0 else []
    order = range(len(segments))
    matches, errors = _matches(segments, question), _errors(segments)
    around = [at + step for step in (1, -1, 2, -2, 3, 4, 5) for at in matches[:3] + errors[:2] if at + step in order]
    kept: dict[int, None] = {}
    # The strands take turns, so that a small limit still shows all of them. Each ends where it no longer fits.
    strands, ended = [order[::-1], errors, matches, order, around], set[int]()
    for row in pausing(zip_longest(*strands)):
        for strand, at in enumerate(row):
            if at is None or at in kept or strand in ended:
                continue
            is_joined = at - 1 in kept or at + 1 in kept or at in (0, order[-1])
            if (cost := tokenizer.count(segments[at]) + GAP_TOKENS * (not is_joined)) <= room:
                kept[at], room = None, room - cost
            else:
                ended.add(strand)
    while kept and tokenizer.count(excerpt := _joined(segments, sorted(kept), notice)) > limit:
        kept.popitem()
    return excerpt if kept else tokenizer.clip(notice, limit)


def _matches(segments: Sequence[str], question: str) -> list[int]:
    """Ranks the segments that share words with the question. With none, the text's first and last lines ask it."""
    edges = [] if question else [*segments[:2], *segments[-2:]]
    said = [span.of(edge) for edge in edges for span in sentences(edge)]
    requests = [question, *said[:1], *said[-1:], *filter(is_question, said)]
    asked = {term for text in requests for term in topic_terms(text)}
    firsts = {segment: at for at, segment in reversed(list(enumerate(segments))) if asked and segment not in edges}
    held = {at: asked.intersection(terms(segment)) for segment, at in pausing(firsts.items())}
    holders = Counter(term for found in held.values() for term in found)
    # Squared, so that one rare word outweighs the several that many lines of a log have.
    rarity = {term: math.log(1 + len(held) / n) ** 2 for term, n in holders.items() if n <= max(1, COMMON * len(held))}
    scores = {at: math.fsum(rarity.get(term, 0) for term in found) for at, found in held.items()}
    least = RELEVANCE * max(scores.values(), default=0)
    return sorted((at for at in scores if scores[at] > least), key=lambda at: (-scores[at], at))


def _errors(segments: Sequence[str]) -> list[int]:
    """Ranks an error of each shape, the rarest first, and among equals from both ends inwards. Repeats come last."""
    shapes = defaultdict(list)
    for at in (at for at, segment in enumerate(pausing(segments)) if reports_error(segment)):
        shapes[shape_of(segments[at])].append(at)
    ranked = sorted(shapes.values(), key=lambda places: (len(places), min(places[0], len(segments) - places[0])))
    return [places[0] for places in ranked] + [places[-1] for places in ranked]


def _joined(segments: Sequence[str], kept: Sequence[int], notice: str) -> str:
    text = ""
    for before, at in pairwise([-1, *kept, len(segments)]):
        if at > before + 1:
            text += f"\n{notice}\n" if text and not text.endswith("\n") else f"{notice}\n"
            notice = GAP
        text += "".join(segments[at : at + 1])
    return text
