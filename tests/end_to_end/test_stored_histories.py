"""Clients that send only the end of a conversation, or only what is new, under the policy `memory`."""

import asyncio
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import openai
import pytest

from tests.support.anthropic import ScriptedAnthropic
from tests.support.app import App
from tests.support.conversations import SYSTEM, assistant, exchange, small_talk, tool_round, user
from tests.support.gateways import entry, routes_file
from tests.support.loopback import HalfStream, Reset, Stall, StreamError, calling, eventually, refusal
from tests.support.model import ScriptedModel
from tests.support.proxy import Proxy
from tests.support.responses import ScriptedResponses
from tests.support.talks import TALKS

MODELS = {"chat": "local-model", "messages": "claude-opus-5-5", "responses": "gpt-5.6"}
FIRST = "The spare key hangs behind the green oar."


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("histories")
    with ExitStack() as stack:
        servers = map(stack.enter_context, (ScriptedModel(), ScriptedAnthropic(), ScriptedResponses()))
        local, claude, gpt = servers
        stated = {"max_input_tokens": 4096}
        routes = routes_file(
            folder,
            entry("claude-*", "anthropic/claude-*", stated, api_base=claude.url, api_key=claude.key),
            entry("gpt-*", "openai/gpt-*", stated, api_base=gpt.url, api_key="none"),
            entry("local-*", "hosted_vllm/*", stated, api_base=local.url),
        )
        yield (
            stack.enter_context(Proxy(folder, "--routes", routes)),
            dict(zip(MODELS, (local, claude, gpt), strict=True)),
        )


@pytest.fixture
def named():
    return {"policy": "memory", "session": uuid.uuid4().hex}


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("format_name", MODELS)
def test_a_client_may_send_only_what_is_new_and_its_tool_results(running, named, format_name, stream):
    proxy, server = running[0], running[1][format_name]
    replies = iter(["Noted.", calling("run") | {"reasoning_content": "Look first."}, "It is there.", "Goodbye."])
    server.script = lambda call: next(replies)
    options = {"model": MODELS[format_name], "system": "You keep a boathouse.", "tools": ["run"], "stream": stream}
    talk = TALKS[format_name](proxy, history="stored", **options, **named)
    for send, text in (talk.say, FIRST), (talk.say, "Check it."), (talk.give_results, "found"), (talk.say, "Thanks."):
        talk.history.clear()
        assert send(text).header("degraded") is None
        talk.system = None
    prompt = server.calls[-1].text
    said = ["You keep a boathouse.", FIRST, "Noted.", "Check it.", "found", "It is there.", "Thanks."]
    assert [prompt.count(text) for text in said] == [1] * len(said)
    assert sorted(said, key=prompt.index) == said
    assert not server.faults


def test_a_trimmed_history_is_made_whole_before_the_modes_act(app, named):
    history = [*exchange(FIRST), *small_talk(50)]
    for stop in range(1, len(history), 2):
        app.answer = lambda call, stop=stop: history[stop]["content"]
        sent = app.send([SYSTEM, *history[:stop][-5:]], **named)
        assert "history_unmatched" not in sent.degraded
    sent = app.send([SYSTEM, *history[-4:], user("Where does the spare key hang?")], **named)
    assert FIRST in sent.prompt
    assert int(sent.header("tokens-before")) > 4096 > sent.call.tokens


def test_the_next_request_finds_the_reply_on_another_replica_at_once(servers, named):
    app = App(servers.replicas[0], servers.model)
    options = {"history": "stored", "key": "key-red-0123456789", "stream": True, **named}
    expected = []
    for turn in range(8):
        app.answer = lambda call, turn=turn: f"Reply {turn}."
        expected.append(user(f"Ledger row {turn} is due."))
        assert app.send(expected[-1:], through=servers.replicas[turn % 2], **options).messages == expected
        expected.append(assistant(f"Reply {turn}."))


def test_a_retry_a_regeneration_and_an_edit_add_nothing_twice(app, named):
    options, asked, edited = {"history": "stored", **named}, user("When is the regatta?"), user("When is the fair?")
    app.send([user(FIRST)], **options)
    app.answer = lambda call: refusal(500, "Down.")
    with pytest.raises(openai.InternalServerError):
        app.send([asked], **options)
    for reply, history in (("In May.", "stored"), ("In June.", "regenerate")):
        app.answer = lambda call, reply=reply: reply
        assert app.send([asked], history=history, **named).messages == [*exchange(FIRST), asked]
    assert app.send([assistant("Noted."), edited], **options).messages == [*exchange(FIRST), edited]
    thanks = user("Thanks.")
    assert app.send([thanks], **options).messages == [*exchange(FIRST), edited, assistant("In June."), thanks]


