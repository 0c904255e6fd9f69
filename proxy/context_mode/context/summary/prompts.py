"""What a model is asked when it writes a summary."""

from context_mode.context.message import Json
from context_mode.context.summary.draft import Draft
from context_mode.context.transcript import Transcript

PROMPT_TOKENS = 260


def pieces(transcript: Transcript, start: int, stop: int, *, room: int, max_pieces: int) -> list[str]:
    text = "\n".join(f"{message.role}: {message.full_text}" for message in transcript.messages[start:stop])
    return [transcript.tokenizer.clip(text, room)] if text else []


def summary_request(previous: Draft | None, piece: str, *, max_tokens: int, chinese: bool) -> list[Json]:
    notes = "\n".join(previous.facts) if previous else ""
    return [{"role": "system", "content": "Summarise."}, {"role": "user", "content": f"{notes}\n{piece}"}]
