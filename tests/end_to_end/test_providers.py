"""The official client, the whole proxy and LiteLLM, against mocks that enforce Anthropic's and Gemini's rules."""

from types import SimpleNamespace

import openai
import pytest

from context_mode.formats import CHAT
from tests.support import anthropic, gemini
from tests.support.conversations import SYSTEM, assistant, exchange, small_talk, user
from tests.support.gateways import TOOLS, entry, routes_file
from tests.support.model import HalfStream, calling
from tests.support.proxy import Proxy

WINDOW = 4096
STATED = {"max_input_tokens": WINDOW}
both_forms = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("providers")
    with anthropic.ScriptedAnthropic(WINDOW) as claude, gemini.ScriptedGemini(WINDOW) as google:
        at_claude, at_google = ({"api_base": server.url, "api_key": server.key} for server in (claude, google))
        routes = routes_file(
            folder,
            entry("claude-4", "anthropic/claude-sonnet-4-5", STATED, **at_claude),
            entry("claude-5", "anthropic/claude-opus-5-5", STATED, **at_claude),
            entry("gemini", "gemini/gemini-3.5-flash", STATED, **at_google),
            entry("claude-unstated", "anthropic/claude-haiku-4-5", **at_claude),
            entry("gemini-unstated", "gemini/gemini-3.6-flash", **at_google),
        )
        with Proxy(folder, "--routes", routes) as proxy:
            yield proxy, claude, google


@pytest.fixture
def provider(running, model):
    proxy, claude, google = running
    server = google if "gemini" in model else claude
    server.calls.clear()
    server.script = lambda call: "Noted."

    def ask(messages, stream=False, **fields):
        with proxy.client.chat.completions.with_streaming_response.create(
            model=model, messages=messages, stream=stream, extra_body={"max_tokens": 100, **fields}
        ) as response:
            replies = CHAT.replies
            return (replies.answer_of_stream if stream else replies.answer_of)(response.read())

    return SimpleNamespace(proxy=proxy, server=server, ask=ask)


@both_forms
@pytest.mark.parametrize("model", ["claude-4", "gemini"])
def test_a_long_conversation_fits_and_an_early_fact_is_recalled(provider, stream):
    history = [SYSTEM, *exchange("My locker code is 7741."), *small_talk(120)]
    assert provider.ask([*history, user("What is my locker code?")], stream).text == "Noted."
    assert "7741" in provider.server.calls[-1].text
    assert not provider.server.faults


@both_forms
@pytest.mark.parametrize("model", ["claude-unstated", "gemini-unstated"])
def test_a_window_smaller_than_the_tables_is_learned_from_the_overflow(provider, stream):
    assert provider.ask([*small_talk(120, seed=1), user("And owls?")], stream).text == "Noted."
    assert len(provider.server.faults) <= 1


@both_forms
@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("claude-4", {"thinking": {"type": "enabled", "budget_tokens": 1024}, "max_tokens": 1100}),
        ("claude-5", {}),
        ("gemini", {}),
    ],
)
def test_a_tool_loop_with_thinking_runs_past_the_window(provider, options, stream):
    provider.server.script = lambda call: calling("run", {"command": "make"}) | {"reasoning_content": "Build again."}
    messages = [SYSTEM, user(f"Mend the build, {'streamed' if stream else 'plain'}.")]
    for step in range(12):
        answer = provider.ask(messages, stream, tools=TOOLS, **options)
        assert step == 0 or f"unit_{step - 1}_0.c" in provider.server.calls[-1].text
        log = "\n".join(f"compiled src/unit_{step}_{n}.c" for n in range(60))
        messages += [*answer.items, {"role": "tool", "tool_call_id": answer.calls[0].id, "content": log}]
    sizes = [call.tokens for call in provider.server.calls if "tools" in call.body]
    assert sizes != sorted(sizes)
    assert not provider.server.faults
    if isinstance(provider.server, gemini.ScriptedGemini):
        assert set(provider.server.calls[-1].signatures) <= set(provider.server.signatures)


@pytest.mark.parametrize("model", ["claude-4"])
@pytest.mark.parametrize("client_marks", [False, True])
def test_the_head_and_tail_stay_cached_while_the_recall_block_changes(provider, client_marks):
    subjects, usages = ("herons", "kayaks", "mosaics", "trams"), []
    asked = [message for subject in subjects for message in exchange(f"Are {subject} common here?", "Quite common.")]
    history = [SYSTEM, *asked, *small_talk(120, seed=2 + client_marks)]
    for subject in subjects:
        question = f"What did I ask earlier about {subject}?"
        marked = [{"type": "text", "text": question, "cache_control": {"type": "ephemeral"}}]
        usages.append(provider.ask([*history, user(marked if client_marks else question)]).usage)
        assert "<recalled_messages>" in provider.server.calls[-1].text
        history += [user(question), assistant("Noted.")]
    reads = [usage.cached_tokens for usage in usages[1:]]
    assert 200 < reads[0] < reads[1] < reads[2]
    assert not provider.server.faults


@pytest.mark.parametrize("model", ["claude-4", "gemini"])
def test_a_refusal_and_a_broken_stream_reach_the_client_as_errors(provider, model):
    provider.server.script = lambda call: anthropic.error(429, "rate_limit_error", "Slow down", {"retry-after": "3"})
    with pytest.raises(openai.RateLimitError, match="Slow down") as raised:
        provider.ask([user("Hello")])
    assert raised.value.response.headers["retry-after"] == "3"
    provider.server.script = lambda call: HalfStream(after=4)
    with pytest.raises(openai.APIError, match="broke off"):
        provider.proxy.chat([user("Hello")], stream=True, body={"model": model})
