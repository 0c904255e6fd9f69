"""An engine with no server around it, for `replay`, `eval` and `ContextManager`. It can run beside a server."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp

from context_mode.engine.config import Config
from context_mode.engine.engine import Engine
from context_mode.engine.options import Options
from context_mode.engine.turn import Prepared, Turn
from context_mode.formats.request import Request
from context_mode.upstream.caller import Caller
from context_mode.upstream.providers import usual_key

DEFAULT_MODEL = "gpt-4o"


@asynccontextmanager
async def standalone(config: Config, *, temporary: bool = True) -> AsyncIterator[Engine]:
    """A `temporary` engine leaves `config.data_dir` alone, and what it stores is removed with it."""
    async with AsyncExitStack() as stack:
        if temporary:
            # A `TemporaryDirectory` would also be removed when a forked child exits.
            config = replace(config, data_dir=Path(mkdtemp(prefix="context-mode-")))
            stack.callback(rmtree, config.data_dir, ignore_errors=True)
        yield await stack.enter_async_context(Engine(replace(config, caches_vectors=False)))


async def build(engine: Engine, request: Request, options: Options) -> tuple[Turn, Prepared] | None:
    """`Engine.build`, with its record written: without a model's delay, the next request would overtake it."""
    built = await engine.build(request, options)
    await engine.resources.recordings.settle()
    return built


def own_caller(engine: Engine, key: str | None = None) -> Caller:
    """Stands in for the client that would bring a key: `key`, or the one in the upstream's usual variable."""
    route = engine.resources.routes.default
    key = key or (usual_key(route.provider, os.environ) if route else None)
    return Caller.of({"authorization": f"Bearer {key}"} if key else {})
