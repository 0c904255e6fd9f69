"""An engine in the test's own process, in front of one scripted server."""

import json
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from context_mode.engine.config import Config
from context_mode.engine.engine import Engine
from context_mode.engine.options import Options
from context_mode.formats import CHAT, MESSAGES, RESPONSES
from context_mode.formats.request import Request
from context_mode.upstream.caller import Caller
from tests.support.anthropic import ScriptedAnthropic
from tests.support.app import write_policies
from tests.support.model import ScriptedModel
from tests.support.responses import ScriptedResponses

SERVERS = {CHAT: ScriptedModel, MESSAGES: ScriptedAnthropic, RESPONSES: ScriptedResponses}


@dataclass
class InProcess:
    engine: Engine
    server: Any
    format: Any

    async def send(self, body, headers=None, **options):
        """Returns the completion and the answer, once the request has been recorded."""
        raw = json.dumps(body).encode()
        caller = Caller.of(headers or {"authorization": "Bearer sk-ant-api-key"}, format=self.format)
        request = Request.read(json.loads(raw), raw, self.format)
        completion = await self.engine.complete(request, Options(**{"session": "talk", **options}, caller=caller))
        answer = await completion.reply.answer(self.format.replies)
        await self.engine.resources.recordings.wait_for_all(60)
        await self.engine.resources.model_jobs.wait_for_all(60)
        return completion, answer


@asynccontextmanager
async def in_process(folder, format, window=4096, **policy):
    with SERVERS[format](window) as server:
        server.key = None
        policies = write_policies(folder / "policies", default=policy)
        async with Engine(Config(folder, server.url, window=window, policies=policies)) as engine:
            yield InProcess(engine, server, format)
