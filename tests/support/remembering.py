"""A person who holds conversations under the policy `memory`, and an operator who looks at what is remembered."""

import re

from tests.support.app import App
from tests.support.conversations import user
from tests.support.loopback import eventually

ALLERGY = "I'm allergic to peanuts."
SNACK = "What snack should I take on my flight?"
LOCKER = "My locker at the rowing club is number 7741."
WHICH_LOCKER = "What is my locker number at the rowing club?"


def memories_in(prompt):
    """The block, or an empty text."""
    return "".join(re.findall(r"<memories>.*?</memories>", prompt, re.DOTALL))


class Regular(App):
    def __init__(self, proxy, model, tenant=None, **options):
        super().__init__(proxy, model)
        self.tenant = tenant
        self.options = {"policy": "memory", **options}

    def say(self, said, reply="Noted.", **options):
        """A text opens a conversation. It returns once the request has been recorded."""
        self.answer = lambda call: reply
        sent = self.send([user(said)] if isinstance(said, str) else said, **{**self.options, **options})
        admin = (options.get("through") or self.proxy).admin
        eventually(lambda: admin.get(f"/requests/{sent.header('request')}").status_code == 200)
        return sent

    def recalls(self, question, **options):
        return memories_in(self.say(question, **options).prompt)

    def operate(self, method, path="", **query):
        """An admin route under this person."""
        query |= {"tenant": self.tenant} if self.tenant else {}
        return self.proxy.admin.request(method, f"/users/{self.person}{path}", params=query)

    def found(self, words=""):
        return self.operate("GET", "/memories", q=words, limit=1000).json()["memories"]

    def hidden(self):
        """Returns why each hidden message is hidden, by its text."""
        return {row["text"]: row["hidden"] for row in self.operate("GET", "/memories", limit=1000).json()["hidden"]}

    def texts(self):
        """All that is remembered, oldest first."""
        return [row["text"] for row in reversed(self.found())]
