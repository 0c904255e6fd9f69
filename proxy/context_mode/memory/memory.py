"""Brings excerpts of a person's other conversations for a question, and files each exchange after its answer."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from context_mode.context.policy import Policy
from context_mode.context.prompt.injected import Remembered
from context_mode.embeddings import Embedder
from context_mode.embeddings.embedders import LOCAL, NOBODY, Embedders
from context_mode.fallbacks import Fallbacks
from context_mode.jobs.background import Background
from context_mode.jobs.computing import compute, compute_if_slow
from context_mode.memory.placing import MemoryRequest, is_chore, place_of
from context_mode.memory.quoting import Quote
from context_mode.memory.reading import messages_in
from context_mode.memory.records import HidingMark, MemoryMessage
from context_mode.memory.rules import LongTermRules, bears_on
from context_mode.memory.selection import MemoryBlock, MemoryQuestion, select
from context_mode.memory.store import Locks, MemoryStore, PersonMemory
from context_mode.memory.writer import MemoryWriter
from context_mode.storage.store import Store
from context_mode.text.search.query import Query
from context_mode.upstream.caller import Caller

FEW_WORDS = 3


class Memory:
    def __init__(self, store: Store, embedders: Embedders, jobs: Background, remote: bool) -> None:
        self.rules = LongTermRules(store)
        self.store = MemoryStore(store, self.rules)
        self._embedders, self._jobs, self._remote = embedders, jobs, remote
        self._writing, self._embedding = Locks(), Locks()

    def embedder(self, policy: Policy, caller: Caller = NOBODY) -> Embedder:
        return self._embedders.named(policy.memory.embedder if self._remote else LOCAL, caller)

    async def bring(
        self, request: MemoryRequest, question: MemoryQuestion, room: int, fallbacks: Fallbacks, *, may_pay: bool
    ) -> MemoryBlock:
        """Returns the block for a question. It holds nothing that the model has already."""
        person, embedder = await self._person(request), self.embedder(request.policy, request.caller)
        said = await compute_if_slow(messages_in, request.transcript)
        place = place_of(request, said, person.conversations)
        own, query = place.conversation, question.query
        if not said or (own and own.info.private) or is_chore(request.transcript, person.conversations):
            return MemoryBlock()
        held = own.messages[: place.stored + 1] if own and request.previous else []
        known = {digest for message in (*said, *held) for digest in (message.digest, *message.shown)}
        conversations = [each for each in person.conversations.values() if each is not own]
        if own and any(each.is_recalled and each.digest not in known for each in own.messages[: place.unchanged]):
            # Of the request's own conversation, only what its client has trimmed away is searched.
            trimmed = (each.emptied() if each.digest in known else each for each in own.messages[: place.unchanged])
            conversations.append(replace(own, messages=list(trimmed)))
        if not conversations:
            return MemoryBlock()
        if may_pay and person.owner not in self._embedding and any(c.unembedded for c in conversations):
            self._jobs.start(self._embed_the_rest(person, embedder))
        # "Something sweet", said to a question about a snack, is still about that snack.
        newest = [each.text for each in said if each.role == "user"][-2:]
        topic = query if query.asks or len(query.words) > FEW_WORDS else Query.of("\n".join(newest))
        question = replace(question, topic=topic, said=known)
        if (may_pay or embedder.name == LOCAL) and embedder.reads(topic.text):
            with fallbacks.on_failure():
                vectors = await embedder.embed(list(dict.fromkeys([query.text, topic.text])))
                question = replace(question, vector=vectors[0], topic_vector=vectors[-1])
        most, tokenizer = request.policy.memory.max_tokens, request.transcript.tokenizer
        return await compute(lambda: select(person.index(conversations), question, room, most, tokenizer))

    async def quotes(self, request: MemoryRequest, sources: Sequence[Remembered]) -> list[Quote]:
        """Returns those of an earlier question's excerpts that this request may still be shown."""
        return [] if request.is_private else (await self._person(request)).quotes(sources)

    async def rules_for(
        self, request: MemoryRequest, read_question: Callable[[], str], fallbacks: Fallbacks
    ) -> list[str]:
        """Returns the long-term rules that bear on a question, but for those that the person has had forgotten."""
        texts = [rule.text for rule in await self.rules.of(request.to.owner, request.credential)]
        if not texts:
            return []
        question = await compute_if_slow(read_question)
        if request.policy.memory.across_conversations:
            stored = (await self._person(request)).messages
            forgotten = [each.text for each in stored if each.mark == HidingMark.FORGOTTEN]
            texts = [text for text in texts if not any(text in message for message in forgotten)]
        similarities: Sequence[float | None] = [None] * len(texts)
        with fallbacks.on_failure():
            vectors = await self._embedders.named(LOCAL).embed([question, *texts])
            similarities = (vectors[1:] @ vectors[0]).tolist()
        return [text for text, near in zip(texts, similarities, strict=True) if bears_on(text, question, near)]

    async def file(self, request: MemoryRequest, reply: MemoryMessage | None, shown: Sequence[Remembered]) -> None:
        """Appends what is new in a request, and its reply. `shown` are the excerpts that the model was given."""
        said = await compute_if_slow(messages_in, request.transcript)
        said = [each for each in said if each.text != request.policy.fallback_reply]
        if said or (reply and request.previous):
            async with self.writer(request.to.owner, request.policy, request) as writer:
                await writer.add_exchange(request, [*said, reply] if reply else said, writer.person.quotes(shown))

    @asynccontextmanager
    async def writer(
        self, owner: str, policy: Policy, request: MemoryRequest | None = None, *, loads: bool = True
    ) -> AsyncIterator[MemoryWriter]:
        """Yields a writer for a person's memory, one at a time. Unless it `loads`, it reads only what it changes."""
        caller, credential = (request.caller, request.credential) if request else (NOBODY, None)
        async with self._writing.setdefault(owner, asyncio.Lock()):
            embedder = self.embedder(policy, caller)
            person = await self.store.person(owner, embedder.name, credential) if loads else None
            yield MemoryWriter(self.store, person or PersonMemory(owner, embedder.name), embedder, credential)

    async def delete_session(self, owner: str, session: str) -> int:
        """Removes what is remembered of a session. Returns the number of conversations. `owner` may be unknown."""
        owner, listing, ids = await self.store.conversations_of(owner, session)
        await self.rules.drop_sightings(owner, session)
        await self.store.drop(owner, ids)
        return len(ids & listing.remembered.keys())

    async def delete_person(self, owner: str) -> tuple[int, int]:
        """Removes all that is remembered of a person. Returns the numbers of conversations and of rules."""
        counts = len((await self.store.listing(owner)).remembered), len(await self.rules.of(owner))
        await self.store.drop(owner, None)
        await self.rules.drop_all(owner)
        return counts

    async def session_expired(self, owner: str, session: str) -> bool:
        """Prunes what an expired session left in shared maps. Returns True while something of it is remembered."""
        owner, listing, ids = await self.store.conversations_of(owner, session)
        await self.rules.drop_sightings(owner, session)
        if owner:
            await self.store.drop(owner, {name.partition(" ")[0] for name in listing.lapsed})
        return not ids.isdisjoint(listing.conversations)

    def clear(self) -> None:
        self.store.cache.clear()

    async def _person(self, request: MemoryRequest) -> PersonMemory:
        return await self.store.person(request.to.owner, self.embedder(request.policy).name, request.credential)

    async def _embed_the_rest(self, person: PersonMemory, embedder: Embedder) -> None:
        async with self._embedding.setdefault(person.owner, asyncio.Lock()):
            await MemoryWriter(self.store, person, embedder).embed_the_rest()
