"""Searches the messages that a session's client has sent."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from context_mode.admin.words import Words, excerpt
from context_mode.context.speakers import own_words
from context_mode.errors import DamagedRecordError
from context_mode.formats.entries import read_message
from context_mode.formats.message import RESULT_ROLES, Message
from context_mode.jobs.computing import compute_if_slow
from context_mode.sessions.keys import Part, session_key
from context_mode.sessions.records import RequestRecord
from context_mode.sessions.texts import all_steps, text_in
from context_mode.storage.store import Store


@dataclass(frozen=True)
class StoredMessages:
    """The messages of every branch of one session. A damaged message is passed over."""

    chain: Mapping[str, tuple[str, str]]
    texts: Mapping[str, bytes]

    @classmethod
    async def load(cls, store: Store, session: str) -> "StoredMessages":
        chain, texts = await asyncio.gather(
            *(store.fields(session_key(session, part)) for part in (Part.CHAIN, Part.TEXTS))
        )
        return cls(await compute_if_slow(all_steps, chain, texts), texts)

    @property
    def size(self) -> int:
        return sum(map(len, self.texts.values()))

    def excerpt_with(self, sought: Words, known: set[str]) -> str | None:
        """Quotes the message with most of the words, if the messages hold every word that is not `known` already."""
        best, most, found = "", 0, set(known)
        # A trimmed history has each message under many prefixes.
        for prefix in {text: prefix for prefix, (_, text) in self.chain.items()}.values():
            if (text := self._text(prefix)) and (words := sought.found_in(text)):
                found |= words
                if len(words) > most:
                    best, most = text, len(words)
        return sought.excerpt(best) if len(found) == len(sought.patterns) else None

    def opening(self, record: RequestRecord) -> str:
        """Returns how a request's newest message begins: with a person's own words, or with the calls it answers."""
        for place, message in enumerate(filter(None, map(self._message, self._back_from(record.view.prefix, set())))):
            if place and message.calls:
                return excerpt("Result of " + ", ".join(map(" ".join, message.calls)))
            if message.role not in RESULT_ROLES:
                own = own_words(message)
                return excerpt(message.full_text[own[0].start if own else 0 :])
        return ""

    def first_sent(self, sought: Words, records: Sequence[RequestRecord]) -> dict[str, str]:
        """Maps each request that first brought a message with all the words to an excerpt of that message."""
        passed: set[str] = set()
        found = {}
        for record in records:
            for prefix in self._back_from(record.view.prefix, passed):
                text = self._text(prefix)
                if sought.all_in(text):
                    found[record.id] = sought.excerpt(text)
        return found

    def _back_from(self, prefix: str, passed: set[str]) -> Iterator[str]:
        while prefix in self.chain and prefix not in passed:
            passed.add(prefix)
            yield prefix
            prefix, _ = self.chain[prefix]

    def _text(self, prefix: str) -> str:
        return f"{message.full_text}\n{message.reasoning}" if (message := self._message(prefix)) else ""

    def _message(self, prefix: str) -> Message | None:
        with suppress(DamagedRecordError, KeyError, TypeError):
            return read_message(text_in(self.texts, self.chain[prefix][1]))
        return None
