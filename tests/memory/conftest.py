"""A person who talks to an engine in this process. No model is called: each test gives the replies."""

import asyncio
import uuid

import pytest

from context_mode.admin.admin import Admin
from context_mode.admin.memory import remove_memory, search_memories, unhide_memory
from context_mode.engine import remembering
from context_mode.engine.config import Config
from context_mode.engine.engine import Engine
from context_mode.engine.options import Options
from context_mode.formats.answer import Answer
from context_mode.formats.request import Request
from tests.support.conversations import assistant, user
from tests.support.remembering import memories_in


class Speaker:
    def __init__(self, runner, engine):
        self.run, self.engine, self.admin = runner.run, engine, Admin(engine)
        self.name = uuid.uuid4().hex

    def send(self, messages, reply="Noted.", **options):
        """Files one request with its reply, and returns the memories that it got."""
        return self.run(self._send(messages, reply, Options(person=self.name, policy="memory", **options)))

    async def _send(self, messages, reply, options):
        request = Request.read({"model": "gpt-4o", "messages": messages})
        turn, prepared = await self.engine.build(request, options, dry=True)
        await remembering.store_turn(self.engine.memory, turn, 200, Answer(reply), prepared.brought.remembered)
        return memories_in(prepared.brought.text)

    def talk(self, *turns, opening=(), **options):
        """Holds a conversation, in which the person speaks first. Returns the memories of its last request."""
        history = list(opening)
        for said, reply in zip(turns[::2], [*turns[1::2], "Noted."], strict=False):
            recalled = self.send([*history, user(said)], reply, **options)
            history += [user(said), assistant(reply)]
        return recalled

    def tell(self, *statements):
        for statement in statements:
            self.talk(statement)

    def page(self, words=""):
        return self.run(search_memories(self.admin, "default", self.name, words, 1000))

    def said(self):
        """Returns the person's messages that can be recalled, oldest first."""
        return [row.text for row in reversed(self.page().memories) if row.role == "user"]

    def hidden(self):
        return {row.text: row.hidden for row in self.page().hidden}

    def remove(self, words):
        row = next(row for row in self.page().memories if words in row.text and row.role == "user")
        self.run(remove_memory(self.admin, "default", self.name, row.id))

    def unhide(self, words):
        row = next(row for row in self.page().hidden if words in row.text)
        self.run(unhide_memory(self.admin, "default", self.name, row.id))


@pytest.fixture(scope="session")
def running(tmp_path_factory):
    with asyncio.Runner() as runner:
        engine = Engine(Config(data_dir=tmp_path_factory.mktemp("memory"), window=128_000, calls_models=False))
        runner.run(engine.__aenter__())
        yield runner, engine
        runner.run(engine.__aexit__())


@pytest.fixture
def ann(running):
    return Speaker(*running)
