"""Runs recall as the engine does, with the local embedder."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from context_mode.context.policy import RecallSettings
from context_mode.context.recall.index import RecallIndex, embedded_texts, query_of
from context_mode.context.recall.packing import RestOfPrompt
from context_mode.context.recall.selection import Selection
from context_mode.embeddings.embedders import LocalEmbedder
from tests.support.conversations import exchange, small_talk, transcript_of, user

_embedder = cache(LocalEmbedder)


def embed(texts):
    # In a thread, since another test may have left an event loop running in this one.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, _embedder().embed(texts)).result()


def index_of(transcript, stop, vectors=True):
    texts = embedded_texts(transcript, stop)
    return RecallIndex.build(transcript, stop, embed(texts) if vectors else None)


def selection(index, transcript, vector, budget, prompt=None, settings=None):
    query = query_of(transcript)
    return Selection(index, transcript, query, vector, prompt or RestOfPrompt(), budget, settings or RecallSettings())


def history(*said, turns=4):
    """Each text as a user's turn, with small talk after it. A list stands for its own messages."""
    parts = (exchange(part) if isinstance(part, str) else part for part in said)
    return [message for seed, part in enumerate(parts) for message in (*part, *small_talk(turns, seed))]


def recall(folded, question, *, tail=(), budget=1000, vectors=True, settings=None, gated=True, **prompt):
    transcript = transcript_of([*folded, *tail, user(question) if isinstance(question, str) else question])
    asked = query_of(transcript).text
    vector = embed([asked])[0] if vectors and _embedder().reads(asked) else None
    index = index_of(transcript, len(folded), vectors)
    policy = RecallSettings(**settings or {})
    return selection(index, transcript, vector, budget, RestOfPrompt(**prompt), policy).for_question(gated)


def first_found(folded, question, *, settings=None, **options):
    """The block when there is room for one result."""
    return recall(folded, question, settings={"max_results": 1, **(settings or {})}, **options).block
