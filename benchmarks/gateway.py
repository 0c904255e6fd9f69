"""Runs the two recipes of docs/providers.md with a real LiteLLM gateway: the proxy in front of it, and behind it.

python -m benchmarks.gateway

It installs the gateway with `uv`, outside the project, and runs it with dummy keys where only loopback can be reached.
"""

import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from benchmarks.agents import isolation
from benchmarks.report import flags, print_table
from tests.support.conversations import small_talk, user
from tests.support.loopback import eventually
from tests.support.model import ScriptedModel
from tests.support.proxy import Proxy, clean_environment
from tests.support.responses import ScriptedResponses

PACKAGE = "litellm[proxy]==1.108.22"
RECIPE = Path(__file__).parents[1] / "examples/litellm-gateway.yaml"
GATEWAY, KEY, WINDOW = "http://127.0.0.1:4000", "sk-gateway-0123456789abcdef", 4096
HISTORY = [user("Always quote ticket OPS-4471."), *small_talk(300)[1:], user("What about owls?")]
BODIES = {
    "chat/completions": {"messages": HISTORY},
    "messages": {"messages": HISTORY, "max_tokens": 100},
    "responses": {"input": HISTORY},
}


class ScriptedOpenAI(ScriptedModel):
    """It serves Responses too, as the gateway expects of OpenAI."""

    def __init__(self, window):
        super().__init__(window)
        self._responses = ScriptedResponses(window)
        self._responses.calls = self.calls

    async def serve(self, request, call):
        return await (self._responses if "responses" in request.path else super()).serve(request, call)


def install(folder):
    python = ["--python", folder / "bin/python"]
    subprocess.run(["uv", "venv", "-q", "--allow-existing", "--python", sys.executable, folder], check=True)
    subprocess.run(["uv", "pip", "install", "-q", *python, PACKAGE], check=True)


@contextmanager
def gateway(programs, folder, model_url):
    offline = {"LITELLM_OFFLINE_MODE": "true", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "HOME": str(folder)}
    env = clean_environment(LITELLM_MASTER_KEY=KEY, OPENAI_API_KEY="sk-dummy", MODEL_URL=model_url, **offline)
    command = [programs / "bin/litellm", "--config", RECIPE, "--host", "127.0.0.1", "--port", "4000"]

    def is_up():
        with suppress(httpx.TransportError):
            return httpx.get(f"{GATEWAY}/health/liveliness").is_success

    with subprocess.Popen(
        command, env=env, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            eventually(is_up, seconds=240)
            yield
        finally:
            process.terminate()


def rows(place, entrance, proxy, model):
    """A history far past the window must be answered, with its rule, and be filed under the caller's session."""
    for number, (path, body) in enumerate(BODIES.items()):
        for stream in False, True:
            session = f"{place}-{number}-{stream}".replace(" ", "-")
            headers = {"authorization": f"Bearer {KEY}", "x-context-session": session}
            model.calls.clear()
            reply = httpx.post(
                f"{entrance}/v1/{path}", json=body | {"model": "smart", "stream": stream}, headers=headers, timeout=120
            )
            is_answered = reply.is_success and "Noted" in reply.text and not model.faults
            is_kept = is_answered and "OPS-4471" in model.calls[-1].text
            with suppress(AssertionError):
                eventually(lambda session=session: proxy.admin.get(f"/sessions/{session}").is_success, seconds=3)
            is_filed = proxy.admin.get(f"/sessions/{session}").is_success
            problem = f"FAILED: {reply.status_code}, filed: {is_filed}, {model.faults} {reply.text[:200]}"
            yield [place, path, "streamed" if stream else "plain", "ok" if is_kept and is_filed else problem]


def main(programs, folder):
    with ScriptedOpenAI(WINDOW) as model:
        with (
            gateway(programs, folder, model.url),
            Proxy(folder / "front", "--upstream", f"{GATEWAY}/v1", "--window", WINDOW) as proxy,
        ):
            table = list(rows("in front", proxy.origin, proxy, model))
        with (
            Proxy(folder / "behind", "--upstream", model.url, "--window", WINDOW) as proxy,
            gateway(programs, folder, proxy.url),
        ):
            table += rows("behind", GATEWAY, proxy, model)
    print_table(["proxy", "path", "form", "result"], table)
    return any(row[-1] != "ok" for row in table)


if __name__ == "__main__":
    parser = flags(__doc__)
    parser.add_argument("--programs", type=Path, default=isolation.DEFAULT_FOLDER.with_name("gateway"))
    programs = parser.parse_args().programs.absolute()
    if not isolation.is_isolated():
        install(programs)
        isolation.restart_isolated("--programs", str(programs))
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(programs, Path(folder)))
