"""`context-mode run`, with a scripted client and a real proxy."""

import json
import re
import shlex
import signal
import socket
import sqlite3
import sys
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.anthropic import ScriptedAnthropic
from tests.support.browser import chromium, title_of
from tests.support.commands import invoke
from tests.support.conversations import small_talk, user
from tests.support.loopback import Stall, eventually
from tests.support.model import ScriptedModel
from tests.support.proxy import Proxy
from tests.support.servers import free_port

LONG_CHAT = [*small_talk(60), user("And owls?")]


def inspect_command(report):
    _, *words = shlex.split(re.search("open the session: (.+)", report)[1])
    return [sys.executable, "-m", "context_mode", *words]


def session_behind(link):
    address = urlsplit(link.strip())
    given = {name: value for name, (value,) in parse_qs(address.fragment).items()}
    url = f"http://{address.netloc}/context/sessions/{given['session']}"
    return httpx.get(url, headers={"authorization": f"Bearer {given['key']}"}, trust_env=False, timeout=60).json()


def test_a_client_keeps_its_streams_and_status_and_its_session_opens_after_the_run(runs):
    client = runs.script(f"ask({LONG_CHAT}); print(input().upper()); print('warning', file=sys.stderr); sys.exit(3)")
    done = runs.finish(client, "--window", "2048", typed="typed\n")

    assert (done.returncode, done.stdout) == (3, "TYPED\n")
    assert done.stderr.startswith("warning\n\ncontext-mode: 1 request, 1 compaction")
    counts = re.search(
        r"(\d+) sent against (\d+) without.*?calls? for (\d+) tokens", done.stderr.replace(",", ""), re.DOTALL
    )
    sent, alone, for_summaries = map(int, counts.groups())
    assert sent - for_summaries < 2048 and alone > 0
    assert re.search(r"\$[\d.]+, against about \$[\d.]+ without the proxy", done.stderr)
    (log,) = (runs.data_dir / "runs").iterdir()
    assert f"log: {log}" in done.stderr
    assert "status=200" in log.read_text()
    assert runs.processes() == []

    with runs.start(inspect_command(done.stderr)) as inspecting, chromium() as browser:
        link = inspecting.stdout.readline()
        assert session_behind(link)["policy"] == "coding-agent"
        page = browser.new_page()
        page.goto(link.strip())
        expect(title_of(page)).to_have_text(LONG_CHAT[0]["content"])
        assert "key=" not in page.url
        inspecting.send_signal(signal.SIGINT)


def test_each_base_url_becomes_an_upstream_that_gets_only_the_clients_key_and_no_web_proxy_is_asked(runs):
    client = runs.script(
        "print(os.environ['NO_PROXY'], ask()['x-context-mode'])\n"
        "body = {'model': 'other', 'messages': [{'role': 'user', 'content': 'Hi'}]}\n"
        "print(post(os.environ['ANTHROPIC_BASE_URL'] + '/v1/chat/completions', body)['x-context-mode'])"
    )
    with ScriptedModel() as second, ScriptedModel() as web_proxy:
        keys = {"CONTEXT_MODE_UPSTREAM_KEY": "sk-operator", "OPENAI_API_KEY": "sk-unused"}
        company = {"HTTP_PROXY": web_proxy.origin, "NO_PROXY": "intranet"}
        done = runs.finish(client, env={"ANTHROPIC_BASE_URL": second.origin, **keys, **company})

    assert (done.returncode, len(done.stdout.split())) == (0, 3)
    assert (done.stdout.split()[0], web_proxy.requests) == ("intranet,127.0.0.1", [])
    assert [call.body["model"] for call in runs.model.calls] == ["gpt-4o"]
    assert [call.body["model"] for call in second.calls] == ["other"]
    assert {call.headers["authorization"] for call in runs.model.calls + second.calls} == {"Bearer sk-client"}
    assert "context-mode: 2 requests" in done.stderr


