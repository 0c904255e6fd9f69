"""Sentence embedders that run here, with onnxruntime. One is named `onnx:` and then a hub repository or a folder.

Only `fetch` touches the network. A model that has not been fetched is an `EmbedderError`, like any that is down.
"""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

PREFIX = "onnx:"
DEFAULT_FOR_DOCUMENTS = f"{PREFIX}Xenova/all-MiniLM-L6-v2"
# The first that a model has is used.
WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
TOKENIZER = "tokenizer.json"
POOLING = "1_Pooling/config.json"
# A whole passage, even in a script that the model spells out letter by letter.
MOST_TOKENS = 256
# Models of one language have some 30,000 tokens, and multilingual ones four to eight times as many.
MULTILINGUAL_VOCABULARY = 100_000

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class SentenceModel:
    session: Any
    tokenizer: Any
    pools_first: bool
    """A text's vector is that of its first token, and not the mean of all."""

    @classmethod
    def read(cls, folder: Path) -> "SentenceModel":
        import onnxruntime
        from tokenizers import Tokenizer

        weights = next((folder / name for name in WEIGHTS if (folder / name).is_file()), None)
        if not (weights and (folder / TOKENIZER).is_file()):
            raise FileNotFoundError(f"it needs {TOKENIZER} and one of {', '.join(WEIGHTS)}")
        tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        tokenizer.no_padding()
        tokenizer.enable_truncation(MOST_TOKENS)
        options = onnxruntime.SessionOptions()
        # More threads would spin between questions, and take the event loop's core.
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])
        pooling = json.loads((folder / POOLING).read_bytes()) if (folder / POOLING).is_file() else {}
        return cls(session, tokenizer, bool(pooling.get("pooling_mode_cls_token")))

    @property
    def is_multilingual(self) -> bool:
        return bool(self.tokenizer.get_vocab_size() > MULTILINGUAL_VOCABULARY)

    def vector(self, text: str) -> NDArray[np.float32]:
        """One text at a time: a quantised model rounds by what else is in the batch, and replicas must agree."""
        encoded = self.tokenizer.encode(text)
        inputs = {
            "input_ids": encoded.ids,
            "attention_mask": encoded.attention_mask,
            "token_type_ids": encoded.type_ids,
        }
        feed = {wanted.name: np.array([inputs[wanted.name]], np.int64) for wanted in self.session.get_inputs()}
        output = np.asarray(self.session.run(None, feed)[0][0], np.float32)
        if output.ndim == 1:
            return output
        return np.asarray(output[0] if self.pools_first else output.mean(axis=0))


def is_on_hub(name: str) -> bool:
    return name.startswith(PREFIX) and not Path(name.removeprefix(PREFIX)).is_absolute()


def folder_of(name: str, models: Path | None) -> Path | None:
    """Where the model's files are, if they are here. `models` holds those from the hub."""
    source = name.removeprefix(PREFIX)
    if not is_on_hub(name):
        return Path(source)
    folder = models and models / source.replace("/", "--")
    return folder if folder and (folder / TOKENIZER).is_file() else None


def fetch(name: str, models: Path) -> None:
    """The tokenizer comes last, so a fetch that was cut short is not taken for a model."""
    from huggingface_hub import hf_hub_download, list_repo_files
    from huggingface_hub.utils.tqdm import disable_progress_bars

    source = name.removeprefix(PREFIX)
    if source.startswith((".", "~")) or source.count("/") > 1:
        raise ValueError(f"write {PREFIX}OWNER/NAME for the hub, or {PREFIX}/FOLDER with a folder's full path")
    log.info("fetching an embedder from the Hugging Face hub", extra={"fields": {"model": source}})
    files = list_repo_files(source)
    weights = next((file for file in WEIGHTS if file in files), None)
    if not (weights and TOKENIZER in files):
        raise FileNotFoundError(f"it needs {TOKENIZER} and one of {', '.join(WEIGHTS)}")
    disable_progress_bars()
    for file in (weights, f"{weights}_data", POOLING, TOKENIZER):
        if file in files:
            hf_hub_download(source, file, local_dir=models / source.replace("/", "--"))
