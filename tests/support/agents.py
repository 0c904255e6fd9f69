"""Histories in the shapes that coding agents send. The wording is made up; the tags and tool names are real."""

import json

from context_mode.context.agent.state import working_state
from context_mode.context.agent.tasks import task_before
from context_mode.context.policy import AgentSettings
from context_mode.context.prompt.tail import Cut
from tests.support.conversations import assistant, transcript_of, user

EDITOR = "<environment_details>\n# Visible files\nREADME.md\n</environment_details>"
RULES = "# House rules\n\n- Money is counted in whole cents.\n- Leave `third_party/` alone.\n\n```sh\nmake check\n```"


def parts(*texts):
    return user([{"type": "text", "text": text} for text in texts])


def reminder(text):
    return f"<system-reminder>\n{text}\n</system-reminder>"


def called(name, arguments, result):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    call = {"id": "call_1", "type": "function", "function": {"name": name, "arguments": text}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_1", "content": result},
    ]


def xml_called(name, arguments, result):
    """The call is XML in the reply, and the result comes in the user's role."""
    body = "".join(f"<{key}>{value}</{key}>\n" for key, value in arguments.items())
    return [assistant(f"Next step.\n\n<{name}>\n{body}</{name}>"), parts(f"[{name}] Result:", result, EDITOR)]


def fenced(command, output, code=0):
    result = f"<returncode>{code}</returncode>\n<output>\n{output}\n</output>"
    return [assistant(f"THOUGHT: one more step.\n\n```bash\n{command}\n```"), user(result)]


def module(name, functions=6):
    return "".join(f"def {name}_{n}(items):\n    return sorted(items)[:{n}]\n\n" for n in range(functions))


def reading(folder, files):
    steps = (called("Read", {"file_path": f"{folder}/unit{n}.py"}, module(f"{folder}{n}")) for n in range(files))
    return [message for step in steps for message in step]


def listing(name, text):
    return f"{name}\n````\n{text}\n````\n"


def edit_reply(name):
    return assistant(f"{name}\n```python\n<<<<<<< SEARCH\n    pass\n=======\n    return 1\n>>>>>>> REPLACE\n```")


def editor_opening():
    """Two examples, the turn that sets them aside, a reference file and a map of the project."""
    return [
        user("Make area() return one."),
        edit_reply("shapes.py"),
        user("Do the same for volume()."),
        edit_reply("solids.py"),
        user("Das war ein anderes Projekt. Vergiss diese Dateien."),
        assistant("Ok."),
        user("For reference only:\n\n" + listing("CONVENTIONS.md", RULES)),
        assistant("Ok, noted."),
        user("A map of the repository:\n\ncart.py:\n⋮\n│def total(items):\n⋮"),
        assistant("Ok, I will ask before I edit those."),
    ]


def with_picture(text):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    return user([{"type": "text", "text": text}, picture])


def state_of(messages, budget=800, **settings):
    """The working state when all of `messages`, and some reading after them, is cut inside the loop."""
    transcript = transcript_of([*messages, *reading("later", 3)])
    place, agent = len(transcript) - 2, AgentSettings(**settings)
    return working_state(transcript, Cut(place, task_before(transcript, place, agent)), agent, budget)


def line_with(words, text):
    (line,) = (line for line in text.splitlines() if words in line)
    return line
