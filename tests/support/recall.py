"""Runs recall as the engine does, with the local embedder."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from context_mode.context.recall.chunks import chunks_of, text_to_embed
from context_mode.context.recall.index import RecallIndex
from context_mode.context.recall.selection import query_of, select
from context_mode.context.recall.settings import RecallSettings
from context_mode.engine.embedders import LocalEmbedder
from tests.support.conversations import exchange, small_talk, transcript_of, user

_embedder = cache(LocalEmbedder)


def embed(texts):
    # In a thread, since another test may have left an event loop running in this one.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, _embedder().embed(texts)).result()


def index_of(transcript, stop, vectors=True):
    texts = [text_to_embed(transcript, chunk) for chunk in chunks_of(transcript, stop)]
    return RecallIndex.build(transcript, stop, embed(texts) if vectors else None)


def history(*said, turns=4):
    """Each text as a user's turn, with small talk after it. A list stands for its own messages."""
    parts = (exchange(part) if isinstance(part, str) else part for part in said)
    return [message for seed, part in enumerate(parts) for message in (*part, *small_talk(turns, seed))]


def recall(folded, question, *, tail=(), budget=1000, vectors=True, settings=None, **options):
    transcript = transcript_of([*folded, *tail, user(question)])
    vector = embed([query_of(transcript)])[0] if vectors else None
    index = index_of(transcript, len(folded), vectors)
    return select(index, transcript, vector, budget=budget, settings=RecallSettings(**settings or {}), **options)


def best_match(result):
    return result.block.partition("Supporting:")[0]
