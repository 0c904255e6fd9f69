"""A message cut to a limit."""

from context_mode.context.message import Json
from context_mode.context.transcript import Transcript


def excerpted(transcript: Transcript, position: int, limit: int) -> Json:
    text = transcript.tokenizer.clip(transcript.messages[position].text, limit - 24)
    return transcript.raw[position] | {"content": f"{text}\n[the rest of message {position + 1} is left out]"}
