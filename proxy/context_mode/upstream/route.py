"""Describes the way to one model. All of it comes from the operator, but for a model's name under a wildcard."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

_OUTPUT_LIMITS = frozenset({"max_tokens", "max_completion_tokens"})


@dataclass(frozen=True, slots=True)
class Route:
    name: str
    """The name that the client asked for, or the fallback's."""
    model: str
    """The name sent upstream."""
    provider: str = "openai"
    """As LiteLLM spells it. Empty where LiteLLM is left to tell from the model's name."""
    base_url: str | None = None
    relay: bool = True
    window: int | None = None
    takes_caller_key: bool = False
    caller_vendor: str = ""
    """Where set, a caller's key is taken only in this vendor's formats: other clients hold another vendor's key."""
    caller_key_prefix: str = ""
    """A caller's key that starts so is the provider's own, and is used although the route has one."""
    native_urls: Mapping[str, str] = field(default_factory=dict, hash=False)
    """By format, where a provider whose chat is translated takes that format as it is."""
    timeout: float | None = None
    key: str | None = field(default=None, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """Every credential of this route, to be kept out of what is returned."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    params: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)
    """Defaults for a relayed body, or arguments for LiteLLM."""
    extra_body: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)
    """The only defaults for a body that is relayed in another format than chat."""
    info: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)
    """Prices and `base_model`, in the keys of LiteLLM's table."""

    @property
    def host(self) -> str:
        """Returns the host as it may be shown, with no password and no query."""
        return urlsplit(self.base_url).netloc.rpartition("@")[2] if self.base_url else self.provider or "litellm"

    @property
    def identity(self) -> str:
        """Returns the name under which what is learned about the model is shared."""
        return f"{self.host}{urlsplit(self.base_url or '').path}/{self.model}"

    @property
    def known_as(self) -> str:
        """Returns the model's usual name, where a deployment hides it."""
        return str(self.info.get("base_model", self.model))

    def params_for(self, body: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the route's defaults for the body.

        The body's output limit replaces the route's in either spelling, since a server refuses both at once.
        """
        replaced = _OUTPUT_LIMITS if any(map(body.get, _OUTPUT_LIMITS)) else frozenset()
        return {name: value for name, value in self.params.items() if name not in replaced}
