"""Reloads the policies when their folder changes. A bad edit keeps the old ones, and the log says why."""

import asyncio
import logging
from pathlib import Path

from context_mode.engine.engine import Engine
from context_mode.engine.policies import Policies
from context_mode.errors import ConfigError

log = logging.getLogger(__name__)

# A mounted volume sends no events, and the usual polling watchers miss a second edit within one second.
POLL_SECONDS = 0.5


async def reload_on_change(engine: Engine, folder: Path) -> None:
    loaded = seen = await asyncio.to_thread(_file_versions, folder)
    while True:
        await asyncio.sleep(POLL_SECONDS)
        before, seen = seen, await asyncio.to_thread(_file_versions, folder)
        # A file that is still changing may be half written.
        if seen == before != loaded:
            loaded = seen
            await _reload(engine, folder)


async def _reload(engine: Engine, folder: Path) -> None:
    try:
        engine.policies = await asyncio.to_thread(Policies.load, folder)
    except ConfigError as error:
        log.error("policies not reloaded; the old ones stay", extra={"fields": {"reason": str(error)}})
    else:
        log.info("policies reloaded", extra={"fields": {"names": ",".join(engine.policies.by_name)}})


def _file_versions(folder: Path) -> dict[str, tuple[int, int]]:
    try:
        stats = {path.name: path.stat() for path in folder.iterdir() if path.is_file()}
    except OSError:
        return {}
    return {name: (stat.st_mtime_ns, stat.st_size) for name, stat in stats.items()}
