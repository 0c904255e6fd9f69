"""A compaction that another session made is reported once, when the session gets its checkpoint."""

from unittest.mock import AsyncMock

from context_mode.engine.config import Config
from context_mode.engine.options import Options
from context_mode.engine.standalone import standalone
from context_mode.errors import StoreError
from context_mode.formats.request import Request
from tests.support.conversations import exchange, user


async def test_a_store_that_takes_no_writes_does_not_make_a_found_compaction_new(monkeypatch):
    history = [message for day in range(60) for message in exchange(f"On day {day} we walked to the old mill. " * 8)]
    request = Request.read({"model": "gpt-4o", "messages": [*history, user("Thanks.")]})
    async with standalone(Config(window=4096, calls_models=False)) as engine:

        async def is_compacted(session):
            return (await engine.build(request, Options(session=session)))[1].compacted

        assert [await is_compacted(session) for session in ("first", "second", "second")] == [True, True, False]
        monkeypatch.setattr(engine.resources.store, "_write", AsyncMock(side_effect=StoreError("It is full.")))
        assert not await is_compacted("third")
