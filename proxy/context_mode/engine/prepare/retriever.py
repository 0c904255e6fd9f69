"""Brings what the newest question needs: long-term rules, passages from documents, and folded messages.

It takes only room that is free, so it never causes a compaction.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from cachetools import LRUCache, TTLCache

from context_mode.context.blocks import SEPARATOR, block_tokens
from context_mode.context.compaction.material import for_request
from context_mode.context.compaction.modes import hidden_references
from context_mode.context.material.catalogue import materials
from context_mode.context.material.listing import Listing
from context_mode.context.pins.changes import still_standing
from context_mode.context.pins.pin import Pin, fit_pins, render_pins
from context_mode.context.policy import Mode
from context_mode.context.prompt.injected import Cited, QuestionBlocks, Recalled
from context_mode.context.prompt.tail import Tail
from context_mode.context.question import is_about_everything, question_in
from context_mode.context.recall.index import RecallIndex, embedded_texts, query_of, typed_last
from context_mode.context.recall.packing import RestOfPrompt
from context_mode.context.recall.selection import NOTHING_FOLDED, Recall, Selection
from context_mode.embeddings import Embedder, Matrix
from context_mode.embeddings.embedders import LOCAL, is_hosted
from context_mode.engine import remembering
from context_mode.engine.resources import Resources
from context_mode.engine.turn import PromptBase, Turn
from context_mode.errors import StoreError
from context_mode.fallbacks import Fallback
from context_mode.formats.entries import read_message
from context_mode.formats.message import digest_of
from context_mode.jobs import compute, compute_if_slow
from context_mode.knowledge.records import Passage
from context_mode.knowledge.search import fit_passages, render_passages
from context_mode.text.languages import Cue
from context_mode.text.search.query import Query

SLACK = 8
INLINE_TOKENS = 400_000
# The vectors are those of about 24,000 chunks. The rest are read back from Chroma.
INDEX_BYTES, VECTOR_BYTES = 160_000_000, 32_000_000


class Retriever:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._indexes: LRUCache[object, RecallIndex] = LRUCache(INDEX_BYTES, lambda index: index.nbytes + 1000)
        # After an embedder fails, a history goes without vectors for some seconds before it is tried again.
        self._without_vectors: TTLCache[object, RecallIndex] = TTLCache(16, ttl=5)
        self._vectors: LRUCache[str, Matrix] = LRUCache(VECTOR_BYTES, lambda row: row.nbytes + 300)
        self._save_failed = False

    async def bring(self, turn: Turn, base: PromptBase, position: int, earlier: str, free: int) -> QuestionBlocks:
        """Returns the blocks for the message at `position`. `earlier` is what is still there from other questions."""
        budget, mode, head, tail = base.budget, base.mode, base.head, base.tail
        transcript, tokenizer, verbatim_from = (
            turn.transcript,
            turn.transcript.tokenizer,
            base.compaction.cut.verbatim_from,
        )
        free -= SLACK
        pointed_at, listings = (
            await compute_if_slow(_pointed_at, turn, base, earlier, free) if verbatim_from else ("", ())
        )
        free -= block_tokens(pointed_at, tokenizer)
        is_wide = verbatim_from > 0 and await compute_if_slow(is_about_everything, transcript)
        if is_wide and budget.has_tools:
            # The tool loop that follows needs room too.
            free //= 2
        elif verbatim_from and budget.has_tools and mode.recalls:
            # Recall must stay the same while the tool loop grows, so it keeps to the room reserved for it,
            # and shares that with the model's own lookups.
            free = min(free, budget.recall(mode) // (2 if turn.policy.recall.tool else 1) - SLACK)
        rules = await self._lasting_rules(turn, head.text + earlier, tail, free)
        blocks = [render_pins(rules)]
        free -= block_tokens(blocks[-1], tokenizer)
        passages = await self._passages(turn, free // 2 if verbatim_from else free) if mode.recalls else []
        passages = [passage for passage in passages if passage.text not in earlier]
        blocks.append(render_passages(passages) if passages else "")
        free -= block_tokens(blocks[-1], tokenizer)
        room = free // 2 if verbatim_from else free
        # Memories stay through a tool loop, which needs the room more.
        room = min(room, budget.share(turn.policy.budget.memory) // 2) if budget.has_tools else room
        memories = await remembering.bring(self._resources, turn, earlier, room)
        blocks.append(memories.block)
        free -= block_tokens(blocks[-1], tokenizer)
        recall = Recall()
        if is_wide or (verbatim_from and mode.recalls and await compute_if_slow(_may_need_recall, turn, base)):
            room = free if is_wide else min(free, turn.policy.recall.max_tokens)
            recall = await self._recall(turn, base, _rest_of_prompt(turn, base, earlier, listings), room, is_wide)
        blocks += [recall.block, pointed_at]
        return QuestionBlocks(
            position,
            text=SEPARATOR.join(filter(None, blocks)),
            tokens=sum(block_tokens(text, tokenizer) for text in blocks),
            recalled=tuple(Recalled(hit.position, hit.start, hit.stop, round(hit.score, 3)) for hit in recall.hits),
            cited=tuple(Cited(found.collection, found.document, round(found.score, 3)) for found in passages),
            reason=recall.reason,
            remembered=memories.sources,
            material=listings,
        )

    async def search(self, turn: Turn, stop: int, query: str, room: int) -> Recall:
        """Searches the messages before `stop`, for the model's own recall tool."""
        asked = await compute(Query.of, query)
        index = await self._index(turn, stop)
        vector = await self._vector(turn, asked)
        prompt = RestOfPrompt(removed=turn.operator_edits.removed)
        selection = Selection(index, turn.transcript, asked, vector, prompt, room, turn.policy.recall)
        return await compute(selection.for_search)

    def clear(self) -> None:
        for cache in (self._indexes, self._without_vectors, self._vectors):
            cache.clear()

    async def _lasting_rules(self, turn: Turn, shown: str, tail: Tail, room: int) -> list[Pin]:
        """Returns the long-term rules that bear on the question, unless they are shown or have been taken back."""
        transcript, texts = turn.transcript, list[str]()
        if turn.options.person and turn.options.remembers:
            with turn.fallbacks.on_failure():
                request = remembering.request_of(turn)
                texts = await self._resources.memory.rules_for(
                    request, lambda: query_of(transcript).text, turn.fallbacks
                )
        if not texts:
            return []
        rules = await compute_if_slow(still_standing, [Pin(text, source="knowledge") for text in texts], transcript)
        seen = shown + tail.text_before(transcript, len(transcript))
        return fit_pins([rule for rule in rules if rule.text not in seen], room, transcript.tokenizer)[0]

    async def _passages(self, turn: Turn, room: int) -> list[Passage]:
        settings, transcript = turn.policy.knowledge, turn.transcript
        with turn.fallbacks.on_failure(Fallback.KNOWLEDGE_UNAVAILABLE):
            if not await self._resources.documents.has_any(turn.options.tenant, settings.collections):
                return []
            question, before = await compute_if_slow(typed_last, transcript)
            found = await self._resources.documents.search(
                turn.options.tenant,
                settings.collections,
                question,
                settings.passages,
                before=before,
                caller=turn.options.caller,
                remote=turn.may_pay,
                fallbacks=turn.fallbacks,
            )
            return fit_passages(found, min(room, settings.max_tokens), transcript.tokenizer) if found else []
        return []

    async def _recall(self, turn: Turn, base: PromptBase, prompt: RestOfPrompt, room: int, is_wide: bool) -> Recall:
        transcript, compaction = turn.transcript, base.compaction
        # A cut inside the question's tool loop must not change what the question recalls.
        if not (stop := min(compaction.cut.verbatim_from, transcript.question or 0)):
            return Recall(reason=NOTHING_FOLDED)
        if room <= 0:
            return Recall(reason="no room for recall")
        with turn.fallbacks.on_bug(Fallback.RECALL_FAILED):
            index = await self._index(turn, stop)
            query = await compute_if_slow(query_of, transcript)
            vector = await self._vector(turn, query)
            selection = Selection(index, transcript, query, vector, prompt, room, turn.policy.recall)
            choose = selection.for_everything if is_wide else partial(selection.for_question, base.mode is Mode.HYBRID)
            return await (compute_if_slow if transcript.tokens() < INLINE_TOKENS else compute)(choose)
        return Recall()

    async def _vector(self, turn: Turn, query: Query) -> Matrix | None:
        embedder = self._embedder(turn)
        with turn.fallbacks.on_failure():
            if query and embedder.reads(query.text):
                vector: Matrix = (await embedder.embed([query.text]))[0]
                return vector
        return None

    def _embedder(self, turn: Turn) -> Embedder:
        name = turn.policy.recall.embedder
        is_allowed = self._resources.config.calls_models or not is_hosted(name)
        return self._resources.embedders.named(name if is_allowed else LOCAL, turn.options.caller)

    async def _index(self, turn: Turn, stop: int) -> RecallIndex:
        """Returns the index of the messages before `stop`. It is built once for a cut."""
        transcript, embedder, matrix = turn.transcript, self._embedder(turn), None
        if index := self._indexes.get(key := (transcript.prefixes[stop], transcript.tokenizer, embedder.name)):
            return index
        if index := self._without_vectors.get(key):
            turn.fallbacks.add(Fallback.EMBEDDER_FAILED)
            return index
        with turn.fallbacks.on_failure():
            matrix = await self._matrix(turn, stop, embedder)
        index = await compute(RecallIndex.build, transcript, stop, matrix)
        with suppress(ValueError):  # It is larger than the whole cache.
            (self._without_vectors if matrix is None else self._indexes)[key] = index
        return index

    async def _matrix(self, turn: Turn, stop: int, embedder: Embedder) -> Matrix:
        """Returns the vectors of the chunks before `stop`: from memory, else from Chroma, else from the embedder."""
        name_of = partial(digest_of, embedder.name, turn.session.id)
        chunks = await compute(lambda: [(name_of(text), text) for text in embedded_texts(turn.transcript, stop)])
        texts = dict(chunks)
        rows = {name: self._vectors[name] for name in texts if name in self._vectors}
        # A new session has nothing in Chroma. After a failed save it is asked all the same, so that the header tells.
        if (turn.session.latest or self._save_failed) and (missing := [name for name in texts if name not in rows]):
            with turn.fallbacks.on_failure(Fallback.VECTORS_UNAVAILABLE):
                rows |= await self._resources.vectors.chunks.load(embedder.name, missing)
        if missing := [name for name in texts if name not in rows]:
            rows |= zip(missing, await embedder.embed([texts[name] for name in missing]), strict=True)
            if not turn.dry and turn.policy.retention:
                new = {name: rows[name] for name in missing if texts[name]}
                self._resources.vector_saves.start(self._save(turn, embedder.name, new))
        self._vectors.update({name: row.copy() for name, row in rows.items() if name not in self._vectors})
        return np.stack([rows[name] for name, _ in chunks]) if chunks else (await embedder.embed([""]))[:0]

    async def _save(self, turn: Turn, embedder: str, vectors: Mapping[str, Matrix]) -> None:
        try:
            await self._resources.vectors.chunks.save(embedder, turn.session.id, vectors, turn.policy.retention)
        except StoreError:
            self._save_failed = True
            raise
        self._save_failed = False
        # Chroma cannot check a tombstone with its write.
        if await turn.store.is_deleted():
            await self._resources.vectors.chunks.forget(turn.session.id)


