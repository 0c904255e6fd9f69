"""With client keys, all tenants share the provider's account, and so whatever it holds."""

import anthropic
import openai
import pytest
import yaml

from tests.support.anthropic import KEY, ScriptedAnthropic
from tests.support.gateways import entry, routes_file
from tests.support.proxy import Proxy
from tests.support.responses import ScriptedResponses
from tests.support.talks import TALKS

KEYS = {"north": "north-key-0123456789", "south": "south-key-0123456789"}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("holdings")
    keys = folder / "keys.yaml"
    keys.write_text(yaml.safe_dump({"keys": [{"key": key, "tenant": tenant} for tenant, key in KEYS.items()]}))
    with ScriptedResponses() as gpt, ScriptedAnthropic() as claude:
        routes = routes_file(folder, entry("claude", "anthropic/claude-opus-5-5", api_base=claude.url, api_key=KEY))
        with Proxy(folder, "--upstream", gpt.url, "--routes", routes, "--keys", keys) as proxy:
            yield proxy, gpt, claude


def test_a_client_key_is_taken_from_x_api_key_and_goes_no_further(running):
    proxy, _, claude = running
    assert TALKS["messages"](proxy, model="claude", key=KEYS["north"]).say("Hello").text == "Noted."
    assert KEYS["north"] not in str(claude.calls[-1].headers)
    body = {"model": "claude", "max_tokens": 10, "messages": [{"role": "user", "content": "Hello"}]}
    assert proxy.http.post("/v1/messages", json=body, headers={"x-api-key": KEYS["north"]}).status_code == 200
    assert KEYS["north"] not in str(claude.calls[-1].headers)
    with pytest.raises(anthropic.AuthenticationError) as raised:
        TALKS["messages"](proxy, model="claude", key=KEY).say("Hello")
    assert raised.value.body["error"]["type"] == "authentication_error"


@pytest.mark.parametrize("stream", [False, True])
def test_a_tenant_may_cite_what_it_was_given_and_no_other_may(running, stream):
    proxy, gpt, _ = running
    north, south = (proxy.client.with_options(api_key=key).responses for key in KEYS.values())
    reply = north.create(model="m", input="Hello", stream=stream)
    given = list(reply)[-1].response if stream else reply
    item = given.output[0].id
    uses = [
        lambda client: client.create(model="m", input="More", previous_response_id=given.id),
        lambda client: client.create(model="m", input=[{"type": "item_reference", "id": item}]),
        lambda client: client.create(model="m", input=[{"id": item}]),
        lambda client: client.compact(model="m", input="More", previous_response_id=given.id),
        lambda client: client.input_tokens.count(model="m", input="More", previous_response_id=given.id),
        lambda client: client.retrieve(given.id),
        lambda client: client.cancel(given.id),
    ]
    seen = len(gpt.requests)
    for use in uses:
        with pytest.raises(openai.PermissionDeniedError, match="was not given to this key"):
            use(south)
    assert len(gpt.requests) == seen
    for use in uses:
        use(north)
    assert not any(key in str(call.headers) for call in gpt.calls for key in KEYS.values())


@pytest.mark.parametrize(
    "fields",
    [{"conversation": "conv_1"}, {"conversation": {"id": "conv_1"}}, {"input": [{"type": "reasoning", "id": "rs_0"}]}],
)
def test_what_was_not_given_out_here_cannot_be_cited(running, fields):
    with pytest.raises(openai.PermissionDeniedError):
        running[0].client.with_options(api_key=KEYS["north"]).responses.create(
            **{"model": "m", "input": "Hi", **fields}
        )


def test_an_id_that_a_compaction_repeats_does_not_become_the_tenants(running):
    proxy, gpt, _ = running
    north = proxy.client.with_options(api_key=KEYS["north"]).responses
    gpt.pages["/v1/responses/compact"] = lambda call: {"id": "resp_compacted", "output": call.body["input"]}
    try:
        north.compact(model="m", input=[{"type": "message", "id": "msg_of_another", "role": "user", "content": "Hi"}])
    finally:
        del gpt.pages["/v1/responses/compact"]
    with pytest.raises(openai.PermissionDeniedError):
        north.create(model="m", input=[{"type": "item_reference", "id": "msg_of_another"}])


@pytest.mark.parametrize("whom", ["users/ann", "sessions/{session}"])
def test_the_ids_of_a_deleted_conversation_can_no_longer_be_cited(running, whom):
    proxy, _, _ = running
    responses = proxy.client.with_options(api_key=KEYS["north"]).responses
    hers = {"X-Context-User": "ann", **({} if whom == "users/ann" else {"X-Context-Session": "trip"})}
    opened = responses.with_raw_response.create(model="m", input="Hello", extra_headers=hers)
    first, other = opened.parse(), responses.create(model="m", input="Hello", extra_headers={"X-Context-User": "bob"})
    second = responses.create(model="m", input="More", previous_response_id=first.id, extra_headers=hers)
    path = whom.format(session=opened.headers["x-context-session"])
    assert proxy.admin.delete(path, params={"tenant": "north"}).is_success
    for given in (first, second):
        with pytest.raises(openai.PermissionDeniedError):
            responses.create(model="m", input="More", previous_response_id=given.id)
    assert responses.create(model="m", input="More", previous_response_id=other.id)
