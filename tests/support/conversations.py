"""Builders of conversations."""

import json
import random

from context_mode.context.transcript import Transcript
from context_mode.upstream.tokenizers import tokenizer_for

SYSTEM = {"role": "system", "content": "You answer questions carefully."}
SUBJECTS = ["comets", "baking", "tides", "origami", "volcanoes", "cycling", "ferns", "lanterns", "owls", "canals"]


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def exchange(text, reply="Noted."):
    return [user(text), assistant(reply)]


def small_talk(turns, seed=0):
    """Turns of about 100 tokens that hold no rule and no number."""
    choose, messages = random.Random(seed), []
    for _ in range(turns):
        first, second, third = choose.sample(SUBJECTS, 3)
        reply = (
            f"Writers on {first} tend to begin with the history, and only later turn to {second}. "
            f"The link between the two is loose, though a few museums show them side by side with {third}. "
            f"Beginners usually find {second} the easier subject, since the basic ideas can be seen at home. "
            f"Clubs devoted to {first} meet in most large towns and are glad of visitors."
        )
        messages += exchange(f"How do {first} compare with {second}?", reply)
    return messages


def own_talk(turns, owner):
    """Small talk that shares no message with another owner's, for tests that ask which session a request is in."""
    return [{**said, "content": f"{said['content']} ({owner}, {at})"} for at, said in enumerate(small_talk(turns))]


def tool_round(*results, name="run", arguments=None, **fields):
    """One assistant message that makes a call for each result, then the results. Ids repeat between rounds."""
    function = {"name": name, "arguments": json.dumps(arguments or {"command": "make"})}
    calls = [{"id": f"call_{n}", "type": "function", "function": function} for n in range(len(results))]
    answers = [{"role": "tool", "tool_call_id": f"call_{n}", "content": text} for n, text in enumerate(results)]
    return [{"role": "assistant", "content": None, "tool_calls": calls, **fields}, *answers]


def tokenizer():
    return tokenizer_for("gpt-4o")


def transcript_of(messages, seed=""):
    return Transcript.read(messages, tokenizer(), seed)
