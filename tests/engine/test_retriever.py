"""A warm turn reuses its recall index."""

from context_mode.context.recall.index import RecallIndex
from context_mode.engine.config import Config
from context_mode.engine.engine import Engine
from context_mode.engine.options import Options
from context_mode.formats.request import Request
from tests.support.conversations import small_talk, user


async def test_a_warm_turn_does_not_weigh_the_index_which_takes_a_walk_over_all_its_words(tmp_path, monkeypatch):
    request = Request({"model": "m", "messages": [*small_talk(50), user("What did you say earlier about owls?")]})
    async with Engine(Config(tmp_path, window=4096, calls_models=False, caches_vectors=False)) as engine:
        _, first = await engine.build(request, Options())
        monkeypatch.delattr(RecallIndex, "nbytes")
        turn, again = await engine.build(request, Options())
    assert first.brought.recalled
    assert (turn.fallbacks.names, again.body) == ((), first.body)
