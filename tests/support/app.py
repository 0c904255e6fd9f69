"""An application that talks through a proxy, and sees what reached the model."""

import itertools
import uuid
from dataclasses import dataclass

import yaml

from tests.support.loopback import Call
from tests.support.proxy import Answered

USELESS_SUMMARY = "They spoke of this and that."
_request_numbers = itertools.count(1)


def is_side_call(call):
    """The proxy's own questions carry none of the client's fields."""
    return "request_number" not in call.body


def write_policies(folder, **policies):
    folder.mkdir(parents=True, exist_ok=True)
    for name, settings in policies.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(settings, allow_unicode=True))
    return folder


@dataclass
class Sent(Answered):
    attempts: list[Call]

    @property
    def call(self):
        return self.attempts[-1]

    @property
    def messages(self):
        return self.call.messages

    @property
    def prompt(self):
        return self.call.text

    @property
    def degraded(self):
        return set((self.header("degraded") or "").split(", ")) - {""}


class App:
    """Its person and its model's name are its own, so that tests can share a proxy and learn nothing of each other."""

    def __init__(self, proxy, model):
        self.proxy, self.model = proxy, model
        self.person = self.name = f"app-{uuid.uuid4().hex[:8]}"
        self.answer = lambda call: "Noted."
        self.summarise = lambda call: USELESS_SUMMARY
        model.script = lambda call: self.summarise(call) if is_side_call(call) else self.answer(call)

    def send(self, messages, *, body=None, through=None, **options):
        number = next(_request_numbers)
        fields = {"model": self.name, "request_number": number, **(body or {})}
        answered = (through or self.proxy).chat(messages, body=fields, **{"user": self.person, **options})
        attempts = [call for call in self.calls if call.body.get("request_number") == number]
        return Sent(answered.text, answered.headers, attempts)

    def converse(self, messages, **options):
        """Sends each turn in order."""
        stops = [at + 1 for at, message in enumerate(messages) if message["role"] == "user"]
        return [self.send(messages[:stop], **options) for stop in stops]

    @property
    def calls(self):
        return [call for call in list(self.model.calls) if call.body.get("model") == self.name]

    @property
    def side_calls(self):
        return list(filter(is_side_call, self.calls))