def test_a_known_client_reaches_its_gateway_with_its_own_header_and_an_unlisted_model_gets_a_share(runs):
    body = {"model": "claude-opus-99", "max_tokens": 50, "messages": LONG_CHAT}
    _, script = runs.script(
        "url = json.loads(sys.argv[2])['env']['ANTHROPIC_BASE_URL']\n"
        f"post(url + '/v1/messages', {body}, **{{'gateway-key': 'g'}})"
    )
    (claude := runs.folder / "claude").write_text(f'#!/bin/sh\nexec "{sys.executable}" "{script}" "$@"')
    claude.chmod(0o700)
    with ScriptedAnthropic() as gateway:
        gateway.key = None
        settings = {"env": {"ANTHROPIC_BASE_URL": gateway.origin, "ANTHROPIC_CUSTOM_HEADERS": "Gateway-Key: g"}}
        (runs.folder / ".claude").mkdir()
        (runs.folder / ".claude/settings.json").write_text(json.dumps(settings))
        done = runs.finish([str(claude)], "--window", "2048")

    assert (done.returncode, gateway.faults, runs.model.requests) == (0, [], [])
    assert {call.headers["gateway-key"] for call in gateway.calls} == {"g"}
    # Either way the whole history is summarised once, so a single request costs about the same.
    assert 75 < int(re.search(r"about (\d+)% of that without the proxy", done.stderr)[1]) < 150
    assert "$" not in done.stderr
    assert "the client would have compacted its own history before 1 request" in done.stderr


def test_the_operators_upstream_policy_and_port_come_first_but_a_request_may_name_its_policy(runs):
    port = free_port()
    client = runs.script(
        "print(os.environ['OPENAI_BASE_URL'], flush=True); ask()\n"
        "ask([{'role': 'user', 'content': 'Other'}], **{'x-context-policy': 'long-writing'}); print(); input()"
    )
    with ScriptedModel() as chosen:
        words = runs.words(client, "--upstream", chosen.url, "--policy", "support", "--port", port)
        with runs.start(words, {"CONTEXT_MODE_ADMIN_KEY": "admin"}) as run:
            assert run.stdout.readline() == f"http://127.0.0.1:{port}/v1\n"
            run.stdout.readline()
            page = httpx.get(f"http://127.0.0.1:{port}/context/sessions", headers={"authorization": "Bearer admin"})
            run.communicate("\n")

    assert {row["title"]: row["policy"] for row in page.json()["sessions"]} == {
        "Hello": "support",
        "Other": "long-writing",
    }
    assert (len(chosen.calls), runs.model.calls) == (2, [])


def test_two_runs_and_a_server_share_a_data_folder_and_each_run_reports_its_own(runs):
    def client(requests):
        code = f"for n in range({requests}): ask([{{'role': 'user', 'content': f'Hi {{n}}'}}])\nprint(); input()"
        return runs.words(runs.script(code))

    server = Proxy(runs.folder, "--upstream", runs.model.url)
    env = {**server.env, "CONTEXT_MODE_PORT": str(server.port)}
    with runs.start(client(1), env) as first:
        first.stdout.readline()
        with server, runs.start(client(2), env) as second:
            second.stdout.readline()
            server.chat([user("Straight to the server")])
            reports = [run.communicate("\n")[1] for run in (first, second)]
            link = invoke(*inspect_command(reports[0])[3:], **env).stdout

            assert link.startswith(f"{server.origin}/ui#")
            assert session_behind(link)["title"] == "Hi 0"
            assert "Hi 1" in invoke("sessions", "list", "--data-dir", runs.data_dir, **env).stdout
    assert "context-mode: 1 request," in reports[0]
    assert "context-mode: 2 requests," in reports[1]


