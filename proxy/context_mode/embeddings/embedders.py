"""Text to vectors. Every row has length one, or is zero for an empty text; anything else is an `EmbedderError`."""

import asyncio
import logging
import textwrap
import threading
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from context_mode.embeddings import sentence_models
from context_mode.embeddings.sentence_models import SentenceModel
from context_mode.errors import ContextModeError, EmbedderError
from context_mode.jobs.computing import compute
from context_mode.storage.breaker import Breaker, Patience
from context_mode.text.pauses import pausing
from context_mode.text.words import script_of
from context_mode.upstream.caller import Caller

Matrix = NDArray[np.float32]
RemoteCall = Callable[[Sequence[str]], Awaitable[list[list[float]]]]

LOCAL = "local"
NOBODY = Caller()
# Up to here, embedding takes about as long as handing the work to a thread.
INLINE_CHARACTERS = 1000
SLICE_CHARACTERS = 4096
SENTENCE_BATCH = 16
FETCH_SECONDS = 60
REMOTE_BATCH = 64
# Within the 8,192 tokens of the usual hosted models, even in Chinese.
REMOTE_CHARACTERS = 4000
REMOTE_PATIENCE = Patience(timeout=3.0, probe_every=5.0, strikes=3)
SECONDS_PER_TEXT = 0.25

log = logging.getLogger(__name__)


class Embedder(Protocol):
    name: str
    trust: float
    """From 0 to 1, how far a likeness that it finds shows that two texts are on one subject."""

    def reads(self, text: str) -> bool:
        """Whether its vector for this text means anything."""
        ...

    async def embed(self, texts: Sequence[str]) -> Matrix: ...


class LocalEmbedder:
    """WordLlama: the mean of a text's token vectors, whatever else is in the batch.

    The two files are read from its wheel. Importing the package would reconfigure logging, and its own `embed` pads
    a batch to the longest text, which costs memory and changes the rounding.
    """

    name = LOCAL
    trust = 0.5

    def __init__(self) -> None:
        self._loading = threading.Lock()
        self._model: tuple[Any, Matrix] | None = None

    def reads(self, text: str) -> bool:
        """To a model of English, all texts in another script look alike."""
        return script_of(text) == "latin"

    async def warm(self) -> None:
        await asyncio.to_thread(self._load)

    async def embed(self, texts: Sequence[str]) -> Matrix:
        if self._model and len(texts) <= 8 and sum(map(len, texts)) <= INLINE_CHARACTERS:
            return self._embed(texts)
        return await compute(self._embed, texts)

    def _embed(self, texts: Sequence[str]) -> Matrix:
        tokenizer, weights = self._load()
        sums = np.zeros((len(texts), weights.shape[1]), np.float32)
        for row, text in zip(sums, map(_cleaned, texts), strict=True):
            for at in pausing(range(0, len(text), SLICE_CHARACTERS)):
                # Unlike `encode`, this lets other threads run meanwhile.
                [encoded] = tokenizer.encode_batch_fast([text[at : at + SLICE_CHARACTERS]], add_special_tokens=False)
                row += weights[encoded.ids].sum(axis=0)
        return _unit(sums)

    def _load(self) -> tuple[Any, Matrix]:
        with self._loading:
            if self._model is None:
                try:
                    self._model = _read_wordllama()
                except Exception as error:
                    # The boundary: the tokenizers library raises bare Exception.
                    raise EmbedderError(f"The local embedder did not load: {error}. Reinstall wordllama.") from error
            return self._model


