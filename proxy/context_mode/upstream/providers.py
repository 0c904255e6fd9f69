"""Knows each provider's name and key variable, and whether it can be relayed, without importing LiteLLM."""

import json
import re
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

HOSTED_RELAYS: Mapping[str, str] = {
    "openai": "https://api.openai.com/v1",
    "cerebras": "https://api.cerebras.ai/v1",
    "deepinfra": "https://api.deepinfra.com/v1/openai",
    "deepseek": "https://api.deepseek.com/v1",
    "groq": "https://api.groq.com/openai/v1",
    "moonshot": "https://api.moonshot.ai/v1",
    "openrouter": "https://openrouter.ai/api/v1",
    "sambanova": "https://api.sambanova.ai/v1",
    "together_ai": "https://api.together.xyz/v1",
    "xai": "https://api.x.ai/v1",
}
OLLAMA = frozenset({"ollama", "ollama_chat"})
SELF_HOSTED = OLLAMA | {"hosted_vllm", "openai_like", "custom_openai", "litellm_proxy", "lm_studio", "llamafile"}
NEED_KEY = frozenset({*HOSTED_RELAYS, "anthropic", "gemini", "mistral"})
NATIVE_FORMATS = {"messages": ("openrouter",), "responses": ("openai", "openrouter", "xai")}
"""The hosted relays that speak each format beside chat."""

_OTHER_KEY_VARIABLES: Mapping[str, tuple[str, ...]] = {
    "gemini": ("GOOGLE_API_KEY",),
    "together_ai": ("TOGETHERAI_API_KEY", "TOGETHER_API_KEY"),
    "fireworks_ai": ("FIREWORKS_API_KEY",),
    "perplexity": ("PERPLEXITYAI_API_KEY",),
    "cohere_chat": ("COHERE_API_KEY",),
}
_HOSTS: Mapping[str, str] = {
    "api.anthropic.com": "anthropic",
    "api.mistral.ai": "mistral",
    "api.minimax.io": "minimax",
    "api.moonshot.cn": "moonshot",
    "api.z.ai": "zai",
    "dashscope.aliyuncs.com": "dashscope",
    "dashscope-intl.aliyuncs.com": "dashscope",
    "generativelanguage.googleapis.com": "gemini",
} | {urlsplit(url).netloc: provider for provider, url in HOSTED_RELAYS.items()}
_BARE_NAME = re.compile(
    r"(?P<openai>gpt-(?!oss)|chatgpt-|o\d(?:-|$)|ft:|text-embedding-[3a]|whisper-1|tts-|dall-e|omni-moderation|sora-)"
    r"|(?P<anthropic>claude-)|(?P<gemini>gemini-)|(?P<deepseek>deepseek-[^:]*$)|(?P<xai>grok-)|(?P<cohere_chat>command-)"
)


def litellm_file(name: str) -> Path:
    litellm = find_spec("litellm")
    assert litellm and litellm.origin
    return Path(litellm.origin).parent / name


@cache
def provider_names() -> frozenset[str]:
    listed = json.loads(litellm_file("provider_endpoints_support_backup.json").read_bytes())["providers"]
    compatible = json.loads(litellm_file("llms/openai_like/providers.json").read_bytes())
    built_in = (path.name for path in litellm_file("llms").iterdir() if path.name[0] != "_" and not path.suffix)
    return SELF_HOSTED.union(listed, compatible, built_in, _OTHER_KEY_VARIABLES, ["vertex_ai_beta", "sagemaker_nova"])


def split_model(name: str) -> tuple[str, str]:
    """Returns the provider and the model in a LiteLLM model name. The provider is empty if the name does not tell."""
    prefix, slash, rest = name.partition("/")
    if slash:
        return (prefix, rest) if prefix in provider_names() else ("", name)
    match = _BARE_NAME.match(name)
    return (match and match.lastgroup) or "", name


def key_variables(provider: str) -> tuple[str, ...]:
    return (f"{provider.upper().replace('-', '_')}_API_KEY", *_OTHER_KEY_VARIABLES.get(provider, ()))


def usual_key(provider: str, environ: Mapping[str, str]) -> str | None:
    return next(filter(None, (environ.get(name, "").strip() for name in key_variables(provider))), None)


def usual_base_url(provider: str, environ: Mapping[str, str]) -> str | None:
    given = environ.get(f"{provider.removesuffix('_chat').upper()}_API_BASE")
    return given or ("http://localhost:11434" if provider in OLLAMA else HOSTED_RELAYS.get(provider))


def messages_url(base_url: str | None) -> str:
    """Returns the base URL for Messages. LiteLLM takes Anthropic's address with or without its path."""
    parts = urlsplit(base_url or "https://api.anthropic.com")
    return parts._replace(path=parts.path.removesuffix("/messages").removesuffix("/v1") + "/v1").geturl()


def provider_at(url: str) -> str | None:
    return _HOSTS.get(urlsplit(url).hostname or "")