def test_documents_are_shared_by_an_open_inspect_a_server_and_a_run(runs):
    fact, question = "The ferry leaves at 07:40.", [user("When does the ferry leave?")]
    (runs.folder / "ferry.md").write_text(fact)
    server = Proxy(runs.folder, "--upstream", runs.model.url, "--window", 4096)
    with Proxy(runs.folder):
        pass  # It makes the store, without which `inspect` would not start.
    with runs.start(
        [sys.executable, "-m", "context_mode", "inspect", "--data-dir", runs.data_dir], server.env
    ) as inspect:
        inspect.stdout.readline()
        assert (
            invoke("knowledge", "add", runs.folder / "ferry.md", "--data-dir", runs.data_dir, **server.env).exit_code
            == 0
        )
        with server:
            assert server.chat(question).header("degraded") is None
        inspect.terminate()
    assert (
        runs.finish(runs.script(f"print(ask({question})['x-context-degraded'])"), "--policy", "default").stdout
        == "None\n"
    )
    assert [fact in call.text for call in runs.model.calls] == [True, True]
    eventually(lambda: not runs.processes())


def test_several_workers_add_to_one_report_and_all_end(runs):
    done = runs.finish(runs.script("for _ in range(4): ask()"), "--workers", 2)
    assert "context-mode: 4 requests," in done.stderr
    eventually(lambda: not runs.processes())


def test_a_command_that_is_not_found_gets_a_shells_status(runs):
    done = runs.finish_in_process(["no-such-agent"])
    assert done.exit_code == 127 and "There is no command 'no-such-agent'" in done.stderr


def test_a_command_that_cannot_run_gets_a_shells_status(runs):
    (runs.folder / "notes.txt").touch()
    done = runs.finish(["./notes.txt"])
    assert (done.returncode, runs.processes()) == (126, []) and "Permission denied" in done.stderr


@pytest.mark.parametrize("mistake", ["policy", "port", "store", "base URL"])
def test_a_proxy_that_cannot_start_says_why_and_the_client_is_not_started(runs, mistake):
    runs.data_dir.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags, env, said = {
            "policy": (["--policy", "coding-agnet"], {}, "did you mean 'coding-agent'?"),
            "port": (["--port", taken.getsockname()[1]], {}, "Cannot listen on"),
            "store": ([], {}, "format"),
            "base URL": ([], {"OPENAI_BASE_URL": "localhost"}, "base URL for openai is not a web address"),
        }[mistake]
        if mistake == "store":
            with closing(sqlite3.connect(runs.data_dir / "state.sqlite3")) as newer:
                newer.execute("PRAGMA user_version = 99")
        done = runs.finish_in_process(runs.script(f"open({str(runs.folder / 'started')!r}, 'w')"), *flags, env=env)

    assert done.exit_code == 1 and not (runs.folder / "started").exists()
    assert said in done.stderr
    assert "Traceback" not in done.stderr
    assert runs.processes() == []


def test_a_request_that_is_still_open_does_not_hold_up_the_end(runs):
    runs.model.script = lambda call: Stall()
    with runs.start(runs.words(runs.script("print(os.environ['OPENAI_BASE_URL']); input()"))) as run:
        port = urlsplit(run.stdout.readline()).port
        body = json.dumps({"model": "gpt-4o", "messages": [user("Hello")]})
        head = f"POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}\r\n\r\n"
        with socket.create_connection(("127.0.0.1", port)) as lingering:
            lingering.sendall((head + body).encode())
            eventually(lambda: runs.model.calls)
            run.communicate("\n", timeout=12)
    assert (run.returncode, runs.processes()) == (0, [])


def test_the_proxy_ends_when_the_run_is_killed(runs):
    with runs.start(runs.words(runs.script("print(os.getpid()); input()"))) as run:
        client = int(run.stdout.readline())
        run.kill()
        eventually(lambda: [process.pid for process in runs.processes()] == [client], seconds=30)


def test_a_proxy_that_dies_is_reported_and_the_status_is_still_the_clients(runs):
    with runs.start(runs.words(runs.script("print(); input(); sys.exit(5)"))) as run:
        run.stdout.readline()
        (proxy,) = (process for process in runs.processes() if "context_mode.server.sidecar" in process.cmdline())
        proxy.kill()
        eventually(lambda: proxy.status() == "zombie" and proxy.num_threads() == 1)
        _, report = run.communicate("\n")
    assert run.returncode == 5
    assert "no request was managed" in report
    assert "the proxy ended before the client did" in report
