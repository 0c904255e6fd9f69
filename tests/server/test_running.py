"""The server starts, reloads its policies, keeps to its limits and stops without losing anything."""

import asyncio
import json
import resource
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import httpx
import psutil
import pytest

from context_mode.engine.config import Config
from context_mode.errors import ConfigError
from context_mode.server import admin_api
from context_mode.server.app import create_app
from context_mode.server.config import ServerConfig
from context_mode.server.running import listen
from tests.support.app import App, write_policies
from tests.support.commands import invoke
from tests.support.conversations import SYSTEM, exchange, small_talk, user
from tests.support.loopback import eventually
from tests.support.model import Delay, ScriptedModel, Stall
from tests.support.proxy import ADMIN_KEY, Proxy, run_command

RULE = "Always quote prices without tax."
LONG = [SYSTEM, *exchange(RULE), *small_talk(60), user("Go on.")]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("running")
    policies = write_policies(folder / "policies", mine={"mode": "full"})
    with (
        ScriptedModel() as model,
        Proxy(folder, "--upstream", model.url, "--window", 4096, "--policies", policies) as proxy,
    ):
        yield proxy, model


@pytest.fixture
def app(running):
    return App(*running)


def test_a_policy_reloads_on_change_and_a_bad_edit_keeps_the_old_one(app):
    def mode():
        return app.send([user("Hello.")], policy="mine").header("mode")

    path = app.proxy.folder / "policies" / "mine.yaml"
    assert mode() == "full"
    path.write_text("mode: retrieval")
    eventually(lambda: mode() == "retrieval")
    path.write_text("mdoe: compressed")
    eventually(lambda: "did you mean 'mode'" in app.proxy.log)
    assert mode() == "retrieval"
    path.write_text("mode: full")


def test_a_window_or_an_upstream_that_cannot_be_read_is_refused_with_the_fix(tmp_path):
    result = invoke("serve", "--window", "huge")
    assert result.exit_code != 0 and "128k" in result.stderr
    with pytest.raises(ConfigError, match="http"):
        create_app(ServerConfig(Config(data_dir=tmp_path, upstream="localhost")))


def test_a_port_in_use_is_named_without_a_traceback(app, tmp_path):
    result = run_command("serve", "--port", app.proxy.port, "--data-dir", tmp_path)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert f"Cannot listen on 127.0.0.1:{app.proxy.port}" in result.stderr


def test_the_process_connects_to_nothing_but_its_upstream_and_its_own_chroma(app):
    app.send(LONG)
    app.proxy.http.get("/readyz")
    proxy = psutil.Process(app.proxy.process.pid)
    connections = [each for process in (proxy, *proxy.children()) for each in process.net_connections()]
    listening = {tuple(each.laddr) for each in connections if each.status == psutil.CONN_LISTEN}
    assert {host for host, _ in listening} == {"127.0.0.1"}
    outgoing = {tuple(each.raddr) for each in connections if each.raddr and each.laddr not in listening} - listening
    assert outgoing == {("127.0.0.1", int(app.model.origin.rpartition(":")[2]))}


def test_a_body_past_a_limit_is_refused_under_a_memory_cap(app):
    app.send(LONG)
    process = psutil.Process(app.proxy.process.pid)
    process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + 600 * 2**20, resource.RLIM_INFINITY))
    try:
        with socket.create_connection(("127.0.0.1", app.proxy.port)) as client:
            client.sendall(b"POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\nContent-Length: 9999999999\r\n\r\n")
            assert client.recv(64).startswith(b"HTTP/1.1 413")
        bodies = {
            413: [(b" " * 2**20 for _ in range(130)), b"[" + b"[]," * 20_000_000 + b"[]]"],
            400: [b"[" * 3_000_000, json.dumps({"model": "m", "messages": [user("a")] * 100_001})],
        }
        for status, contents in bodies.items():
            for body in contents:
                assert app.proxy.http.post("/v1/chat/completions", content=body).status_code == status
    finally:
        process.rlimit(resource.RLIMIT_DATA, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    assert app.send(LONG).text == "Noted."


def test_kill_9_in_the_middle_of_a_compaction_loses_nothing_acknowledged(app):
    short = [*LONG[:9], user("Go on.")]
    session = app.send(short).header("session")
    assert app.proxy.admin.post(f"/sessions/{session}/pins", json={"text": "Sign as the front desk."}).is_success
    history = [*short[:-1], *exchange("Go on."), *small_talk(60, seed=5), user("More.")]
    compacted = app.send(history)
    app.summarise, paid = lambda call: Stall(), len(app.side_calls)
    longer = [*history[:-1], *exchange("More."), *small_talk(60, seed=6), user("Again.")]
    with ThreadPoolExecutor() as pool:
        interrupted = pool.submit(app.send, longer)
        eventually(lambda: len(app.side_calls) > paid)
        app.proxy.kill()
    assert interrupted.exception()
    app.proxy.start()
    again = app.send(history)
    assert again.call.body["messages"] == compacted.call.body["messages"]
    assert (RULE in again.prompt, "Sign as the front desk." in again.prompt) == (True, True)


def test_sigterm_lets_a_stream_finish(app):
    app.answer = lambda call: Delay(0, "one two three four five six", between=0.15)
    with ThreadPoolExecutor() as pool:
        streaming = pool.submit(app.send, [user("Count.")], stream=True)
        eventually(lambda: app.calls)
        app.proxy.process.send_signal(signal.SIGTERM)
    assert streaming.result().text == "one two three four five six"
    app.proxy.process.wait(30)
    app.proxy.start()
    assert app.proxy.admin.get(f"/requests/{streaming.result().header('request')}").status_code == 200


def test_the_log_in_a_file_gives_the_inspectors_address_without_its_key(app):
    line = next(line for line in app.proxy.log.splitlines() if "listening" in line)
    assert line.split()[-1] == f"inspector={app.proxy.origin}/ui" and ADMIN_KEY not in app.proxy.log


def test_a_client_can_connect_as_soon_as_the_address_is_announced():
    with listen(ServerConfig(port=0)) as listener, socket.create_connection(listener.getsockname()) as client:
        assert client.getpeername() == listener.getsockname()


async def test_first_calls_that_come_at_once_build_the_admin_api_once(tmp_path):
    transport = httpx.ASGITransport(create_app(ServerConfig(Config(data_dir=tmp_path, calls_models=False))))
    with patch.object(admin_api, "create_api", wraps=admin_api.create_api) as build:
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            answers = await asyncio.gather(*(client.get("/context/sessions") for _ in range(3)))
    assert ([answer.status_code for answer in answers], build.call_count) == ([401] * 3, 1)
