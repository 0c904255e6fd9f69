"""The cache lifetime follows a session's own pauses."""

import json
import time

import pytest

from context_mode.costs.prices import Lifetime, Prices
from context_mode.formats import MESSAGES, RESPONSES
from tests.support.conversations import assistant, small_talk, user
from tests.support.engines import in_process
from tests.support.loopback import refusal

MARKER = {"type": "ephemeral"}


@pytest.fixture
def converse(tmp_path, monkeypatch):
    """Sends a turn after each pause, and gives whether it asked for the long lifetime, and the lifetime in force."""
    now, shift = time.time, [0]
    monkeypatch.setattr(time, "time", lambda: now() + shift[0])

    async def converse(pauses, format=MESSAGES, marker=MARKER, headers=None, script=None):
        system = [{"type": "text", "text": "Be brief.", "cache_control": marker}]
        fields = {"model": "claude-opus-5-5", "max_tokens": 9, "system": system} if format is MESSAGES else {}
        history, seen = small_talk(60), []
        async with in_process(tmp_path, format, window=100_000, mode="full") as proxy:
            proxy.server.script = script or proxy.server.script
            for pause in [0, *pauses]:
                shift[0] += pause
                history = [*history, user("Go on.")]
                completion, _ = await proxy.send({"model": "gpt-5.6", format.history_key: history, **fields}, headers)
                history.append(assistant("Noted."))
                asked = any(ttl in json.dumps(proxy.server.calls[-1].body) for ttl in ('"1h"', '"12h"'))
                seen.append((asked, completion.turn.cache_seconds(completion.prepared.target.traits)))
        return seen[1:]

    return converse


async def test_the_second_pause_brings_the_long_lifetime_and_it_stays(converse):
    seen = await converse([10, 600, 10, 600, 10, 10])
    assert [asked for asked, _ in seen] == [False, False, False, True, True, True]
    assert [seconds for _, seconds in seen[-2:]] == [3600, 3600]


async def test_openai_is_asked_for_twelve_hours(converse):
    assert (await converse([7200] * 5, RESPONSES))[-1] == (True, 43200)


@pytest.mark.parametrize(
    ("pauses", "options"),
    [
        ([200] * 4, {}),
        ([7200] * 4, {}),
        ([600] * 4, {"marker": MARKER | {"ttl": "5m"}}),
        ([600] * 4, {"headers": {"authorization": "Bearer sk-ant-oat01-token"}}),
    ],
    ids=["short pauses", "pauses that outlast both", "named by the client", "subscription"],
)
async def test_the_usual_lifetime_stays(converse, pauses, options):
    assert set(await converse(pauses, **options)) == {(False, 300)}


async def test_a_refused_lifetime_is_not_believed_to_be_in_force(converse):
    seen = await converse(
        [600, 600, 10], script=lambda call: refusal(400, "No ttl.") if b"1h" in call.raw else "Noted."
    )
    assert seen[-1] == (False, 300)


def test_a_long_spell_of_work_without_pauses_goes_back_at_the_next_rewrite():
    prices, chosen = Prices(read=0.1, write=1.25), Lifetime(True, 50_000, 100_000)
    assert chosen.after_rewrite(prices, 110_000, 20_000, avoidable=False).is_long
    assert not chosen.after_rewrite(prices, 200_000, 20_000, avoidable=False).is_long