class SentenceEmbedder:
    """A model of `sentence_models`. It is read from disk when it is first needed."""

    trust = 1.0

    def __init__(self, name: str, models: Path | None) -> None:
        self.name = name
        self._models = models
        self._loading = threading.Lock()
        self._fetching = threading.Lock()
        self._model: SentenceModel | None = None

    def reads(self, text: str) -> bool:
        """One that is not loaded is tried all the same, so that its failure is told."""
        return not self._model or self._model.is_multilingual or script_of(text) == "latin"

    async def fetch(self) -> None:
        """Unless it is here already. Then it is tried out."""
        await asyncio.to_thread(self._fetch)

    async def embed(self, texts: Sequence[str]) -> Matrix:
        # In slices, so that a task that is cancelled does not leave a thread at work for minutes.
        starts = range(0, len(texts) or 1, SENTENCE_BATCH)
        return np.concatenate([await asyncio.to_thread(self._embed, texts[at : at + SENTENCE_BATCH]) for at in starts])

    def _embed(self, texts: Sequence[str]) -> Matrix:
        model = self._load()
        cleaned = [_cleaned(text)[:SLICE_CHARACTERS] for text in texts]
        with self._failing("failed"):
            rows = np.stack([model.vector(text or ".") * bool(text) for text in cleaned or [""]])
        return _unit(rows[: len(texts)])

    def _fetch(self) -> None:
        with self._fetching, self._failing("could not be fetched"):
            if self._models and not sentence_models.folder_of(self.name, self._models):
                sentence_models.fetch(self.name, self._models)
        self._embed(["."])

    def _load(self) -> SentenceModel:
        with self._loading:
            if self._model is None:
                if not (folder := sentence_models.folder_of(self.name, self._models)):
                    raise EmbedderError(f"The embedder {self.name} has not been fetched by this replica.")
                with self._failing("did not load"):
                    self._model = SentenceModel.read(folder)
            return self._model

    @contextmanager
    def _failing(self, how: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # The boundary: onnxruntime and tokenizers raise bare Exception, and the hub's client many kinds.
            first_line = str(error).strip().partition("\n")[0]
            cause = textwrap.shorten(first_line, 300, placeholder="…").rstrip(".") or type(error).__name__
            raise EmbedderError(f"The embedder {self.name} {how}: {cause}.") from error


class RemoteEmbedder:
    trust = 1.0

    def __init__(self, name: str, call: RemoteCall, *, patience: Patience = REMOTE_PATIENCE) -> None:
        self.name = name
        self._call = call
        self._width: int | None = None
        self._queries: LRUCache[str, Matrix] = LRUCache(256)
        self._breaker = Breaker(f"The embedder {name}", patience, partial(self._ask, ["ping"]), EmbedderError)

    def reads(self, text: str) -> bool:
        return True

    async def embed(self, texts: Sequence[str]) -> Matrix:
        cleaned = [_cleaned(text)[:REMOTE_CHARACTERS] for text in texts]
        known = {text: self._queries[text] for text in cleaned if text in self._queries}
        # Providers refuse empty input. If there is nothing else, one word is sent to learn the width.
        wanted = [text for text in dict.fromkeys(cleaned) if text and text not in known]
        wanted = wanted or ([] if self._width or not texts else ["ping"])
        for at in range(0, len(wanted), REMOTE_BATCH):
            batch = wanted[at : at + REMOTE_BATCH]
            rows = await self._breaker.call(partial(self._ask, batch), extra_time=(len(batch) - 1) * SECONDS_PER_TEXT)
            known.update(zip(batch, rows, strict=True))
        if len(texts) == 1:
            self._queries.update(known)
        vectors = np.zeros((len(texts), self._width or 0), np.float32)
        for row, text in zip(vectors, cleaned, strict=True):
            row[:] = known.get(text, 0)
        return vectors

    async def _ask(self, texts: Sequence[str]) -> Matrix:
        try:
            answer = await self._call(texts)
        except Exception as error:
            # The boundary. A provider's own message may quote the text or the key, so only its kind is passed on.
            cause = str(error) if isinstance(error, ContextModeError) else type(error).__name__
            raise EmbedderError(f"The embedder {self.name} failed: {cause}") from error
        try:
            rows = np.array(answer, np.float64)
        except (ValueError, TypeError, OverflowError):
            rows = np.empty(0)
        if rows.ndim != 2 or len(rows) != len(texts) or rows.shape[1] != (self._width or rows.shape[1]):
            raise EmbedderError(f"The embedder {self.name} did not return one vector of the usual size for each text.")
        if not (np.abs(rows) < 1e30).all() or not rows.any(axis=1).all():
            raise EmbedderError(f"The embedder {self.name} returned a vector that is empty or not made of numbers.")
        self._width = rows.shape[1]
        return _unit(rows)


class Embedders:
    """One embedder for each name and key, so that one caller's bad key opens no other's breaker."""

    def __init__(
        self,
        remote: Callable[[str, Sequence[str], Caller], Awaitable[list[list[float]]]],
        *,
        local: LocalEmbedder | None = None,
        models: Path | None = None,
    ) -> None:
        """`models` is where sentence models from the hub are kept. Without it, none is fetched."""
        self._models = models
        self._sentence: LRUCache[str, SentenceEmbedder] = LRUCache(8)
        self._call = remote
        self._local = local or LocalEmbedder()
        self._remote: LRUCache[Hashable, RemoteEmbedder] = LRUCache(32)

    def named(self, name: str, caller: Caller = NOBODY) -> Embedder:
        """A remote one is called with the key of `caller`, where its route has none of its own."""
        if name == LOCAL:
            return self._local
        if not is_hosted(name):
            return self._sentence.setdefault(name, SentenceEmbedder(name, self._models))
        if (key := (name, caller.key, caller.account)) not in self._remote:
            payer = Caller(caller.key, caller.account)
            self._remote[key] = RemoteEmbedder(name, lambda texts: self._call(name, texts, payer))
        return self._remote[key]

    async def warm(self) -> None:
        await self._local.warm()

    async def fetch(self, name: str) -> None:
        """Makes a sentence model ready. It may download one, so no chat request calls it."""
        if isinstance(embedder := self.named(name), SentenceEmbedder):
            await embedder.fetch()

    async def keep_fetched(self, needed: Callable[[], Awaitable[Collection[str]]]) -> None:
        """For ever. Another replica may add a collection at any time, and a hub that was down may come back."""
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
    """A provider runs it, and may charge for it."""
    return name != LOCAL and not name.startswith(sentence_models.PREFIX)


def _read_wordllama() -> tuple[Any, Matrix]:
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    package = find_spec("wordllama")
    if not (package and package.origin):
        raise ModuleNotFoundError("it is not installed")
    folder = Path(package.origin).parent
    tokenizer = Tokenizer.from_file(str(folder / "tokenizers" / "l2_supercat_tokenizer_config.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    # It takes a whole text for one word, so its cache of words fills with texts that never come again.
    tokenizer.model._resize_cache(0)
    weights = load_file(folder / "weights" / "l2_supercat_256.safetensors")["embedding.weight"]
    return tokenizer, weights.astype(np.float32)


def _cleaned(text: str) -> str:
    return text.strip().encode(errors="replace").decode()


def _unit(rows: NDArray[np.floating]) -> Matrix:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths > 0, lengths, 1), np.float32)
