"""Sends a question or a saved conversation through a running proxy, and prints the answer and what the proxy did."""

import argparse
import json
import os
from pathlib import Path

import openai

HEADERS = ("mode", "session", "user", "project", "resume")
REPORTED = ("Request", "Mode", "Route", "Tokens-Before", "Tokens-After")

parser = argparse.ArgumentParser(description=__doc__)
what = parser.add_mutually_exclusive_group(required=True)
what.add_argument("question", nargs="?")
what.add_argument("--saved", type=Path, metavar="FILE", help="JSON with `messages`; its last question is asked again")
parser.add_argument("--each-turn", action="store_true", help="first send each earlier turn, as a chat client would")
for name in HEADERS:
    parser.add_argument(f"--{name}", help=f"sent as X-Context-{name.title()}")
given = parser.parse_args()

client = openai.OpenAI(
    base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8787/v1"),
    api_key=os.environ.get("OPENAI_API_KEY", "none"),
    default_headers={f"X-Context-{name}": getattr(given, name) for name in HEADERS if getattr(given, name)},
)
model = os.environ.get("MODEL", "gpt-4o-mini")
if given.saved:
    messages = json.loads(given.saved.read_text("utf-8-sig"))["messages"]
    if messages[-1]["role"] == "assistant":
        messages.pop()
else:
    messages = [{"role": "user", "content": given.question}]

for stop, message in enumerate(messages[:-1], 1):
    if given.each_turn and message["role"] == "user":
        # The conversation goes on with the saved answer, so this one can be cut short.
        client.chat.completions.create(model=model, messages=messages[:stop], max_tokens=1)

response = client.chat.completions.with_raw_response.create(
    model=model, messages=messages, max_tokens=24, temperature=0
)
did = {name: response.headers.get(f"X-Context-{name}") for name in REPORTED}
sizes = ", {Tokens-Before} tokens in, {Tokens-After} to the model" if did["Tokens-Before"] else ", in mode {Mode}"
print(response.parse().choices[0].message.content)
# In shadow mode, a request has an id only if its session has a name.
label = "{Request}: " if did["Request"] else ""
print(("[" + label + "route {Route}" + sizes + "]").format_map(did))
