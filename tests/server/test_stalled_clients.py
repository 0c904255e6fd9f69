"""A client that goes quiet is let go. One that is only slow, or waits for a slow model, is not."""

import json
import socket
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, HTTPResponse

import psutil
import pytest

from tests.support.conversations import user
from tests.support.loopback import eventually
from tests.support.model import Delay, Raw, ScriptedModel
from tests.support.proxy import ADMIN_KEY, Proxy

STALL_SECONDS = 1
# More than the sockets on the way can hold.
FLOOD = 24_000_000


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="module")
def proxy(model, tmp_path_factory):
    flags = ["--upstream", model.url, "--window", 4096, "--stall-timeout", f"{STALL_SECONDS}s", "--timeout", "5s"]
    with Proxy(tmp_path_factory.mktemp("stalled"), *flags) as proxy:
        yield proxy


@pytest.fixture
def client(proxy):
    with socket.create_connection(("127.0.0.1", proxy.port), timeout=30) as client:
        yield client


def head(length, path="/v1/chat/completions"):
    lines = [f"POST {path} HTTP/1.1", "Host: 127.0.0.1", "Content-Type: application/json"]
    lines += [f"Authorization: Bearer {ADMIN_KEY}", f"Content-Length: {length}"]
    return "\r\n".join([*lines, "", ""]).encode()


def chat(**fields):
    return json.dumps({"model": "scripted", "messages": [user("Hello.")], **fields}).encode()


def response_of(client):
    with closing(HTTPResponse(client)) as response:
        response.begin()
        return response.status, response.read()


def is_held(proxy, client):
    port = client.getsockname()[1]
    return any(held.raddr and held.raddr.port == port for held in psutil.Process(proxy.process.pid).net_connections())


def test_a_body_that_stops_is_refused_and_its_connection_closed(proxy):
    paths = ["/v1/chat/completions", "/v1/messages", "/v1/embeddings", "/context/knowledge/default/documents"]
    with ExitStack() as stack:
        clients = [stack.enter_context(socket.create_connection(("127.0.0.1", proxy.port), 30)) for _ in paths]
        for client, path in zip(clients, paths, strict=True):
            client.sendall(head(1000, path) + b"{" * 10)
        for client in clients:
            status, body = response_of(client)
            assert status == 408 and "stopped after 10 bytes" in json.loads(body)["error"]["message"]
            assert client.recv(1) == b""


def test_a_body_that_trickles_for_ever_is_let_go(proxy, client):
    client.sendall(head(100_000))

    def trickle():
        with suppress(OSError):
            client.sendall(b" ")
            return False
        return True

    eventually(trickle, 30)


def test_headers_that_never_end_are_let_go(client):
    client.sendall(head(10)[:-2])
    with suppress(ConnectionResetError):
        assert client.recv(1) == b""


def test_a_client_that_reads_nothing_of_a_whole_answer_is_dropped(proxy, model, client):
    model.script = lambda call: "x" * FLOOD
    client.sendall(head(len(chat())) + chat())
    assert client.recv(12) == b"HTTP/1.1 200"
    eventually(lambda: not is_held(proxy, client), 30)


def test_a_client_that_reads_nothing_of_a_stream_is_dropped_and_its_call_ended(proxy, model, client):
    event = "data: " + json.dumps({"choices": [{"index": 0, "delta": {"content": "x" * 8000}}]}) + "\n\n"
    model.script = lambda call: Raw(200, event * (FLOOD // len(event)), {"content-type": "text/event-stream"})
    client.sendall(head(len(chat(stream=True))) + chat(stream=True))
    assert client.recv(12) == b"HTTP/1.1 200"
    eventually(lambda: not is_held(proxy, client), 30)
    eventually(lambda: "status=499" in proxy.log)


def test_a_slow_upload_is_served(model, client):
    model.script = lambda call: "Noted."
    body = chat()
    client.sendall(head(len(body)))
    for at in range(0, len(body), 10):
        client.sendall(body[at : at + 10])
        time.sleep(STALL_SECONDS / 5)
    assert response_of(client)[0] == 200


def test_waiting_for_the_model_or_between_requests_is_no_stall(proxy, model):
    model.script = lambda call: Delay(1.5 * STALL_SECONDS)
    with closing(HTTPConnection("127.0.0.1", proxy.port)) as connection:
        connection.request("POST", "/v1/chat/completions", chat(), {"Content-Type": "application/json"})
        assert b"Noted." in connection.getresponse().read()
        time.sleep(1.5 * STALL_SECONDS)
        connection.request("GET", "/healthz")
        assert connection.getresponse().status == 200
