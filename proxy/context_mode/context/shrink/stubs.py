"""Short stand-ins for old tool output."""

from context_mode.context.message import RESULT_ROLES, Json, Message
from context_mode.context.tokens import Tokenizer
from context_mode.context.transcript import Transcript


def is_output(message: Message) -> bool:
    return message.role in RESULT_ROLES


def stub(message: Message, tokenizer: Tokenizer, limit: int = 120) -> str:
    return tokenizer.clip(message.text, limit - 10) + "\n[the rest is left out]"


def stubbed(transcript: Transcript, start: int, stop: int) -> dict[int, Json]:
    return {
        at: transcript.raw[at] | {"content": message.derive(stub, transcript.tokenizer)}
        for at, message in enumerate(transcript.messages[start:stop], start)
        if is_output(message) and message.size(transcript.tokenizer) > 150
    }
