"""A store that was down at the start is migrated when it is back, while requests and deletions go on."""

import asyncio
from contextlib import aclosing

from context_mode.engine.config import Config
from context_mode.engine.engine import Engine
from context_mode.engine.options import Options
from context_mode.formats.request import Request
from context_mode.migrations import migrate_store
from context_mode.sessions.keys import DUE_SESSIONS, LATEST, Part, session_key
from context_mode.sessions.scoped_store import erase
from context_mode.storage import open_store
from context_mode.storage.store import PutFields


async def test_requests_that_come_together_share_one_migration(tmp_path, monkeypatch):
    engine = Engine(Config(data_dir=tmp_path, window=8192, calls_models=False))
    request = Request.read({"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello."}]})
    scans, scan = [], engine.resources.store.scan
    monkeypatch.setattr(engine.resources.store, "scan", lambda prefix: scans.append(prefix) or scan(prefix))
    async with aclosing(engine.resources):
        await engine.resources.gateway.start()
        names = [Options(session=f"chat-{number}", policy="memory") for number in range(5)]
        await asyncio.gather(*(engine.build(request, options, dry=True) for options in names))
    assert len(scans) == 1


async def test_a_session_that_is_deleted_meanwhile_is_not_registered_again(tmp_path, monkeypatch):
    async with aclosing(open_store(tmp_path, None)) as store:
        await store.apply([PutFields(session_key(name, Part.ABOUT), {LATEST: b"{}"}) for name in ("ann", "bob")], 600)

        async def scan_then_delete(prefix, scan=store.scan):
            found = await scan(prefix)
            await erase(store, "ann")
            return found

        monkeypatch.setattr(store, "scan", scan_then_delete)
        await migrate_store(store)
        assert await store.top(DUE_SESSIONS, 10) == ["bob"]
