"""Tests which of a caller's headers go upstream."""

from dataclasses import replace

import pytest

from context_mode.formats import CHAT, MESSAGES
from context_mode.upstream.caller import Caller
from context_mode.upstream.route_file import load_routes

URL = "http://127.0.0.1:1/v1"
OWN, OPERATORS = (
    load_routes(None, URL, env).default_for(CHAT) for env in ({}, {"CONTEXT_MODE_UPSTREAM_KEY": "operators"})
)
LABELS = {"x-request-id": "r", "helicone-property-team": "t", "traceparent": "00-1", "x-litellm-trace-id": "l"}
STEERING = {"helicone-target-url": "u", "x-portkey-config": "c", "x-litellm-api-key": "k", "x-unheard-of": "x"}
NEVER = {"x-context-user": "ann", "cookie": "a=b", "host": "h", "content-encoding": "gzip", "origin": "o", "x-hop": "h"}
GIVEN = LABELS | STEERING | NEVER | {"connection": "close, X-Hop", "authorization": "Bearer mine"}


@pytest.mark.parametrize("format", [CHAT, MESSAGES], ids=["as it came", "through the bridge"])
def test_with_its_own_key_a_callers_end_to_end_headers_go_along(format):
    sent = Caller.of(GIVEN, format=format).headers_for(OWN, CHAT)
    assert sent == LABELS | STEERING | {"authorization": "Bearer mine", "via": "1.1 context-mode"}


@pytest.mark.parametrize(
    ("route", "forward_key", "key"),
    [(OPERATORS, True, "Bearer operators"), (OPERATORS, False, "Bearer operators"), (OWN, False, None)],
)
def test_with_the_operators_key_or_a_client_key_only_labels_do(route, forward_key, key):
    sent = Caller.of(GIVEN, forward_key).headers_for(route)
    assert sent.pop("authorization", None) == key
    assert sent == LABELS | {"via": "1.1 context-mode"}


def test_an_idempotency_key_goes_with_one_body_only():
    caller = replace(Caller.of({"Idempotency-Key": "once"}), body=b"given")
    bodies = [b"given", b"rewritten", b"summary", b"rewritten", None]
    keys = [caller.headers_for(OWN, CHAT, body).get("idempotency-key") for body in bodies]
    assert (keys[0], len(set(keys[:3])), keys[3], keys[4]) == ("once", 3, keys[1], None)


def test_a_query_that_could_steer_a_gateway_goes_only_with_the_callers_key():
    caller = Caller.of({}, query="beta=true&model=dearer")
    assert [caller.query_for(route, CHAT) for route in (OWN, OPERATORS)] == ["beta=true&model=dearer", "beta=true"]
