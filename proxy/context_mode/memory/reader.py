"""Brings memories for a question, and finds again those that were brought for earlier ones."""

from dataclasses import replace
from functools import partial

from context_mode.context.memory.conversations import Conversation, place_of
from context_mode.context.memory.index import Index
from context_mode.context.memory.quoting import refilled
from context_mode.context.memory.selection import Memories, Question, select, topic_of
from context_mode.context.past import Past
from context_mode.context.recall.asking import query_of, recent_stems
from context_mode.embeddings.embedders import LOCAL, Embedders
from context_mode.engine.turn import Frame, Turn
from context_mode.fallbacks import Fallback
from context_mode.jobs.background import Background
from context_mode.jobs.computing import compute, compute_if_slow
from context_mode.memory.arrivals import Arrivals
from context_mode.memory.visit import Visit, Visits
from context_mode.memory.writer import Writer

INLINE_MESSAGES = 200
# No prompt has this frame, so a past that has it is begun again.
OUTDATED = "outdated"


class MemoryReader:
    def __init__(
        self, visits: Visits, arrivals: Arrivals, writer: Writer, embedders: Embedders, jobs: Background
    ) -> None:
        self._visits = visits
        self._arrivals = arrivals
        self._writer = writer
        self._local = embedders.named(LOCAL)
        self._jobs = jobs
        self._embedding: set[str] = set()

    async def bring(self, turn: Turn, frame: Frame, shown: str, free: int) -> Memories:
        """`shown` is what was brought for other questions and is still there."""
        room = free // 2 if frame.compaction.cut.horizon else free
        if frame.budget.has_tools:
            # The block stays through the tool loop, which needs the room more.
            room = min(room, frame.budget.share(turn.policy.budget.memory) // 2)
        if room > 0 and turn.options.remembers and (owner := self._visits.owner_in(turn)):
            await self._arrivals.catch_up(owner, turn.session.id)
            with turn.fallbacks.on_bug(Fallback.RECALL_FAILED), turn.fallbacks.on_failure():
                visit = await self._visits.of(turn)
                if visit and not visit.is_private:
                    return await self._bring(turn, visit, shown, room)
        return Memories()

    async def restored(self, turn: Turn, past: Past) -> Past:
        """A stored past, with its memories' words. If one has been removed since, the past begins again."""
        if not any(blocks.remembered for blocks in past.added):
            return past
        # Another conversation may have opened with the same words, when memory held other things.
        added = [blocks for blocks in past.added if blocks.position < turn.transcript.answered]
        visit = await self._visits.of(turn)
        for at, blocks in enumerate(added):
            quotes = visit.person.quotes(blocks.remembered) if visit and not visit.is_private else []
            if len(quotes) < len(blocks.remembered):
                return Past(OUTDATED)
            added[at] = replace(blocks, text=refilled(blocks.text, quotes))
        return replace(past, added=tuple(added))

    async def _bring(self, turn: Turn, visit: Visit, shown: str, room: int) -> Memories:
        conversations = _others(visit, turn.time)
        if not conversations or not await compute_if_slow(query_of, turn.transcript):
            return Memories()
        may_embed = not (turn.dry or turn.options.shadow) and visit.person.owner not in self._embedding
        if may_embed and any(conversation.unembedded for conversation in conversations):
            self._jobs.start(self._embed_the_rest(visit))
        question = await self._question(turn, visit, shown)
        choose = partial(select, room=room, most=turn.policy.memory.max_tokens, tokenizer=turn.transcript.tokenizer)

        def search() -> tuple[Index, Memories]:
            index = visit.person.index.revised(conversations)
            return index, choose(index, question)

        is_small = sum(conversation.entry.count for conversation in conversations) <= INLINE_MESSAGES
        visit.person.index, memories = await (compute_if_slow if is_small else compute)(search)
        return memories

    async def _question(self, turn: Turn, visit: Visit, shown: str) -> Question:
        query = query_of(turn.transcript)
        topic = topic_of(query, visit.said)
        vector = None
        if (turn.may_pay or visit.embedder is self._local) and visit.embedder.reads(query.text):
            with turn.fallbacks.on_failure():
                [vector] = await visit.embedder.embed([query.text])
        [topic_vector] = await self._local.embed([topic.text])
        said = {each.digest for each in visit.said}
        return Question(query, vector, topic, topic_vector, turn.time, said, recent_stems(turn.transcript, 0), shown)

    async def _embed_the_rest(self, visit: Visit) -> None:
        owner = visit.person.owner
        self._embedding.add(owner)
        try:
            for conversation in reversed(list(visit.person.conversations.values())):
                if conversation.unembedded:
                    await self._writer.add_vectors(owner, conversation, visit.embedder)
        finally:
            self._embedding.discard(owner)


def _others(visit: Visit, now: float) -> list[Conversation]:
    """Of the request's own conversation, only what its client has trimmed away."""
    others = [each for id, each in visit.person.conversations.items() if id != visit.id and each.items]
    if visit.own and (start := place_of(visit.said, visit.own.items, now).start):
        others.append(visit.own.opening(start))
    return others
