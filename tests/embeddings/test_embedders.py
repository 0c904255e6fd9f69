"""The local and the hosted embedders give vectors, or an error that quotes nothing."""

import asyncio
import math
import subprocess
import sys

import numpy as np
import pytest

from context_mode.embeddings.embedders import REMOTE_BATCH, Embedders, LocalEmbedder, RemoteEmbedder
from context_mode.errors import EmbedderError
from context_mode.storage.breaker import Patience
from tests.support.servers import eventually

EMBED_MANY_SHORT_TEXTS = """
import psutil, asyncio
from context_mode.embeddings.embedders import LocalEmbedder

async def main():
    embedder, sizes = LocalEmbedder(), []
    for batch in range(50):
        await embedder.embed([f"Order {batch}-{n} is late. " * 6 for n in range(100)])
        sizes.append(psutil.Process().memory_info().rss)
    print((sizes[-1] - sizes[1]) >> 20)

asyncio.run(main())
"""
EMBED_AS_WORDLLAMA_DOES = """
import asyncio, logging, pathlib
from context_mode.embeddings.embedders import LocalEmbedder

ours = asyncio.run(LocalEmbedder().embed(["The 14:05 train  leaves\\nfor Zürich (not Bern)."]))
assert not logging.root.handlers and logging.root.level == logging.WARNING
import wordllama
model = wordllama.WordLlama.load(cache_dir=pathlib.Path(wordllama.__file__).parent, disable_download=True)
print(abs(ours - model.embed(["The 14:05 train  leaves\\nfor Zürich (not Bern)."], norm=True)).max())
"""


@pytest.fixture(scope="module")
def local():
    return LocalEmbedder()


class Provider:
    def __init__(self):
        self.batches = []
        self.failure = None

    async def __call__(self, texts):
        self.batches.append(list(texts))
        if self.failure:
            raise self.failure
        return [[len(text), 4.0] for text in texts]


def test_the_local_embedder_agrees_with_wordllama_and_leaves_logging_alone():
    assert float(subprocess.check_output([sys.executable, "-c", EMBED_AS_WORDLLAMA_DOES])) < 1e-6


async def test_a_local_vector_has_length_one_and_does_not_depend_on_its_batch(local):
    batch = await local.embed(["", " \n", "My dog is ill.", "a" * 50_000, "退款 \ud800"])
    assert np.linalg.norm(batch, axis=1) == pytest.approx([0, 0, 1, 1, 1], abs=1e-5)
    assert batch.dtype == np.float32
    assert batch[2].tobytes() == (await local.embed(["My dog is ill."]))[0].tobytes()
    assert (await local.embed([])).shape == (0, batch.shape[1])


async def test_remote_texts_go_in_batches_without_blanks_or_repeats():
    provider = Provider()
    vectors = await RemoteEmbedder("model", provider).embed(["abc", " ", "abc", *map(str, range(REMOTE_BATCH))])
    assert [len(batch) for batch in provider.batches] == [REMOTE_BATCH, 1]
    assert vectors[:3] == pytest.approx(np.array([[0.6, 0.8], [0, 0], [0.6, 0.8]]))


async def test_a_repeated_query_is_paid_for_once():
    provider = Provider()
    embedders = Embedders(lambda _, texts, caller: provider(texts))
    first, second = [await embedders.named("model").embed(["query"]) for _ in range(2)]
    assert first.tobytes() == second.tobytes()
    assert provider.batches == [["query"]]


@pytest.mark.parametrize(
    "rubbish",
    [
        None,
        "text",
        [],
        [[1, 2]],
        [[1, 2], [3]],
        [[1, 2], [math.nan, 1]],
        [[1, 2], [math.inf, 1]],
        [[1, 2], [0, 0]],
        [[], []],
        [[1, 2], ["x", None]],
        [1, 2],
        [[1, 2, 3], [4, 5, 6]],
        [{}, {}],
    ],
)
async def test_rubbish_is_rejected(rubbish):
    answers = iter([[[1, 2]], rubbish])
    embedder = RemoteEmbedder("model", lambda _: asyncio.sleep(0, next(answers)))
    await embedder.embed(["a first, sound answer"])
    with pytest.raises(EmbedderError, match="model"):
        await embedder.embed(["one", "two"])


async def test_a_silent_provider_times_out():
    embedder = RemoteEmbedder("model", lambda _: asyncio.Event().wait(), patience=Patience(0.05))
    with pytest.raises(EmbedderError, match="no answer"):
        await embedder.embed(["query"])


async def test_a_failing_provider_is_left_alone_until_it_recovers_and_is_never_quoted():
    provider = Provider()
    provider.failure = RuntimeError("bad key sk-private")
    embedder = RemoteEmbedder("model", provider, patience=Patience(5, probe_every=0.01, strikes=3))
    for _ in range(10):
        with pytest.raises(EmbedderError) as raised:
            await embedder.embed(["query"])
        assert "sk-private" not in str(raised.value)
    assert provider.batches.count(["query"]) == 3
    provider.failure = None

    async def answered():
        return len(await embedder.embed(["query"]))

    assert await eventually(answered) == 1


def test_memory_does_not_grow_with_the_texts_that_were_embedded():
    grown_megabytes = int(subprocess.check_output([sys.executable, "-c", EMBED_MANY_SHORT_TEXTS]))
    assert grown_megabytes < 10
