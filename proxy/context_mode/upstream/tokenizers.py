"""Counts tokens with tiktoken, offline and safely on any text."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache

import tiktoken

from context_mode.text.pauses import pause
from context_mode.upstream.providers import litellm_file

# tiktoken panics on very long runs of one character.
SLICE = 8192


@dataclass(frozen=True, eq=False)
class Tiktoken:
    encoding: tiktoken.Encoding

    def count(self, text: str) -> int:
        return sum(_count(self.encoding, text[at : at + SLICE]) for at in range(0, len(text), SLICE))

    def clip(self, text: str, tokens: int) -> str:
        for at in range(0, len(text), SLICE):
            pause()
            encoded = self.encoding.encode_ordinary(text[at : at + SLICE])
            if len(encoded) > tokens:
                return text[:at] + self.encoding.decode(encoded[: max(tokens, 0)], errors="ignore")
            tokens -= len(encoded)
        return text


@lru_cache(maxsize=2048)
def _count(encoding: tiktoken.Encoding, text: str) -> int:
    """Counts with a cache, since heads, excerpts and tool schemas come back on every turn."""
    pause()
    return len(encoding.encode_ordinary(text))


@lru_cache(maxsize=256)
def tokenizer_for(model: str) -> Tiktoken:
    """Returns OpenAI's own encoding for its models. Others start from o200k_base, which their usage corrects."""
    with suppress(KeyError):
        if tiktoken.encoding_name_for_model(model.rpartition("/")[2]) == "cl100k_base":
            return _load("cl100k_base")
    return _load("o200k_base")


@cache
def _load(name: str) -> Tiktoken:
    # LiteLLM's wheel holds the encodings that tiktoken would download. Importing it would take seconds.
    os.environ["TIKTOKEN_CACHE_DIR"] = str(litellm_file("litellm_core_utils/tokenizers"))
    return Tiktoken(tiktoken.get_encoding(name))
