"""Fills one collection with generated passages, then looks for facts planted among them.

python benchmarks/knowledge.py [--passages 100000] [--redis-url URL] [--chroma-url URL]
"""

import argparse
import asyncio
import itertools
import random
import statistics
import tempfile
import time
from contextlib import aclosing
from pathlib import Path

import psutil

from context_mode.embeddings.embedders import LOCAL, Embedders
from context_mode.knowledge.documents import Documents
from context_mode.storage import open_store
from context_mode.storage.vectors import VectorStore

TENANT, COLLECTION = "benchmark", "generated"
PASSAGES_PER_DOCUMENT = 200
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
UNRELATED = ["Thanks, bye!", "What is the capital of France?", "Write a poem about autumn.", "今天天气怎么样？"]


class Corpus:
    """Made-up words with the skew of real ones. Each document hides three facts, and each fact has a question."""

    def __init__(self):
        self.random = random.Random(0)
        self.words = [self.word(self.random.randint(2, 3)) for _ in range(50_000)]
        self.frequencies = list(itertools.accumulate(1 / rank for rank in range(1, len(self.words) + 1)))
        self.questions = {"words": [], "code": [], "Chinese": []}

    def word(self, syllables):
        return "".join(self.random.choices(SYLLABLES, k=syllables))

    def sentence(self):
        return " ".join(self.random.choices(self.words, cum_weights=self.frequencies, k=12)).capitalize() + "."

    def document(self, number):
        paragraphs = [" ".join(self.sentence() for _ in range(7)) for _ in range(PASSAGES_PER_DOCUMENT)]
        product, code = self.word(5), f"E-{4000 + number}"
        branch = "".join(chr(self.random.randrange(0x5B00, 0x9000)) for _ in range(3))
        facts = {
            "words": (
                f"The {product} valve has a warranty of two years.",
                f"What is the warranty on a {product} valve?",
            ),
            "code": (f"Fault {code} means that the pump is blocked.", f"My screen shows {code}. What now?"),
            "Chinese": (f"{branch}分店的营业时间是九点到六点。", f"{branch}分店几点开始营业？"),
        }
        for kind, place in zip(facts, self.random.sample(range(len(paragraphs)), len(facts)), strict=True):
            paragraphs[place] += f" {facts[kind][0]}"
            self.questions[kind].append(facts[kind])
        return "\n\n".join(paragraphs)


async def timed(work):
    start = time.perf_counter()
    return await work, time.perf_counter() - start


async def fill(documents, corpus, wanted):
    passages, seconds = 0, 0.0
    for number in itertools.count():
        added, took = await timed(documents.add(TENANT, COLLECTION, f"{number}.md", corpus.document(number), LOCAL))
        passages, seconds = passages + added.passages, seconds + took
        if passages >= wanted:
            print(f"added {passages:,} passages in {number + 1} documents: {seconds:.0f} s")
            return


async def ask(documents, corpus):
    def search(question):
        return timed(documents.search(TENANT, [COLLECTION], question))

    print(f"first search, which reads the word index: {(await search(corpus.sentence()))[1]:.2f} s")
    for kind, pairs in corpus.questions.items():
        asked = [(fact, *await search(question)) for fact, question in pairs[:100]]
        first = sum(bool(found) and fact in found[0].text for fact, found, _ in asked)
        median = statistics.median(took for _, _, took in asked)
        print(f"{kind}: right passage first for {first} of {len(asked)}; median {median * 1000:.0f} ms")
    quiet = [not (await search(question))[0] for question in UNRELATED]
    print(f"unrelated: nothing for {sum(quiet)} of {len(quiet)}")
    await documents.add(TENANT, COLLECTION, "late.md", "The loading dock closes at noon.")
    found, took = await search("When does the loading dock close?")
    print(f"search after one more document: {took:.2f} s, finding {[passage.document for passage in found]}")
    print(f"removing a document: {(await timed(documents.remove(TENANT, COLLECTION, '0.md')))[1]:.2f} s")


async def main(options, folder):
    async with (
        aclosing(open_store(folder, options.redis_url)) as store,
        aclosing(VectorStore(folder, options.chroma_url)) as vectors,
    ):
        documents, corpus = Documents(store, vectors.passages, Embedders(remote=None)), Corpus()
        await fill(documents, corpus, options.passages)
        await ask(documents, corpus)
        this = psutil.Process()
        ours, chromas = this.memory_info().rss, sum(child.memory_info().rss for child in this.children())
        print(f"memory: {ours >> 20} MB, and {chromas >> 20} MB for embedded Chroma")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passages", type=int, default=100_000)
    parser.add_argument("--redis-url")
    parser.add_argument("--chroma-url")
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(parser.parse_args(), Path(scratch)))
        print(f"disk: {sum(file.stat().st_size for file in Path(scratch).rglob('*')) >> 20} MB")
