"""A gateway in front of one scripted server, by each way that there is to reach a model."""

from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import yaml

from context_mode.formats import CHAT
from context_mode.formats.request import Request
from context_mode.upstream.caller import Caller
from context_mode.upstream.gateway import Gateway
from context_mode.upstream.route_file import load_routes
from tests.support.anthropic import ScriptedAnthropic
from tests.support.gemini import ScriptedGemini
from tests.support.model import ScriptedModel

OPENAI_KEY = "sk-operator-0123456789abcdefghij"
WAYS = {
    "relay": (ScriptedModel, "openai/gpt-4o"),
    "translated": (ScriptedModel, "openai/gpt-4o"),
    "anthropic": (ScriptedAnthropic, "anthropic/claude-sonnet-4-5"),
    "gemini": (ScriptedGemini, "gemini/gemini-3.5-flash"),
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "run", "parameters": {"type": "object", "properties": {"command": {"type": "string"}}}},
    }
]


def entry(name, model, info=None, **params):
    return {"model_name": name, "litellm_params": {"model": model, **params}, "model_info": info or {}}


def routes_file(folder, *entries, **sections):
    path = folder / "routes.yaml"
    path.write_text(yaml.safe_dump({"model_list": list(entries), **sections}))
    return path


@asynccontextmanager
async def started(routes, **options):
    gateway = Gateway(routes, **options)
    await gateway.start()
    try:
        yield gateway
    finally:
        await gateway.aclose()


@dataclass
class Link:
    gateway: Gateway
    server: Any
    key: str

    @property
    def route(self):
        return self.gateway.routes.resolve("smart")[0]

    async def send(self, messages="Hello", caller=None, fetch_urls=False, **fields):
        messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        body = {"model": "smart", "messages": messages, **fields}
        return await self.gateway.send(self.route, Request(body), caller or Caller(), fetch_urls=fetch_urls)

    async def ask(self, messages="Hello", **fields):
        reply = await self.send(messages, **fields)
        assert reply.status == 200, reply.body
        replies = CHAT.replies
        return replies.answer_of_stream(await drained(reply)) if reply.stream else replies.answer_of(reply.body)


async def drained(reply):
    return b"".join([events async for events in reply.stream])


@asynccontextmanager
async def linked(way, folder, model=None, window=4096, **options):
    """The model is called "smart"."""
    kind, usual = WAYS[way]
    with kind(window) as server:
        key, info = getattr(server, "key", OPENAI_KEY), {"translate": way == "translated"}
        path = routes_file(folder, entry("smart", model or usual, info, api_base=server.url, api_key=key))
        async with started(load_routes(path, None, {}), **options) as gateway:
            yield Link(gateway, server, key)
