"""Points at the proxy any program that reads the variables of the official SDKs or of LiteLLM."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from context_mode.cli.run.clients.client import ClientProgram, Launch

OPENAI = "openai"
ANTHROPIC = "anthropic"
OWN_SERVERS = {OPENAI: "https://api.openai.com/v1", ANTHROPIC: "https://api.anthropic.com/v1"}
VARIABLES = {OPENAI: ("OPENAI_BASE_URL", "OPENAI_API_BASE"), ANTHROPIC: ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE")}


class Generic(ClientProgram):
    @property
    def endpoints(self) -> Sequence[str]:
        return [OPENAI, ANTHROPIC]

    def upstream(self, endpoint: str) -> str:
        return upstream_of(endpoint, next(filter(None, map(self.environ.get, VARIABLES[endpoint])), None))

    def launch(self, proxies: Mapping[str, str], scratch: Path) -> Launch:
        variables = dict.fromkeys(VARIABLES[OPENAI], f"{proxies[OPENAI]}/v1")
        for name in VARIABLES[ANTHROPIC]:
            # Anthropic's SDKs add the /v1 and Vercel's does not. A value that was set shows which kind this program is.
            has_version = self.environ.get(name, "").rstrip("/").endswith("/v1")
            variables[name] = proxies[ANTHROPIC] + ("/v1" if has_version else "")
        return Launch(self.arguments, variables)


def upstream_of(provider: str, base_url: object) -> str:
    """Turns a client's base URL for that provider, or the lack of one, into the form that --upstream takes."""
    if not base_url:
        return OWN_SERVERS[provider]
    url = str(base_url).strip().rstrip("/")
    return f"{url.removesuffix('/v1/messages').removesuffix('/v1')}/v1" if provider == ANTHROPIC else url
