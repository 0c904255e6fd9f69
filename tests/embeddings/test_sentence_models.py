"""An ONNX model is read from a folder or the hub, and run as its files say."""

import json

import numpy as np
import pytest

from context_mode.embeddings.embedders import Embedders
from context_mode.errors import EmbedderError
from tests.support.hub import model_files, saved_model


async def test_a_model_in_a_folder_gives_unit_rows_whatever_else_is_in_the_batch(tmp_path):
    embedder = Embedders(None).named(saved_model(tmp_path))
    rows = await embedder.embed(["my money", "", "a refund", "wifi " * 9000, "half a pair \ud83d wifi"] * 5)
    assert rows.shape == (25, 4) and rows[0] @ rows[2] == pytest.approx(1) and rows[0] @ rows[3] == 0
    assert not rows[1].any()
    assert np.array_equal(await embedder.embed(["my money"]), rows[:1])
    assert (await embedder.embed([])).shape == (0, 4)


async def test_a_model_is_pooled_as_its_files_say(tmp_path):
    first_token = {"1_Pooling/config.json": json.dumps({"pooling_mode_cls_token": True}).encode()}
    embedder = Embedders(None).named(saved_model(tmp_path, model_files() | first_token))
    assert (await embedder.embed(["wifi money money"])).tolist() == [[0, 1, 0, 0]]


@pytest.mark.parametrize(("vocabulary", "reads"), [(0, False), (120_000, True)])
async def test_only_a_multilingual_model_is_believed_in_another_script(tmp_path, vocabulary, reads):
    embedders = Embedders(None)
    await embedders.fetch(name := saved_model(tmp_path, model_files(vocabulary)))
    assert embedders.named(name).reads("Когда вернут деньги?") is reads


async def test_a_model_that_is_missing_or_broken_is_named_with_the_cause(tmp_path):
    embedders = Embedders(None, models=tmp_path)
    broken = saved_model(tmp_path / "broken", model_files() | {"onnx/model.onnx": b"not a model"})
    for name, cause in [
        (f"onnx:{tmp_path}", "tokenizer.json"),
        (broken, "did not load"),
        ("onnx:a/b", "not been fetched"),
    ]:
        with pytest.raises(EmbedderError, match=cause):
            await embedders.named(name).embed(["text"])


@pytest.mark.parametrize("folder", ["./minilm", "~/minilm", "models/onnx/minilm"])
async def test_a_folder_without_its_full_path_is_not_looked_for_on_the_hub(tmp_path, folder):
    with pytest.raises(EmbedderError, match="full path"):
        await Embedders(None, models=tmp_path).fetch(f"onnx:{folder}")
