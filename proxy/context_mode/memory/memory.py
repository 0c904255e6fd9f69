"""Brings excerpts of a person's other conversations for a question, and files each exchange and each import."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise, takewhile
from operator import eq

import numpy as np

from context_mode.context.policy import Policy
from context_mode.context.prompt.injected import Remembered
from context_mode.embeddings import Embedder
from context_mode.embeddings.embedders import LOCAL, NOBODY, Embedders
from context_mode.errors import EmbedderError
from context_mode.fallbacks import Fallbacks
from context_mode.jobs import Background, compute, compute_if_slow
from context_mode.memory import forgetting, placing
from context_mode.memory.placing import AskingCredential, Destination, MemoryRequest, newest_question
from context_mode.memory.quoting import Quote
from context_mode.memory.reading import dated, indexed, messages_in
from context_mode.memory.records import ConversationInfo, HidingMark, Marks, MemoryMessage, PastConversation, keys_of
from context_mode.memory.rules import LongTermRules, bears_on
from context_mode.memory.secrets import redacted, secrets_in
from context_mode.memory.selection import MemoryBlock, MemoryQuestion, select
from context_mode.memory.store import Locks, MemoryStore, PersonMemory
from context_mode.memory.wordings import setting_in
from context_mode.storage.store import Store
from context_mode.text.search.query import Query
from context_mode.upstream.caller import Caller
from context_mode.upstream.tokenizers import tokenizer_for

FEW_WORDS = 3
# A reply may repeat a secret in any words, so those of this many earlier messages are left out of it too.
SECRETS_REACH = 8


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
        place = placing.place_of(request, said, person.conversations)
        own, query = place.conversation, question.query
        if not said or (own and own.info.private) or placing.is_chore(request.transcript, person.conversations):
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
                question = replace(question, vector=(await embedder.embed([topic.text]))[0])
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
    ) -> AsyncIterator["MemoryWriter"]:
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


@dataclass
class MemoryWriter:
    """Makes one change to one person's memory."""

    store: MemoryStore
    person: PersonMemory
    embedder: Embedder
    credential: AskingCredential | None = None

    async def add_exchange(self, request: MemoryRequest, said: list[MemoryMessage], recalled: Sequence[Quote]) -> None:
        """Files a request. `said` ends with its reply, if any, and `recalled` are the memories that it was shown."""
        conversations = self.person.conversations
        place = placing.place_of(request, said, conversations)
        old = place.conversation or self._new_conversation(request)
        # A turn whose history the provider holds has no session of its own.
        session = old.info.session if request.previous else request.session
        info = replace(
            old.info,
            time=max(request.time, old.info.time),
            expires=request.time + request.policy.memory.retention,
            policy=request.policy_name,
            session=session,
            sessions=tuple(dict.fromkeys([*old.info.sessions, old.info.session, session])),
        )
        if request.is_private or info.private:
            info = replace(info, private=True, tokens=0, marks=placing.private_marks(old, said))
            await self.store.append(request.to, self.person.listing, PastConversation(old.id, info), {})
            return
        added, marks = placing.additions(request, said, place)
        if placing.is_chore(request.transcript, conversations):
            if placing.copies_a_chat(request.transcript, conversations):
                return
            added, marks = [replace(each, mark=HidingMark.CHORE) for each in said[newest_question(said) :]], {}
        system = request.transcript.system[0].text if request.transcript.system else ""
        setting = " ".join(span.of(system).split()) if (span := setting_in(system)) else ""
        before = next((each for each in reversed(old.messages) if each.date), None)
        new = [replace(each, setting=setting) for each in dated(added, request.time, before)]
        if new and new[-1].role == "assistant":
            asked = " ".join(each.text for each in said[-2:-1])
            excerpts = [quote.text for quote in recalled]
            own_words = await compute_if_slow(forgetting.without_echo, new[-1].text, excerpts, asked)
            new[-1] = replace(new[-1], text=own_words)
        new = await compute_if_slow(self._screened, new, said)
        await self._add(request.to, replace(old, info=info), new, marks)

    async def add_imported(self, to: Destination, new: PastConversation) -> int:
        """Files an exported conversation, and counts its new messages. An older export takes nothing away."""
        listing = await self.store.listing(self.person.owner, new.id, {each.digest for each in new.messages})
        self.person, is_known = replace(self.person, listing=listing), new.id in listing.conversations
        old = await self.store.conversation(self.person, new.id) if is_known else replace(new, messages=[])
        line = [message for message in old.messages if message.mark != HidingMark.EDITED]
        same = sum(takewhile(bool, map(eq, keys_of(line), new.keys)))
        if added := new.messages[same:]:
            info = replace(new.info, created=old.info.created, revision=old.info.revision)
            screened = await compute(self._screened, added, new.messages)
            await self._add(to, replace(old, info=info), screened, dict.fromkeys(line[same:], HidingMark.EDITED))
        return len(added)

    async def remove(self, message: MemoryMessage) -> None:
        """Erases a message and its copies, keeps it out from now on, and hides what repeats it."""
        await self.mark(await compute(forgetting.marks_for_repeats, [message], self.person.conversations.values()))
        copies = {each: each.emptied() for each in self.person.messages if each.digest == message.digest}
        await self.store.amend(self.person, copies)
        await self.store.keep_out(self.person, message.digest)

    async def mark(self, marks: Marks) -> None:
        await self.store.amend(self.person, {message: replace(message, mark=mark) for message, mark in marks.items()})

    async def embed_the_rest(self) -> None:
        """Embeds the messages that were stored while the embedder was down, or under another embedder."""
        for old in filter(None, (each.unembedded for each in reversed(list(self.person.conversations.values())))):
            await self.store.amend(self.person, dict(zip(old, await self._embedded(old), strict=True)))

    def _new_conversation(self, request: MemoryRequest) -> PastConversation:
        """Begins a conversation. Several share a session if they open alike, or came under two credentials."""
        is_taken = request.session in self.person.listing.conversations
        info = ConversationInfo(0, 0, "", request.session, request.is_named, credential=request.credential.id)
        id = request.session + f"+{int(request.time * 1e6):x}" * is_taken
        return PastConversation(id, replace(info, created=request.time))

    def _screened(self, new: list[MemoryMessage], said: list[MemoryMessage]) -> list[MemoryMessage]:
        """Leaves secrets out, and keeps a history that is sent again from bringing back what is removed or hidden.

        A copy of an exchange in another conversation keeps its date and its mark, and is not read again.
        """
        keys = list(keys_of(new))[: newest_question(new)]
        originals: dict[int, MemoryMessage] = {}
        for other in self.person.conversations.values() if keys else ():
            for at in (at for at, key in enumerate(keys) if key in other.positions and new[at - 1].role == "user"):
                reply = other.positions[keys[at]]
                originals |= {at: other.messages[reply], at - 1: other.messages[other.keys.index(keys[at - 1])]}
        secrets = {secret for message in said[-len(new) - SECRETS_REACH :] for secret in secrets_in(message.text)}
        screened = []
        for at, message in enumerate(new):
            if message.digest in self.person.listing.removed:
                screened.append(message.emptied())
            elif original := originals.get(at):
                screened.append(replace(original, response="", mark=original.mark.replace(HidingMark.EDITED, "")))
            else:
                text, setting = redacted(message.text, secrets), redacted(message.setting, secrets_in(message.setting))
                screened.append(replace(message, text=text, setting=setting, is_redacted=True))
        gone = self.person.listing.removed | {e.digest for e in self.person.messages if e.mark == HidingMark.FORGOTTEN}
        sources = [message for message in said[: newest_question(said)] if message.digest in gone]
        repeats = {each for each in forgetting.repeating(sources, screened) if each.role == "assistant"}
        return [replace(message, mark=HidingMark.REPEATS) if message in repeats else message for message in screened]

    async def _add(self, to: Destination, old: PastConversation, new: list[MemoryMessage], marks: Marks) -> None:
        """Appends messages, and then acts on the requests to forget among them."""
        messages, requests = await compute(_read, new)
        with suppress(EmbedderError):
            messages = await self._embedded(messages)
        # The time in a name keeps two replicas that append at once from writing over each other.
        first = f"{len(old.messages)}-{int(old.info.expires * 1e6)}"
        named = [replace(message, name=f"{first}-{at}") for at, message in enumerate(messages)]
        parts = await compute_if_slow(lambda: [message.fields(self.embedder.name) for message in named])
        parts += [replace(each, mark=mark).fields(self.embedder.name, each) for each, mark in marks.items()]
        tokens = sum(chunk.tokens for message in (*old.messages, *named) for chunk in message.chunks)
        fields = {name: data for part in parts for name, data in part.items()}
        await self.store.append(to, self.person.listing, replace(old, info=replace(old.info, tokens=tokens)), fields)
        for at, request in requests.items():
            self.person = await self.store.person(self.person.owner, self.embedder.name, self.credential)
            vectors = None
            if request.subjects and all(map(self.embedder.reads, request.subjects)):
                with suppress(EmbedderError):
                    vectors = await self.embedder.embed(request.subjects)
            if own := self.person.conversations.get(old.id):
                index = await compute(self.person.index)
                await self.mark(await compute(forgetting.forgotten, request, vectors, index, own, named[at]))

    async def _embedded(self, messages: Sequence[MemoryMessage]) -> list[MemoryMessage]:
        texts = [[] if each.vectors else [each.text[c.start : c.stop] for c in each.chunks] for each in messages]
        if not any(texts):
            return list(messages)
        vectors = await self.embedder.embed([text for group in texts for text in group])
        # Only a vector's direction is kept, in one byte for each number.
        matrix = np.rint(127 * vectors / np.abs(vectors).max(axis=1, keepdims=True, initial=1e-9)).astype(np.int8)
        made = (matrix[start:stop].tobytes() for start, stop in pairwise(accumulate(map(len, texts), initial=0)))
        return [replace(each, vectors=each.vectors or rows) for each, rows in zip(messages, made, strict=True)]


def _read(new: list[MemoryMessage]) -> tuple[list[MemoryMessage], dict[int, forgetting.ForgetRequest]]:
    """Indexes messages, and finds the requests to forget. One is hidden with its reply, or cut out of its message."""
    messages, requests, hides = [], {}, False
    for at, message in enumerate(new):
        hides &= message.role == "assistant"
        if not message.chunks and (request := forgetting.forget_request_in(message)):
            requests[at], hides = request, not request.rest
            message = replace(message, text=request.rest or message.text)
        messages.append(replace(message, mark=HidingMark.FORGOTTEN) if hides else message)
    return [each if each.chunks else indexed(each, tokenizer_for("")) for each in messages], requests
