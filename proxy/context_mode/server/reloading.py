"""Reloads the policies when their folder changes. A bad edit keeps the old ones, and the log says why."""

import asyncio
import logging
from pathlib import Path

from watchfiles import awatch

from context_mode.context.errors import ConfigError
from context_mode.engine.engine import Engine
from context_mode.engine.policies import Policies

log = logging.getLogger(__name__)


async def reload_on_change(engine: Engine, folder: Path, stop: asyncio.Event) -> None:
    # Polling also sees a mounted volume change, which sends no events.
    async for _ in awatch(folder, stop_event=stop, watch_filter=None, force_polling=True, poll_delay_ms=500):
        try:
            engine.policies = await asyncio.to_thread(Policies.load, folder)
        except ConfigError as error:
            log.error("policies not reloaded; the old ones stay", extra={"fields": {"reason": str(error)}})
        else:
            log.info("policies reloaded", extra={"fields": {"names": ",".join(engine.policies.by_name)}})
