"""The text of the summary."""

from context_mode.context.summary.draft import Draft
from context_mode.context.transcript import Transcript


def write_memory(transcript: Transcript, stop: int, draft: Draft | None, *, budget: int, shown: str = "") -> str:
    said = [message.text for message in transcript.messages[:stop] if message.role == "user"]
    return transcript.tokenizer.clip("\n".join([*(draft.facts if draft else ()), *reversed(said)])[:20_000], budget)