def _may_need_recall(turn: Turn, base: PromptBase) -> bool:
    """Spares an agent most recall: it has its dialogue and a tool, and pays at every step for what it is brought."""
    transcript = turn.transcript
    if not (base.offers_tool and transcript.is_agentic):
        return True
    return question_in(transcript.messages[transcript.question or 0]).has(Cue.REFERS_BACK)


def _pointed_at(turn: Turn, base: PromptBase, earlier: str, room: int) -> tuple[str, tuple[Listing, ...]]:
    """Returns the block with the material that the question points at, and that the prompt lacks."""
    messages = turn.transcript.messages
    hidden = hidden_references(turn.transcript, base.compaction)
    return for_request(
        turn.transcript, [each for each in hidden if messages[each.version.position].text not in earlier], room
    )


def _rest_of_prompt(turn: Turn, base: PromptBase, earlier: str, listings: Sequence[Listing]) -> RestOfPrompt:
    compaction, head = base.compaction, base.head
    excerpts = (read_message(raw).full_text for raw in base.tail.shortened.values())
    whole = {*compaction.quoted_whole, *(at for listing in listings for at in listing.shown)}
    whole.update(filter(compaction.cut.shows, compaction.cut.positions(compaction.cut.verbatim_from)))
    revised = (piece for piece in materials(turn.transcript) if len(piece.versions) > 1)
    return RestOfPrompt(
        shown=SEPARATOR.join([head.text, head.after, earlier, *excerpts]),
        spare=list(filter(turn.operator_edits.allows, compaction.spare_pins)),
        removed=turn.operator_edits.removed,
        has_operator_pins=head.has_operator_pins,
        whole=whole,
        older={version.position: piece.newest.position for piece in revised for version in piece.versions[:-1]},
    )
