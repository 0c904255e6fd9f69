"""Joins the logged requests of one conversation. Each repeats all that came before, so the longest stands for all."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from context_mode.context.transcript import Transcript
from context_mode.engine.standalone import DEFAULT_MODEL
from context_mode.evaluation.cases import Conversation, read_raw_message
from context_mode.evaluation.reading.bodies import Logged
from context_mode.formats import RESPONSES
from context_mode.formats.events import as_text
from context_mode.formats.message import Json
from context_mode.upstream.tokenizers import tokenizer_for

# Many people share a first exchange, so one that differs after it is no rewording.
LEAST_SHARED = 4


class _Thread(NamedTuple):
    conversation: Conversation
    number: int
    """Of its newest request, in the log."""
    first: int
    """The same of its first."""
    history: list[str]
    """The prefix hashes of that request without its newest question."""


class Threads:
    """Collects requests, which may come in any order and among those of other conversations."""

    def __init__(self) -> None:
        self._open: dict[str, _Thread] = {}
        self._logged: set[str] = set()
        self._continued: set[str] = set()
        self._items: dict[str, list[Json]] = {}
        self._count = 0

    def add(self, logged: Logged) -> bool:
        """Adds a request. Returns False if its history is with the provider. Raises `ValueError`."""
        if logged.format is RESPONSES:
            logged = self._made_whole(logged)
            if RESPONSES.is_held_by_provider(logged.body):
                return False
        conversation = logged.conversation()
        person = str(logged.format.person(logged.body) or "")
        transcript = Transcript.read(conversation.messages, tokenizer_for(DEFAULT_MODEL), person)
        *earlier, own = transcript.prefixes[: transcript.said + 1]
        self._count += 1
        self._logged.add(own)
        self._continued.update(earlier)
        replaced = [thread.first for prefix in (*earlier, own) if (thread := self._open.pop(prefix, None))]
        if own not in self._continued:
            history = list(transcript.prefixes[: transcript.answered + 1])
            first = min(replaced, default=self._count)
            self._open[own] = _Thread(_with_reply(conversation, logged), self._count, first, history)
        return True

    def conversations(self) -> Iterator[Conversation]:
        """Yields the conversations. A request whose question was reworded gives way to the one that went on."""
        threads = sorted(self._open.values(), key=lambda thread: (len(thread.history), thread.number), reverse=True)
        kept = []
        passed: set[str] = set()
        for thread in threads:
            # Examples that an app gives everybody were never a request.
            has_gone_on = len(thread.history) > LEAST_SHARED and not self._logged.isdisjoint(thread.history)
            if not (has_gone_on and thread.history[-1] in passed):
                kept.append(thread)
                passed.update(thread.history)
        return (thread.conversation for thread in sorted(kept, key=lambda thread: thread.first))

    def _made_whole(self, logged: Logged) -> Logged:
        """Puts in front the items of the response that the request names, if the log has that."""
        body = dict(logged.body)
        if previous := as_text(body.get("previous_response_id")):
            if previous not in self._items:
                return logged
            del body["previous_response_id"]
        given = body["input"]
        body["input"] = [
            *self._items.get(previous, ()),
            *([{"role": "user", "content": given}] if isinstance(given, str) else given),
        ]
        if logged.reply_id:
            self._items[logged.reply_id] = [*body["input"], *logged.reply]
        return replace(logged, body=body)


def _with_reply(conversation: Conversation, logged: Logged) -> Conversation:
    """Appends the logged reply. A log's `id` names one request, so it is no name for the conversation."""
    reply = logged.reply
    if reply and conversation.format is RESPONSES:
        reply = Conversation.of_body({"input": reply}, RESPONSES).messages
    else:
        reply = [read_raw_message(message, len(conversation.messages)) for message in reply if "role" in message]
    name = "" if logged.reply else conversation.id
    return conversation.model_copy(update={"id": name, "messages": [*conversation.messages, *reply]})
