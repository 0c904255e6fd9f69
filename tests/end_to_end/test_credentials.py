"""Without client keys, stored text goes only to the provider key that it came under."""

import pytest

from tests.support.app import App
from tests.support.conversations import exchange, small_talk, user
from tests.support.gateways import entry, routes_file
from tests.support.loopback import eventually
from tests.support.model import ScriptedModel
from tests.support.proxy import Proxy
from tests.support.responses import ScriptedResponses

SECRET, QUESTION = "My locker at the rowing club is number 7741.", "What is my locker number at the rowing club?"


def recorded(app, messages, **options):
    sent = app.send(messages, **options)
    eventually(lambda: app.proxy.admin.get(f"/requests/{sent.header('request')}").is_success)
    return sent


def by_stored_history(app, key):
    options = {"policy": "memory", "history": "stored", "session": app.name, "user": ""}
    app.send([user(SECRET)], key=key, **options)
    return lambda key: app.send([user("Again?")], key=key, **options).prompt


def by_trimmed_history(app, key):
    options = {"policy": "memory", "session": app.name, "memory": "off"}
    app.converse([*exchange(SECRET), user("Thanks.")], key=key, **options)
    return lambda key: app.send([*exchange("Thanks."), user("Again?")], key=key, **options).prompt


def by_memory(app, key):
    recorded(app, [user(SECRET)], key=key, policy="memory")
    return lambda key: app.send([user(QUESTION)], key=key, policy="memory").prompt


def by_checkpoint(app, key):
    app.summarise = lambda call: f"Confirmed facts:\n- {SECRET}"
    sent = recorded(app, [*exchange(SECRET), *small_talk(50), user("Go on.")], key=key)
    checkpoint = app.proxy.admin.get(f"/sessions/{sent.header('session')}").json()["checkpoints"][0]["id"]
    return lambda key: app.send([*exchange("Hello."), user("And?")], key=key, resume=checkpoint).prompt


def by_long_term_rule(app, key):
    """With tools, the blocks that a question was given are stored under its words, which another caller can repeat."""
    for project in ("north", "south", "east"):
        recorded(app, [user("Always put the locker number 7741 on my letters.")], key=key, project=project)
    asked, tools = [user("Put my locker number on these letters.")], [{"type": "function", "function": {"name": "run"}}]

    def prompt_for(key):
        return app.send(asked, key=key, body={"tools": tools}).prompt

    eventually(lambda: app.proxy.admin.get(f"/users/{app.person}/rules").json()["rules"])
    assert "7741" in prompt_for(key)
    return prompt_for


@pytest.mark.parametrize("store", [by_long_term_rule, by_stored_history, by_trimmed_history, by_memory, by_checkpoint])
def test_another_key_gets_nothing_until_the_operator_hands_it_over(app, store):
    old, new, newest = (f"sk-{name}-{app.name}" for name in ("old", "new", "newest"))
    prompt_for = store(app, old)
    assert "7741" not in prompt_for("sk-stranger")
    assert "7741" in prompt_for(old)
    handed = app.proxy.admin.post("/credentials/hand-over", json={"old": old, "new": new}).json()
    app.proxy.admin.post("/credentials/hand-over", json={"old": handed["new"], "new": newest}).raise_for_status()
    assert "7741" in prompt_for(newest)
    assert "7741" not in prompt_for("sk-stranger")


def test_a_login_that_refreshes_keeps_its_session_and_its_summary(app):
    history = [*small_talk(50), user("Go on.")]
    first = recorded(app, history, key="sk-before")
    paid = len(app.side_calls)
    second = app.send([*history[:-1], *exchange("Go on."), user("More.")], key="sk-after")
    assert (second.header("session"), len(app.side_calls)) == (first.header("session"), paid)
    assert second.messages[:2] == first.messages[:2]


@pytest.fixture(scope="module")
def one_tenant(tmp_path_factory):
    """A proxy that holds the key of its one upstream."""
    folder = tmp_path_factory.mktemp("one-tenant")
    with ScriptedModel() as model, ScriptedResponses() as gpt:
        routes = routes_file(
            folder,
            entry("gpt-*", "openai/gpt-*", api_base=gpt.url, api_key="sk-operator"),
            entry("*", "hosted_vllm/*", api_base=model.url, api_key="sk-operator"),
        )
        with Proxy(folder, "--routes", routes, "--window", 4096, "--one-tenant") as proxy:
            yield proxy, model, gpt


def test_the_operator_can_say_that_all_keys_are_one_tenant(one_tenant):
    assert "7741" in by_stored_history(App(*one_tenant[:2]), "sk-one")("sk-another")


def test_the_proxys_own_key_serves_only_the_stateless_routes(one_tenant):
    proxy, model, gpt = one_tenant
    for method, path in (("GET", "files"), ("DELETE", "files/a"), ("POST", "batches"), ("GET", "responses/resp_other")):
        for body in ({}, {"model": "gpt-5.6"}):
            assert proxy.http.request(method, f"/v1/{path}", json=body).status_code == 403
    assert not [path for server in (model, gpt) for _, path in server.requests if "files" in path or "resp_" in path]
    assert proxy.client.embeddings.create(model="any", input="Hello.").data
    own = proxy.client.responses.create(model="gpt-5.6", input="Hello.")
    assert proxy.http.get(f"/v1/responses/{own.id}").status_code != 403
