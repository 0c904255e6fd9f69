"""Finds where a request fits into a person's conversations, and what it adds to them. Nothing here removes anything.

A request continues the conversation that holds its newest known exchange. It edits that conversation only if the proxy
saw the reply given, in that conversation alone. In any doubt, its new messages are appended and the old ones stay.
"""

import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from context_mode.context.policy import Policy
from context_mode.context.speakers.markup import blocks_in
from context_mode.context.transcript import Transcript
from context_mode.formats.message import digest_of
from context_mode.memory.records import HidingMark, Marks, MemoryMessage, PastConversation, keys_of
from context_mode.memory.wordings import wording
from context_mode.storage.store import Change
from context_mode.upstream.caller import Caller

ORDER_REACH = 400
SHORTEST_COPY = 12

_HOLDS_A_CHAT = re.compile(r"(?:chat|conversation|messages)(?:[_-]?(?:history|log))?", re.IGNORECASE)
_ROLE_LABEL = re.compile(r"^(?:USER|ASSISTANT): ", re.MULTILINE)
_NOT_IN_HISTORY = (HidingMark.EDITED, HidingMark.CHORE)


class Destination(NamedTuple):
    """Whose memory a write goes to."""

    tenant: str
    person: str
    owner: str
    apply: Callable[[Sequence[Change], float | None], Awaitable[object]]
    """Writes to the store, unless the session or the person has been deleted meanwhile."""


class AskingCredential(Protocol):
    """What a request came under. Stored text goes only to the credential that it came under."""

    @property
    def id(self) -> str: ...

    async def readable(self, stamps: set[str | None], /) -> set[str | None]: ...


@dataclass(frozen=True)
class MemoryRequest:
    """What memory needs to know of a request."""

    to: Destination
    credential: AskingCredential
    caller: Caller
    session: str
    time: float
    policy_name: str
    policy: Policy
    transcript: Transcript
    is_named: bool = False
    is_private: bool = False
    continues: bool = False
    """It extends the newest request of its session."""
    may_edit: bool = True
    """False where the proxy, and not the client, chose the history that it follows."""
    previous: str = ""
    """A digest of the id under which the provider holds its history."""


class RequestPlace(NamedTuple):
    conversation: PastConversation | None = None
    sent: int = -1
    """The position in the request of the newest reply that the conversation has."""
    stored: int = -1
    """The position of that reply in the conversation."""
    is_certain: bool = False

    @property
    def unchanged(self) -> int | None:
        """How many of the conversation's messages the request leaves standing, or None for all."""
        return self.stored + 1 if self.is_certain else None


def place_of(
    request: MemoryRequest, said: list[MemoryMessage], conversations: Mapping[str, PastConversation]
) -> RequestPlace:
    """Finds the conversation by the request's session if it is named, and else by its exchanges."""
    history = list(keys_of(said))[: newest_question(said)]
    replies = {key: at for at, key in enumerate(history) if said[at].role == "assistant"}
    replies |= {request.previous: -1} if request.previous else {}
    in_session = [each for each in conversations.values() if each.info.session == request.session]
    rivals = in_session if request.is_named else [each for each in conversations.values() if not each.info.named]
    found = sorted(_matches(replies, rivals), key=lambda match: (match[0].sent, match[1])) if replies else []
    if found:
        place, is_at_end = found[-1]
        is_only = len(found) == 1 or found[-2][0].sent < place.sent
        if is_at_end or request.is_named or (place.is_certain and is_only):
            return place._replace(is_certain=place.is_certain and is_only and request.may_edit)
    return RequestPlace(in_session[-1] if in_session and (request.is_named or request.continues) else None)


