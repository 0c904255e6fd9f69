"""Runs sentence embedders here, with onnxruntime. One is named `onnx:` and then a hub repository or a folder."""

import asyncio
import json
import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from context_mode.embeddings import Embedder, Matrix
from context_mode.errors import EmbedderError

PREFIX = "onnx:"
DEFAULT_FOR_DOCUMENTS = f"{PREFIX}Xenova/all-MiniLM-L6-v2"
# The first that a model has is used.
WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
TOKENIZER, POOLING = "tokenizer.json", "1_Pooling/config.json"
MOST_TOKENS, MOST_CHARACTERS = 256, 4096
BATCH = 16
# Models of one language have some 30,000 tokens, and multilingual ones four to eight times as many.
MULTILINGUAL_VOCABULARY = 100_000

log = logging.getLogger(__name__)


class SentenceEmbedder(Embedder):
    """Reads its model from disk when it is first needed. Only `fetch` touches the network."""

    def __init__(self, name: str, models: Path | None) -> None:
        self.name, self._source = name, name.removeprefix(PREFIX)
        self._folder = models and models / self._source.replace("/", "--") if is_on_hub(name) else Path(self._source)
        self._loading, self._fetching = threading.Lock(), threading.Lock()
        self._session: Any = None

    async def fetch(self) -> None:
        """Downloads the model unless it is here already, and tries it out."""
        await self._in_thread("could not be fetched", self._download)
        await self.embed(["."])

    async def _rows(self, texts: list[str]) -> Matrix:
        if not self._session:
            await self._in_thread("did not load", self._load)
        # In batches, so that a task that is cancelled does not leave a thread at work for minutes.
        batches = [texts[at : at + BATCH] for at in range(0, len(texts), BATCH)] or [[""]]
        rows = [row for batch in batches for row in await self._in_thread("failed", list, map(self._vector, batch))]
        return np.stack(rows)[: len(texts)]

    def _vector(self, text: str) -> Matrix:
        """Embeds one text alone: a quantised model rounds by what else is in the batch, and replicas must agree."""
        tokens = self._tokenizer.encode(text[:MOST_CHARACTERS] or ".")
        inputs = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        feed = {wanted.name: np.array([inputs[wanted.name]], np.int64) for wanted in self._session.get_inputs()}
        output = np.atleast_2d(self._session.run(None, feed)[0][0])
        return np.asarray((output[0] if self._pools_first else output.mean(axis=0)) * bool(text), np.float32)

    def _load(self) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        with self._loading:
            if self._session:
                return
            if not (folder := self._folder) or (is_on_hub(self.name) and not (folder / TOKENIZER).is_file()):
                raise FileNotFoundError("it has not been fetched by this replica")
            weights = _weights(lambda name: (folder / name).is_file())
            self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
            self._tokenizer.no_padding()
            self._tokenizer.enable_truncation(MOST_TOKENS)
            self.is_english = self._tokenizer.get_vocab_size() <= MULTILINGUAL_VOCABULARY
            pooling = json.loads((folder / POOLING).read_bytes()) if (folder / POOLING).is_file() else {}
            self._pools_first = bool(pooling.get("pooling_mode_cls_token"))
            options = onnxruntime.SessionOptions()
            # More threads would spin between questions, and take the event loop's core.
            options.intra_op_num_threads = 1
            self._session = onnxruntime.InferenceSession(folder / weights, options, ["CPUExecutionProvider"])

    def _download(self) -> None:
        with self._fetching:
            if not (self._folder and is_on_hub(self.name)) or (self._folder / TOKENIZER).is_file():
                return
            from huggingface_hub import hf_hub_download, list_repo_files
            from huggingface_hub.utils.tqdm import disable_progress_bars

            if self._source.startswith((".", "~")) or self._source.count("/") > 1:
                raise ValueError(f"write {PREFIX}OWNER/NAME for the hub, or {PREFIX}/FOLDER with a folder's full path")
            log.info("fetching an embedder from the Hugging Face hub", extra={"fields": {"model": self._source}})
            files = list_repo_files(self._source)
            weights = _weights(files.__contains__)
            disable_progress_bars()
            # The tokenizer comes last, so that a fetch that was cut short is not taken for a model.
            for file in filter(files.__contains__, (weights, f"{weights}_data", POOLING, TOKENIZER)):
                hf_hub_download(self._source, file, local_dir=self._folder)

    async def _in_thread(self, failure: str, work: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return await asyncio.to_thread(work, *arguments)
        except Exception as error:
            # onnxruntime and tokenizers raise bare Exception, and the hub's client many kinds.
            cause = str(error).strip().partition("\n")[0][:300].rstrip(".") or type(error).__name__
            raise EmbedderError(f"The embedder {self.name} {failure}: {cause}.") from error


def is_on_hub(name: str) -> bool:
    return name.startswith(PREFIX) and not Path(name.removeprefix(PREFIX)).is_absolute()


def _weights(exists: Callable[[str], bool]) -> str:
    """Returns the name of a model's file of weights."""
    if exists(TOKENIZER) and (weights := next(filter(exists, WEIGHTS), None)):
        return weights
    raise FileNotFoundError(f"it needs {TOKENIZER} and one of {', '.join(WEIGHTS)}")
