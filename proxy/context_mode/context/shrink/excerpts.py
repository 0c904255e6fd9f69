"""One message cut to a limit, the same way each time, with a notice that names it."""

from typing import NamedTuple

from context_mode.context.shrink.arguments import fair_share, shrink_arguments
from context_mode.context.shrink.segments import Segments
from context_mode.context.speakers.kinds import Kind, kind_at
from context_mode.context.transcript import Transcript
from context_mode.formats.entries import entry_of, read_message
from context_mode.formats.message import FRAMING_TOKENS, RESULT_ROLES, Json, Message
from context_mode.text.tokens import Tokenizer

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