def test_the_first_turn_can_be_regenerated_and_any_turn_edited(app, named):
    app.send([user("A slip.")], history="stored", **named)
    for n in range(4):
        app.answer = lambda call, n=n: f"Reply {n}."
        app.send([user(f"Question {n}.")], history="stored" if n else "regenerate", **named)
    edited = app.send([assistant("Reply 0."), user("Otherwise.")], history="stored", **named)
    assert edited.messages == [*exchange("Question 0.", "Reply 0."), user("Otherwise.")]


@pytest.mark.parametrize("text", ["Keep going", "Write another verse about the regatta, please.", "Title this chat."])
def test_the_same_message_again_is_a_new_turn(app, named, text):
    expected = []
    for reply in ("One.", "Two.", "Three."):
        app.answer = lambda call, reply=reply: reply
        assert app.send([user(text)], history="stored", **named).messages == [*expected, user(text)]
        expected += exchange(text, reply)


def test_messages_that_overlap_are_all_kept(app, named):
    texts, all_asked = [f"Note {n}." for n in range(4)], threading.Barrier(4)

    async def once_all_have_asked(call):
        await asyncio.to_thread(all_asked.wait, 30)
        return f"Got {call.messages[-1]['content']}"

    app.send([user(FIRST)], history="stored", **named)
    app.answer = once_all_have_asked
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda text: app.send([user(text)], history="stored", **named), texts))
    app.answer = lambda call: "Noted."
    said = [message["content"] for message in app.send([user("Well?")], history="stored", **named).messages]
    assert sorted(zip(said[2:-1:2], said[3::2], strict=True)) == [(text, f"Got {text}") for text in texts]


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("reply", ["", calling("run")], ids=["empty", "call that is not carried out"])
@pytest.mark.parametrize("format_name", MODELS)
def test_a_question_without_a_usable_reply_is_kept(running, named, format_name, reply, stream):
    proxy, server = running[0], running[1][format_name]
    talk = TALKS[format_name](proxy, model=MODELS[format_name], tools=["run"], history="stored", stream=stream, **named)
    for text, answer in ((FIRST, reply), ("Are you there?", "Yes.")):
        server.script = lambda call, answer=answer: answer
        talk.history.clear()
        talk.say(text)
    assert FIRST in server.calls[-1].text
    assert not server.faults


@pytest.mark.parametrize("fault", [Reset(after=3), HalfStream(after=3), StreamError({"error": {"message": "x"}}, 3)])
def test_a_broken_stream_is_not_stored(app, named, fault):
    app.answer = lambda call: fault
    with suppress(openai.APIError):
        app.send([user(FIRST)], history="stored", stream=True, **named)
    app.answer = lambda call: "Noted."
    assert app.send([user(FIRST)], history="stored", **named).messages == [user(FIRST)]


@pytest.mark.parametrize(("following", "roles"), [(FIRST, ["user"]), ("Go on.", ["user", "assistant", "user"])])
def test_a_reply_that_its_reader_stopped_is_kept_unless_the_question_comes_again(app, named, following, roles):
    app.answer = lambda call: Stall(after=4)
    body = {"model": app.name, "messages": [user(FIRST)], "stream": True, "request_number": 0}
    headers = {f"X-Context-{name}": value for name, value in named.items()} | {"X-Context-History": "stored"}
    headers |= {"X-Context-User": app.person, "Authorization": "Bearer sk-caller"}
    with app.proxy.http.stream("POST", "/v1/chat/completions", json=body, headers=headers) as response:
        next(line for line in response.iter_lines() if "answer" in line)
    eventually(lambda: app.proxy.admin.get(f"/requests/{response.headers['x-context-request']}").is_success)
    app.answer = lambda call: "Noted."
    assert [each["role"] for each in app.send([user(following)], history="stored", **named).messages] == roles


