"""A model that costs next to nothing, so that what is measured is the proxy. It counts no tokens.

python -m benchmarks.upstream PORT
"""

import asyncio
import json
import re
import sys
import time
from functools import cache

from aiohttp import web

ENVELOPE = {"id": "chatcmpl-instant", "created": 1, "model": "instant"}
ANSWER = "Goal: look after the things that were discussed."
STORY = re.compile(rb"Tell a story of (\d+) words, one every (\d+) ms")


def story(words, pause_ms=0):
    """The words that ask for a stream of so many chunks."""
    return f"Tell a story of {words} words, one every {pause_ms} ms."


@cache
def whole():
    choice = {"index": 0, "message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 0, "completion_tokens": 10, "total_tokens": 10}
    return json.dumps(ENVELOPE | {"object": "chat.completion", "choices": [choice], "usage": usage}).encode()


@cache
def chunk(number):
    """The last one has no number."""
    delta, reason = ({}, "stop") if number is None else ({"content": f" word{number}"}, None)
    choice = {"index": 0, "delta": delta, "finish_reason": reason}
    return f"data: {json.dumps(ENVELOPE | {'object': 'chat.completion.chunk', 'choices': [choice]})}\n\n".encode()


async def chat(request):
    if not (asked := STORY.search(await request.read())):
        return web.Response(body=whole(), content_type="application/json")
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    start, pause = time.monotonic(), int(asked[2]) / 1000
    for number in range(int(asked[1])):
        await response.write(chunk(number))
        if pause:
            await asyncio.sleep(start + (number + 1) * pause - time.monotonic())
    await response.write(chunk(None) + b"data: [DONE]\n\n")
    return response


if __name__ == "__main__":
    app = web.Application(client_max_size=2**30)
    app.router.add_post("/v1/chat/completions", chat)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), backlog=1024, access_log=None, print=None)
