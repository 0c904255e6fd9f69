"""Hands out embedders by name: the static one that is built in, a sentence model, or a provider's."""

import asyncio
import logging
import re
import threading
from collections.abc import Awaitable, Callable, Collection, Hashable, Sequence
from functools import lru_cache, partial
from importlib.metadata import distribution
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from context_mode.embeddings import Embedder, Matrix
from context_mode.embeddings.sentence_models import PREFIX, SentenceEmbedder
from context_mode.errors import ContextModeError, EmbedderError
from context_mode.jobs import compute
from context_mode.storage.breaker import Breaker, Patience
from context_mode.text.pauses import pausing
from context_mode.upstream.caller import Caller

LOCAL = "local"
NOBODY = Caller()
# Up to here, embedding takes about as long as handing the work to a thread.
INLINE_CHARACTERS = 1000
SLICE_CHARACTERS = 4096
FETCH_SECONDS = 60
REMOTE_BATCH = 64
# Within the 8,192 tokens of the usual hosted models, even in Chinese.
REMOTE_CHARACTERS = 4000
PATIENCE = Patience(timeout=3.0, probe_every=5.0, strikes=3)
SECONDS_PER_TEXT = 0.25

# No token spans two words, so each word is tokenised once. The bound keeps an unspaced text from swelling that cache.
_WORD = re.compile(" {0,48}[^ ]{1,48}| {1,48}")

log = logging.getLogger(__name__)


class LocalEmbedder(Embedder):
    """Embeds with WordLlama, as the mean of a text's token vectors. Its own `embed` rounds by the batch."""

    name, trust, is_english = LOCAL, 0.5, True

    async def _rows(self, texts: list[str]) -> Matrix:
        is_quick = load_wordllama.cache and len(texts) <= 8 and sum(map(len, texts)) <= INLINE_CHARACTERS
        return self._sums(texts) if is_quick else await compute(self._sums, texts)

    def _sums(self, texts: list[str]) -> Matrix:
        weights = load_wordllama()[1]
        sums = np.zeros((len(texts), weights.shape[1]), np.float32)
        for row, text in zip(sums, texts, strict=True):
            for at in pausing(range(0, len(text), SLICE_CHARACTERS)):
                words = _WORD.findall(" " + text[at : at + SLICE_CHARACTERS])
                row += weights.take([*chain(*map(_token_ids, words))], axis=0).sum(axis=0)
        return sums


class RemoteEmbedder(Embedder):
    """Calls a provider's embedder, behind a breaker."""

    def __init__(
        self, name: str, call: Callable[[Sequence[str]], Awaitable[Any]], patience: Patience = PATIENCE
    ) -> None:
        self.name, self._call, self._width = name, call, 0
        self._queries: LRUCache[str, Matrix] = LRUCache(256)
        self._breaker = Breaker(f"The embedder {name}", patience, partial(self._ask, ["ping"]), EmbedderError)

    async def _rows(self, texts: list[str]) -> Matrix:
        given = [text[:REMOTE_CHARACTERS] for text in texts]
        known = {text: self._queries[text] for text in given if text in self._queries}
        # Providers refuse empty input. If there is nothing else, one word is sent to learn the width.
        wanted = [text for text in dict.fromkeys(given) if text and text not in known]
        wanted = wanted or ([] if self._width or not texts else ["ping"])
        for batch in (wanted[at : at + REMOTE_BATCH] for at in range(0, len(wanted), REMOTE_BATCH)):
            rows = await self._breaker.call(partial(self._ask, batch), extra_time=(len(batch) - 1) * SECONDS_PER_TEXT)
            known.update(zip(batch, rows, strict=True))
        if len(texts) == 1:
            self._queries.update(known)
        return np.array([known.get(text, np.zeros(self._width)) for text in given]).reshape(len(texts), self._width)

    async def _ask(self, texts: Sequence[str]) -> NDArray[np.float64]:
        try:
            rows = np.array(await self._call(texts), np.float64)
        except Exception as error:
            # A provider's own message may quote the text or the key, so only its kind is passed on.
            cause = str(error) if isinstance(error, ContextModeError) else type(error).__name__
            raise EmbedderError(f"The embedder {self.name} failed: {cause}") from error
        is_shaped = rows.ndim == 2 and rows.shape == (len(texts), self._width or rows.shape[1])
        if not (is_shaped and (np.abs(rows) < 1e30).all() and rows.any(axis=1).all()):
            raise EmbedderError(f"The embedder {self.name} did not return one vector of the usual size for each text.")
        self._width = rows.shape[1]
        return rows


class Embedders:
    """Hands out embedders by name. Models from the hub are kept in `models`, and without it none is fetched."""

    def __init__(
        self, remote: Callable[[str, Sequence[str], Caller], Awaitable[Any]], models: Path | None = None
    ) -> None:
        self._call, self._models = remote, models
        self._sentence: LRUCache[str, SentenceEmbedder] = LRUCache(8)
        self._remote: LRUCache[Hashable, RemoteEmbedder] = LRUCache(32)

    def named(self, name: str, caller: Caller = NOBODY) -> Embedder:
        """Returns an embedder. A hosted one is called with the key of `caller`, if its route has none of its own."""
        if name == LOCAL:
            return LocalEmbedder()
        if not is_hosted(name):
            return self._sentence.setdefault(name, SentenceEmbedder(name, self._models))
        # Each key has its own, so that one caller's bad key opens no other's breaker.
        if (key := (name, caller.key, caller.account)) not in self._remote:
            payer = Caller(caller.key, caller.account)
            self._remote[key] = RemoteEmbedder(name, lambda texts: self._call(name, texts, payer))
        return self._remote[key]

    async def warm(self) -> None:
        await asyncio.to_thread(load_wordllama)

    async def fetch(self, name: str) -> None:
        """Makes a sentence model ready. It may download one, so no chat request calls it."""
        if isinstance(embedder := self.named(name), SentenceEmbedder):
            await embedder.fetch()

    async def keep_fetched(self, needed: Callable[[], Awaitable[Collection[str]]]) -> None:
        """Fetches the `needed` models again and again, since another replica may add a collection at any time."""
        told: set[str] = set()
        while True:
            for name in sorted(await needed()):
                try:
                    await self.fetch(name)
                except EmbedderError as error:
                    if name not in told:
                        log.warning("%s Until it is here, words alone decide what it would search.", error)
                    told.add(name)
            await asyncio.sleep(FETCH_SECONDS)


def is_hosted(name: str) -> bool:
    """Says whether a provider runs this embedder, and so may charge for it."""
    return name != LOCAL and not name.startswith(PREFIX)


@cached({}, condition=threading.Condition())
def load_wordllama() -> tuple[Any, Matrix]:
    """Reads the tokenizer and the weights from WordLlama's wheel. Importing the package would reconfigure logging."""
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    try:
        folder = Path(str(distribution("wordllama").locate_file("wordllama")))
        tokenizer = Tokenizer.from_file(str(folder / "tokenizers" / "l2_supercat_tokenizer_config.json"))
        weights = load_file(folder / "weights" / "l2_supercat_256.safetensors")["embedding.weight"]
    except Exception as error:
        # The tokenizers library raises bare Exception.
        raise EmbedderError(f"The local embedder did not load: {error}. Reinstall wordllama.") from error
    return tokenizer.model, weights.astype(np.float32)


@lru_cache(maxsize=50_000)
def _token_ids(word: str) -> list[int]:
    return [token.id for token in load_wordllama()[0].tokenize(word.replace(" ", "▁"))]
