"""Keeps a conversation inside a small window, with no server and no key. Run it: python examples/python.py"""

import json
from pathlib import Path

from context_mode import ContextManager

saved = json.loads(Path(__file__).with_name("conversation.json").read_text(encoding="utf-8"))

with ContextManager("gpt-4o", window=saved["window"]) as context:
    for message in saved["messages"]:
        context.add_message(message)

    request = context.build_request("Write a slogan for the aged oolong.", "hybrid", max_tokens=200)

    print(f"{len(context.messages)} messages in the history, {len(request['messages'])} in the request.\n")
    print(request["messages"][1]["content"])
    # With a key, the next line would be: openai.OpenAI().chat.completions.create(**request)
