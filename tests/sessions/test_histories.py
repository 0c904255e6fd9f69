"""A stored history when the store fails after the model has answered."""

from functools import partial

import pytest

from context_mode.engine.record import reply_copy
from context_mode.errors import StoreError, UpstreamError
from context_mode.formats import CHAT
from context_mode.sessions.histories import HistoryPart
from context_mode.storage.breaker import patiently
from tests.support.conversations import exchange, user
from tests.support.engines import in_process


@pytest.mark.parametrize("is_other_process", [False, True])
@pytest.mark.parametrize("write_arrives", [False, True])
async def test_a_retry_after_a_503_stores_its_turn_once(tmp_path, monkeypatch, write_arrives, is_other_process):
    monkeypatch.setattr(reply_copy, "patiently", lambda operation, seconds=0: patiently(operation, seconds))
    async with in_process(tmp_path, CHAT, memory={"whole_history": True}) as proxy:
        store = proxy.engine.resources.store

        async def say(text):
            await proxy.send({"model": "scripted", "messages": [user(text)]}, history_part=HistoryPart.STORED)
            return proxy.server.calls[-1].messages

        async def unanswered(write, changes, *rest):
            is_turn = any(change.key.endswith(":history") for change, _ in changes)
            is_written = (write_arrives or not is_turn) and await write(changes, *rest)
            if is_turn:
                raise StoreError("The store gave no answer.")
            return is_written

        await say("One.")
        with monkeypatch.context() as outage, pytest.raises(UpstreamError, match="Send the message again"):
            outage.setattr(store, "_write", partial(unanswered, store._write))
            await say("Two.")
        await proxy.engine.resources.model_jobs.wait_for_all()
        if is_other_process:
            proxy.engine.forget_cached_text()
        await say("Two.")
        assert await say("Two.") == [*exchange("One."), *exchange("Two."), user("Two.")]
