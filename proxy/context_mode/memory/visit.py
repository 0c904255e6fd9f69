"""Finds, for a request, its person's memory and its own conversation in it."""

from dataclasses import dataclass

from context_mode.context.memory.conversations import Conversation, own_conversation
from context_mode.context.memory.said import Said, is_chore, said_in
from context_mode.context.policy import Policy
from context_mode.embeddings.embedders import LOCAL, NOBODY, Embedder, Embedders
from context_mode.engine.turn import Turn
from context_mode.formats.answer import Answer
from context_mode.formats.entries import read_message
from context_mode.jobs.computing import compute_if_slow
from context_mode.memory.people import People, Person
from context_mode.sessions.keys import owner_of
from context_mode.upstream.caller import Caller


@dataclass(frozen=True)
class Visit:
    person: Person
    embedder: Embedder
    said: list[Said]
    id: str
    own: Conversation | None
    """None for a new conversation."""
    is_private: bool
    """Once a request has asked for it, that holds for the rest of its conversation."""


class Visits:
    def __init__(self, people: People, embedders: Embedders, remote: bool) -> None:
        self._people = people
        self._embedders = embedders
        self._remote = remote

    def owner_in(self, turn: Turn) -> str:
        """Empty where there is no memory."""
        has_memory = turn.options.person and turn.policy.memory.across_conversations
        return owner_of(turn.options.tenant, turn.options.person) if has_memory else ""

    def embedder(self, policy: Policy, caller: Caller = NOBODY) -> Embedder:
        return self._embedders.named(policy.memory.embedder if self._remote else LOCAL, caller)

    async def of(self, turn: Turn, answer: Answer | None = None) -> Visit | None:
        """None for a request in which no person speaks. An answer counts as its last message."""
        options, transcript = turn.options, turn.transcript
        if not (owner := self.owner_in(turn)) or is_chore(transcript):
            return None
        said = await compute_if_slow(said_in, transcript)
        if not said:
            return None
        embedder = self.embedder(turn.policy, options.caller)
        person = await self._people.of(owner, embedder.name)
        id = own_conversation(
            person.listing.entries,
            turn.session.id,
            said,
            turn.time,
            named=bool(options.session),
            remembers=options.remembers,
        )
        own = await self._people.conversation(person, id)
        if answer and not answer.calls:
            said.append(Said.by(read_message({"role": "assistant", "content": answer.text})))
        said = [each for each in said if each.text and each.text != turn.policy.fallback_reply]
        return Visit(person, embedder, said, id, own, not options.remembers or bool(own and own.entry.private))