def test_a_clients_cache_markers_do_not_pile_up(running, named):
    proxy, claude = running[0], running[1]["messages"]
    claude.script = lambda call: "Noted."
    talk = TALKS["messages"](proxy, model=MODELS["messages"], history="stored", **named)
    for n in range(7):
        talk.history.clear()
        talk.say([{"type": "text", "text": f"Note {n}.", "cache_control": {"type": "ephemeral"}}])
    assert (len(claude.calls[-1].messages), claude.calls[-1].raw.count(b"cache_control")) == (13, 1)


@pytest.mark.parametrize("sent", [tool_round("ok")[1:], [assistant("Never said."), user("Go on.")]])
def test_what_fits_nowhere_in_the_history_is_refused(app, named, sent):
    app.send([user(FIRST)], history="stored", **named)
    with pytest.raises(openai.ConflictError, match="stored history"):
        app.send(sent, history="stored", **named)


def test_a_request_that_matches_nothing_goes_as_it_came_and_the_history_is_not_lost(app, named):
    history = [*exchange(FIRST), *exchange("And the flag?")]
    app.converse(history, **named)
    stray = [*exchange("Something else entirely.", "Quite."), user("Go on.")]
    sent = app.send(stray, **named)
    assert (sent.messages, sent.degraded) == (stray, {"history_unmatched"})
    assert app.send([*history[-2:], user("More.")], **named).messages == [*history, user("More.")]


def test_while_the_store_is_down_only_a_request_that_counts_on_it_fails(servers, named):
    app = App(servers.replicas[0], servers.model)
    options = {"key": "key-red-0123456789", **named}
    app.send([user(FIRST)], history="stored", **options)
    servers.redis.hang()
    try:
        with pytest.raises(openai.InternalServerError, match="stored history cannot be read"):
            app.send([user("Where is the key?")], history="stored", **options)
        assert len(app.calls) == 1
        assert "store_unavailable" in app.send([user("Where?")], **options).degraded
    finally:
        servers.redis.resume()
    eventually(servers.is_healthy, seconds=60)
    assert app.send([user("Now?")], history="stored", **options).messages == [*exchange(FIRST), user("Now?")]


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
def test_a_pause_of_the_store_loses_no_turn_and_doubles_none(servers, named, stream):
    def pause_the_store(call):
        servers.redis.hang()
        threading.Timer(0.8, servers.redis.resume).start()
        return "Noted."

    app, options = App(servers.replicas[0], servers.model), {"history": "stored", "key": "key-red-0123456789", **named}
    app.answer = pause_the_store
    app.send([user(FIRST)], stream=stream, **options)
    app.answer = lambda call: "Noted."
    assert app.send([user("Now?")], through=servers.replicas[1], **options).messages == [*exchange(FIRST), user("Now?")]


def test_another_person_and_a_deleted_session_get_nothing(app, named):
    options = {"history": "stored", "memory": "off", **named}
    session = app.send([user(FIRST)], **options).header("session")
    assert app.send([user("Hello there.")], user="somebody-else", **options).messages == [user("Hello there.")]
    app.proxy.admin.delete(f"/sessions/{session}").raise_for_status()
    assert app.send([user("Hello there.")], **options).messages == [user("Hello there.")]


@pytest.mark.parametrize(
    ("options", "named_cause"),
    [
        ({"history": "stored", "policy": "memory"}, "X-Context-Session"),
        ({"history": "stored", "session": "s"}, "X-Context-Policy: memory"),
        ({"history": "stored", "session": "s", "policy": "memory", "mode": "off"}, "a mode that manages"),
        ({"history": "stored", "session": "s", "policy": "memory", "mode": "shadow"}, "a mode that manages"),
        ({"history": "saved"}, "takes only stored"),
    ],
)
def test_a_history_that_cannot_be_stored_is_refused_by_name(app, options, named_cause):
    with pytest.raises(openai.BadRequestError, match=named_cause):
        app.send([user(FIRST)], **options)


def test_under_another_policy_stats_names_the_one_for_a_trimming_client(app):
    history, session = small_talk(8, seed=5), uuid.uuid4().hex
    for stop in range(5, len(history), 2):
        assert app.send(history[stop - 5 : stop], session=session).messages == history[stop - 5 : stop]
    advice = {each["code"]: each["message"] for each in app.proxy.admin.get("/stats").json()["suggestions"]}
    assert "X-Context-Policy: memory" in advice["trimming_client"]
