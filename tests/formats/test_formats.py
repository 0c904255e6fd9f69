import json
import tarfile
from contextlib import ExitStack

import pytest

from context_mode.storage.format import FORMAT_VERSION
from tests.formats import story
from tests.support.conversations import user
from tests.support.model import ScriptedModel
from tests.support.servers import RedisServer


@pytest.mark.parametrize("store", ["sqlite", "redis"])
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_what_an_earlier_release_stored_opens_whole(tmp_path, version, store):
    with tarfile.open(story.FOLDER / f"format-{version}-{store}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with ExitStack() as stack:
        model, redis = stack.enter_context(ScriptedModel()), None
        if store == "redis":
            redis = stack.enter_context(RedisServer())
            for verb, *arguments in json.loads((tmp_path / "data" / "redis.json").read_text()):
                redis.send(verb, *(argument.encode("latin-1") for argument in arguments))
        proxy = stack.enter_context(story.proxy_for(tmp_path, model, redis))
        app, admin = story.app_of(proxy, model), proxy.admin

        (listed,) = admin.get("/sessions").json()["sessions"]
        (request,) = admin.get(f"/sessions/{listed['id']}/requests").json()["requests"]
        assert request["rating"] == 4
        assert [entry["message"] for entry in admin.get(f"/requests/{request['id']}").json()["sent"]] == story.HISTORY

        continued = app.send(story.HISTORY, session="tour")
        assert (continued.header("session"), continued.degraded, app.side_calls) == (listed["id"], set(), [])
        assert all(text in continued.prompt for text in (story.RULE, story.PIN, story.GOAL))

        exported = (tmp_path / "data" / "checkpoint.json").read_bytes()
        stored = admin.get(f"/sessions/{listed['id']}").json()["checkpoints"][0]
        for checkpoint in (stored, admin.post("/checkpoints/import", content=exported).json()):
            assert story.GOAL in app.send([user("Where were we?")], resume=checkpoint["id"]).prompt

        assert story.DOCUMENT in app.send([user("When does the north gate of the garden close?")]).prompt
        assert story.LASTING in app.send([user("What is the distance in kilometres to the station?")]).prompt
