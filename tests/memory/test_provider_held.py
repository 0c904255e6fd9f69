"""Turns whose history the provider holds, through `previous_response_id`."""

import json

import pytest

from context_mode.engine.config import Config
from context_mode.engine.engine import Engine
from context_mode.engine.options import Options
from context_mode.formats import RESPONSES
from context_mode.formats.request import Request
from tests.support.loopback import calling
from tests.support.remembering import LOCKER, WHICH_LOCKER, memories_in
from tests.support.responses import ScriptedResponses


@pytest.fixture
async def respond(tmp_path):
    """Sends a turn after the response with this id, and returns the new id."""

    async def send(text, after=None, *, stream=False, **options):
        body = {"model": "m", "input": text, "stream": stream} | ({"previous_response_id": after} if after else {})
        options = Options(person="ann", policy="memory", **options)
        reply = (await engine.complete(Request.read(body, None, RESPONSES), options)).reply
        data = b"".join([events async for events in reply.stream]) if stream else reply.body
        await reply.aclose()
        await engine.resources.recordings.wait_for_all()
        assert reply.status == 200
        send.answer = RESPONSES.replies.answer_of_stream(data) if stream else RESPONSES.replies.answer_of(data)
        return send.answer.id

    with ScriptedResponses(4096) as send.model:
        async with Engine(Config(data_dir=tmp_path, upstream=send.model.url, window=4096)) as engine:
            yield send


def newest_memories(respond):
    return memories_in(json.dumps(respond.model.calls[-1].body["input"]))


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
async def test_a_turn_is_remembered_and_gets_each_memory_once(respond, stream):
    told = await respond(LOCKER, await respond("Hello."), stream=stream)
    await respond(WHICH_LOCKER, told)
    assert "7741" not in newest_memories(respond)
    asked = await respond(WHICH_LOCKER, await respond("Good morning."), stream=stream)
    assert LOCKER in newest_memories(respond)
    await respond("Which club is my locker at?", asked)
    assert "7741" not in newest_memories(respond)


async def test_a_chain_is_followed_through_a_tool_call_and_its_abandoned_branch_is_hidden(respond):
    respond.model.script = lambda call: calling("look")
    called = await respond("Look at the club's notice board.")
    respond.model.script = lambda call: "It is empty."
    result = {"type": "function_call_output", "call_id": respond.answer.calls[0].id, "output": "Nothing."}
    fork = await respond([result], called)
    await respond(LOCKER, fork)
    await respond(LOCKER.replace("7741", "9902"), fork)
    await respond(WHICH_LOCKER)
    recalled = newest_memories(respond)
    assert "9902" in recalled and "7741" not in recalled and recalled.count("[Conversation") == 1


async def test_a_private_chain_stays_private(respond):
    await respond(LOCKER, await respond("Hello.", await respond("Hi.", remembers=False)))
    await respond(WHICH_LOCKER)
    assert not newest_memories(respond)


async def test_memories_that_would_overflow_the_providers_history_are_left_out(respond):
    await respond(LOCKER)
    opening = await respond("Good morning.")
    respond.model.window = respond.model.calls[-1].tokens + 60
    await respond(WHICH_LOCKER, opening)
    assert respond.model.calls[-2].fault and not newest_memories(respond)