def additions(
    request: MemoryRequest, said: list[MemoryMessage], place: RequestPlace
) -> tuple[list[MemoryMessage], Marks]:
    """Returns the messages that are new, and the marks for those that the request has edited away or returned to."""
    if not place.conversation:
        return said, {}
    stored, known = place.conversation.messages, place.conversation.positions
    key_of, keys = dict(zip(stored, place.conversation.keys, strict=True)), list(keys_of(said))
    # Where the place is in doubt, only the last question can be one that is being sent again.
    start = max(place.stored + 1, 0 if place.is_certain else newest_question(stored))
    after = [message for message in stored[start:] if message.mark not in _NOT_IN_HISTORY]
    held, sent, sent_after = {key_of[message] for message in after}, set(keys), set(keys[place.sent + 1 :])
    new = [said[at] for at in range(place.sent + 1, len(said)) if keys[at] not in held or said[at].response]
    edited = [message for message in after if new and key_of[message] not in sent_after]
    if place.is_certain and any(message.time > request.time for message in edited):
        # A later request has ended first, so this is the branch that was abandoned.
        return [replace(message, mark=HidingMark.EDITED) for message in new], {}
    # Some clients let a message be edited where it stands. Its exchange then shares one half with a stored one.
    unknown = (at for at in range(place.sent) if said[at].role == "assistant" and keys[at] not in known)
    changed = [message for at in unknown for message in said[at - 1 : at + 1]]
    halves = {message.digest for message in changed}
    for key, at in known.items() if halves else ():
        edited += stored[at - 1 : at + 1] if key not in sent and not halves.isdisjoint(key.split("\0")) else ()
    marks: Marks = {message: "" for message in stored if message.mark == HidingMark.EDITED and key_of[message] in sent}
    return [*changed, *new], marks | {each: HidingMark.EDITED for each in edited if place.is_certain and not each.mark}


def is_chore(transcript: Transcript, conversations: Mapping[str, PastConversation]) -> bool:
    """Says whether a client is asking for a title or tags. A mere sign of that counts only beside a copy of a chat."""
    if transcript.question is None:
        return False
    question, orders = transcript.messages[transcript.question], wording("title_order")
    has_sign = any(_HOLDS_A_CHAT.fullmatch(block.tag) for block in blocks_in(question))
    has_sign = has_sign or any(orders.search(each.text, endpos=ORDER_REACH) for each in transcript.system)
    is_order = bool(orders.search(question.text, endpos=ORDER_REACH))
    return is_order or (has_sign and not transcript.answered_length and copies_a_chat(transcript, conversations))


def copies_a_chat(transcript: Transcript, conversations: Mapping[str, PastConversation]) -> bool:
    """Says whether the question holds a transcript, or one of the person's latest messages word for word."""
    text = transcript.messages[transcript.question or 0].text
    latest = (each.text for conversation in list(conversations.values())[-3:] for each in conversation.messages[-4:])
    return bool(_ROLE_LABEL.search(text)) or any(len(each) > SHORTEST_COPY and each in text for each in latest)


def private_marks(conversation: PastConversation, said: list[MemoryMessage]) -> tuple[str, ...]:
    """Returns the marks of a private conversation's first and last replies, this request's included."""
    witnessed = [key for key, at in conversation.positions.items() if conversation.messages[at].was_witnessed]
    newest = [[*keys_of(said)][-1], said[-1].response] if said[-1].role == "assistant" else []
    every = [*conversation.info.marks, *(_mark(key) for key in (*witnessed, *newest) if key)]
    return tuple(dict.fromkeys([*every[:4], *every[-12:]]))


def newest_question(messages: list[MemoryMessage]) -> int:
    return next((at for at in reversed(range(len(messages))) if messages[at].role == "user"), 0)


def _matches(replies: Mapping[str, int], conversations: list[PastConversation]) -> Iterator[tuple[RequestPlace, bool]]:
    """Yields each conversation's newest reply that the request has too, and whether no other reply follows it."""
    by_mark = {_mark(key): at for key, at in replies.items()} if any(c.info.private for c in conversations) else {}
    for conversation in conversations:
        if conversation.info.private:
            if shared := [mark for mark in conversation.info.marks if mark in by_mark]:
                place = RequestPlace(conversation, max(map(by_mark.__getitem__, shared)), is_certain=True)
                yield place, shared[-1] in conversation.info.marks[-2:]
        elif known := conversation.positions.keys() & replies.keys():
            key = max(known, key=replies.__getitem__)
            reply, *later = conversation.messages[(at := conversation.positions[key]) :]
            followers = (each.text for each in later if each.role == "assistant" and each.mark not in _NOT_IN_HISTORY)
            yield RequestPlace(conversation, replies[key], at, reply.was_witnessed), not any(followers)


def _mark(key: str) -> str:
    return digest_of(key)[:12]
