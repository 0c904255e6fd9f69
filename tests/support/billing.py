"""A provider that keeps its own books, and the same conversation held with it through the proxy and without."""

import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import SimpleNamespace

import anthropic
import openai

from tests.support.anthropic import ScriptedAnthropic
from tests.support.app import write_policies
from tests.support.conversations import small_talk
from tests.support.gateways import entry, routes_file
from tests.support.loopback import count
from tests.support.model import ScriptedModel
from tests.support.proxy import Proxy
from tests.support.responses import ScriptedResponses
from tests.support.talks import TALKS, ChatTalk

WINDOW = 4096
REPLY = small_talk(1)[1]["content"] * 2
SUMMARY = "Facts:\n- They compared comets with tides."
# Longer than the shortest prompt that a provider caches.
HANDBOOK = " ".join(message["content"] for message in small_talk(14, seed=99))
# Dollars for a million tokens: fresh, read, written, written for an hour, and output.
PRICES = {"chat": (2, 0.5, 2, 2, 8), "messages": (3, 0.3, 3.75, 6, 15), "responses": (5, 0.5, 6.25, 6.25, 30)}
FAMILIES = {"chat": "acme", "messages": "claude-sonnet-4-5", "responses": "gpt-5.6"}
SERVERS = {"chat": ScriptedModel, "messages": ScriptedAnthropic, "responses": ScriptedResponses}
_PRICE_KEYS = (
    *("input_cost_per_token", "cache_read_input_token_cost", "cache_creation_input_token_cost"),
    *("cache_creation_input_token_cost_above_1hr", "output_cost_per_token"),
)


class Forgetful(set):
    def update(self, _):
        pass


@contextmanager
def priced_proxy(folder, *flags, **policies):
    with ExitStack() as stack:
        servers = {name: stack.enter_context(kind(WINDOW)) for name, kind in SERVERS.items()}
        servers["messages"].key = None
        entries = [entry("unlisted-*", "openai/unlisted-*", api_base=servers["chat"].url, api_key="none")]
        for name, family in FAMILIES.items():
            prices = {key: price / 1e6 for key, price in zip(_PRICE_KEYS, PRICES[name], strict=True)}
            model = f"{'anthropic' if name == 'messages' else 'openai'}/{family}-*"
            entries.append(entry(f"{family}-*", model, prices, api_base=servers[name].url, api_key="none"))
        flags = ["--routes", routes_file(folder, *entries), "--window", WINDOW, *flags]
        flags += ["--policies", write_policies(folder / "policies", **policies)] if policies else []
        yield stack.enter_context(Proxy(folder, *flags)), servers


@contextmanager
def no_proxy(format_name):
    """A provider of its own, with an empty cache and no window."""
    with SERVERS[format_name](None) as server:
        server.key = None
        with (
            openai.OpenAI(base_url=f"{server.origin}/v1", api_key="none", max_retries=0) as client,
            anthropic.Anthropic(base_url=server.origin, api_key="none", max_retries=0) as claude,
        ):
            yield Account(SimpleNamespace(client=client, anthropic=claude), server, format_name)


@dataclass
class Account:
    """Its model's name is its own, so the proxy has learned nothing of it."""

    proxy: object
    server: object
    format_name: str
    hourly: bool = False

    def __post_init__(self):
        self.person = uuid.uuid4().hex[:8]
        self.model = f"{FAMILIES[self.format_name]}-t{self.person}"
        self.answer = lambda call: REPLY
        self.server.script = lambda call: self.answer(call) if self.is_clients(call) else SUMMARY
        self.server.ratio = 1.0
        self.server.window = self.server.window and WINDOW
        self.server.calls.clear()
        self.server._prefixes, self.server._cache = set(), set()

    def lose_cache(self):
        self.server._prefixes = self.server._cache = Forgetful()

    def is_clients(self, call):
        return "You are the shop's assistant." in call.text[:400] and "Now write the notes" not in call.text[-400:]

    def talk(self, **options):
        system = f"You are the shop's assistant. {HANDBOOK}"
        defaults = {"model": self.model, "system": system, "user": self.person}
        return TALKS[self.format_name](self.proxy, **defaults | options)

    @property
    def billed(self):
        return [call for call in self.server.calls if not call.fault]

    @property
    def prompt_tokens(self):
        return sum(call.tokens for call in self.billed)

    @property
    def cost(self):
        return sum(map(self.cost_of, self.billed))

    def cost_of(self, call):
        fresh, read, write, hourly_write, output = PRICES[self.format_name]
        cache = call.cached_tokens * read + call.written_tokens * (hourly_write if self.hourly else write)
        written = count(REPLY if self.is_clients(call) else SUMMARY)
        return ((call.tokens - call.cached_tokens - call.written_tokens) * fresh + cache + written * output) / 1e6

    def totals(self, heard):
        return self.proxy.admin.get(f"/sessions/{heard.header('session')}").json()["totals"]


class Unmetered(ChatTalk):
    """Streams, and does not ask for usage."""

    def ask(self, **arguments):
        messages = [{"role": "system", "content": self.system}, *self.history]
        response = self.client.chat.completions.with_raw_response.create(**arguments, messages=messages, stream=True)
        chunks = list(response.parse())
        assert all(chunk.choices and chunk.usage is None for chunk in chunks)
        response.header = lambda name: response.headers[f"x-context-{name}"]
        return response, [{"role": "assistant", "content": "".join(c.choices[0].delta.content or "" for c in chunks)}]


def unmetered(account):
    return Unmetered(account.proxy, model=account.model, system=account.talk().system, user=account.person)


def converse(talk, turns):
    """Returns what was heard last."""
    return [talk.say(message["content"]) for message in small_talk(turns, seed=7)[::2]][-1]
