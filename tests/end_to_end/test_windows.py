from contextlib import suppress

import openai
import pytest

from tests.support.app import App
from tests.support.conversations import SYSTEM, exchange, small_talk, user
from tests.support.loopback import eventually
from tests.support.model import ScriptedModel, StreamError, refusal
from tests.support.proxy import Proxy

LONG = [SYSTEM, *small_talk(60), user("Go on.")]


def medium(seed):
    return [SYSTEM, *small_talk(22, seed), user("Go on.")]


@pytest.fixture(scope="module")
def unconfigured(tmp_path_factory):
    with ScriptedModel(2048, advertise=True) as model:
        model.names = ["advertised"]
        with Proxy(tmp_path_factory.mktemp("windows"), "--upstream", model.url) as proxy:
            yield proxy, model


def test_the_window_is_asked_of_the_upstream(unconfigured):
    app = App(*unconfigured)
    app.name = "advertised"
    sent = app.send(LONG)
    assert (len(sent.attempts), sent.degraded) == (1, set())


def test_an_unknown_window_is_said_and_then_learned(unconfigured):
    app = App(*unconfigured)
    app.model.advertise = False
    assert app.send([user("Hello.")]).degraded == {"window_unknown"}
    assert app.send(LONG).degraded == {"overflow_refitted"}
    assert app.send(medium(1)).degraded == set()
    app.model.advertise = True


@pytest.mark.parametrize("stream", [False, True])
def test_a_real_window_below_the_configured_one_is_learned(app, stream):
    app.model.window = 1400
    first, second = (app.send(medium(seed), stream=stream) for seed in (1, 2))
    assert (len(first.attempts), len(second.attempts)) == (2, 1)
    assert "overflow_refitted" in first.degraded


def test_a_hungrier_tokenizer_is_learned_from_an_overflow(app):
    app.model.ratio = 2.2
    assert [len(app.send(medium(seed)).attempts) for seed in (1, 2)] == [2, 1]


def test_a_hungrier_tokenizer_is_learned_from_usage_without_any_overflow(app):
    app.model.ratio = 2
    warming = app.send([SYSTEM, *small_talk(6), user("Go on.")])
    eventually(lambda: app.proxy.admin.get(f"/requests/{warming.header('request')}").status_code == 200)
    app.converse([SYSTEM, *small_talk(40)])
    assert not app.model.faults


def test_an_overflow_inside_a_200_stream_is_refitted(app):
    overflow = StreamError({"error": {"message": "This model's maximum context length is 1500 tokens."}})
    app.answer = lambda call: overflow if call.tokens > 1500 else "Fits."
    assert app.send(medium(1), stream=True).text == "Fits."


def test_an_overflow_that_names_no_limit_shrinks_the_request(app):
    overflow = refusal(400, "Your input exceeds the context window of this model.", code="context_length_exceeded")
    app.answer = lambda call: overflow if call.tokens > 1200 else "Fits."
    assert app.send(medium(1)).text == "Fits."


def test_refits_are_bounded(app):
    app.answer = lambda call: refusal(400, "It exceeds the context window.", code="context_length_exceeded")
    with pytest.raises(openai.BadRequestError) as raised:
        app.send(medium(1))
    assert raised.value.code == "context_length_exceeded"
    assert len(app.calls) - len(app.side_calls) <= 4


def test_switching_to_a_smaller_model_refits_and_switching_back_does_not_overflow(app):
    history = medium(3)
    assert app.send(history).messages == history
    app.model.window, large, app.name = 1200, app.name, f"{app.name}-small"
    assert app.send([*history[:-1], *exchange("Go on."), user("More.")]).call.tokens < 1200
    app.model.window, app.name = 4096, large
    assert app.send(history).messages == history


@pytest.mark.parametrize("key", ["max_tokens", "max_completion_tokens"])
@pytest.mark.parametrize("messages", [[SYSTEM, user("Hello.")], LONG], ids=["short", "long"])
def test_an_output_limit_that_leaves_no_room_is_lowered(app, key, messages):
    sent = app.send(messages, body={"max_tokens": None, key: 8000})
    assert (len(sent.attempts), sent.degraded) == (1, {"max_tokens_lowered"})
    assert 1900 < sent.call.body[key] <= 4096 - sent.call.tokens


@pytest.mark.parametrize("cause", ["a large file", "an echoed value", "a dense prompt"])
def test_one_odd_request_never_locks_others_out(app, cause):
    file = {"type": "file", "file": {"file_id": "file-1"}}
    odd = [user([{"type": "text", "text": "Read it."}, file])] if cause == "a large file" else medium(1)[:16]
    if cause == "a dense prompt":
        app.model.ratio = 4
    else:
        wording = "It exceeds the context window." if cause == "a large file" else "Bad: 'maximum context length is 10'"
        app.answer = lambda call: refusal(400, wording) if call.messages[-1] == odd[-1] else "Fits."
    with suppress(openai.BadRequestError):
        app.proxy.admin.get(f"/requests/{app.send(odd).header('request')}")
    app.model.ratio, plain = 1, [{"role": "system", "content": "Be kind. " * 400}, user("Hello.")]
    assert app.send(plain, user="another").messages == plain


def test_a_larger_window_brings_back_what_was_excerpted(app):
    essay = user(" ".join(message["content"] for message in small_talk(33)))
    history, small = [SYSTEM, *small_talk(20, seed=1), essay], app.name
    app.model.window = 2000
    assert "message_excerpted" in app.send(history).degraded
    app.model.window, app.name = 4096, f"{small}-large"
    assert essay["content"] in app.send(history).prompt
