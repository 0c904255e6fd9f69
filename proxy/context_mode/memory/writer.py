"""Appends to a person's memory: each exchange after its answer, and whole conversations from an export."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise, takewhile
from operator import eq

import numpy as np

from context_mode.embeddings import Embedder
from context_mode.errors import EmbedderError
from context_mode.jobs.computing import compute, compute_if_slow
from context_mode.memory import forgetting, placing
from context_mode.memory.placing import AskingCredential, Destination, MemoryRequest, newest_question
from context_mode.memory.quoting import Quote
from context_mode.memory.reading import dated, indexed
from context_mode.memory.records import ConversationInfo, HidingMark, Marks, MemoryMessage, PastConversation, keys_of
from context_mode.memory.secrets import redacted, secrets_in
from context_mode.memory.store import MemoryStore, PersonMemory
from context_mode.memory.wordings import setting_in
from context_mode.upstream.tokenizers import tokenizer_for

# A reply may repeat a secret in any words, so those of this many earlier messages are left out of it too.
SECRETS_REACH = 8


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
