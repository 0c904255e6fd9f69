"""Sorts the settings of a pasted LiteLLM config that make no route. None that guards access is dropped in silence.

They are known by their paths, such as `general_settings.master_key`. Their values may be secrets, and are never shown.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from context_mode.errors import ConfigError

ACCEPTED = "context_mode_ignores"
"""The key under which the operator lists the guards that may go unenforced."""
MASTER_KEY_VARIABLE = "LITELLM_MASTER_KEY"

# LiteLLM adds settings all the time, so they are known by their words and not from a list.
_SIGN_IN = re.compile(r"custom_auth|enable_\w+_auth|litellm_jwtauth")
_GUARD = re.compile(
    r"(?:default_)?guardrails|policy_attachments|prompt_injection_params"
    r"|(?:max|provider|tag|model_max)_(?:end_)?(?:user_)?budget(?:_id|_config)?|\w*pm_limit"
    r"|allowed_(?:ips|routes|regions)|admin_only_routes|role_permissions|team_id"
    r"|(?:blocked|banned)(?:_\w+_list)?|block_requests\w*|enforced?_\w+|global_max_parallel_requests"
)
# Filters of content and of callers that are switched on by name, in a list of callbacks or checks.
_HOOK_LISTS = ("callbacks", "optional_pre_call_checks")
_GUARDING_HOOK = re.compile(r"guard|moderation|injection|presidio|secrets|banned|blocked|safety|limit", re.IGNORECASE)
_OFF: tuple[object, ...] = (None, False, "", [], {}, "false", "False")


@dataclass(frozen=True)
class Pasted:
    path: Path | None = None
    ignored: Sequence[str] = ()
    sign_ins: Sequence[str] = ()
    """Ways of knowing a caller that only LiteLLM has. Client keys can take their place."""
    master_key_name: str = ""
    master_key: str = field(default="", repr=False)
    """As written, so it may name an environment variable."""

    def refusal(self, names: Sequence[str], remedy: str) -> ConfigError:
        keys = ", ".join(dict.fromkeys(name.rpartition(".")[2] for name in names))
        return ConfigError(
            f"{self.path}: these settings guard access, and this proxy would not enforce them: {', '.join(names)}. "
            f"{remedy}. To start without them, remove them or add `{ACCEPTED}: [{keys}]` to the file."
        )


def read_pasted(path: Path, unused: dict[str, Any], accepted: Collection[str], variables: Mapping[str, str]) -> Pasted:
    """Sorts the unused settings, and raises `ConfigError` for a guard that nothing here can stand in for."""
    if MASTER_KEY_VARIABLE in variables:
        unused = unused | {f"environment_variables.{MASTER_KEY_VARIABLE}": variables[MASTER_KEY_VARIABLE]}
    in_force = {
        name: key.strip().lower().replace("-", "_")
        for name, value in unused.items()
        if value not in _OFF and name not in accepted and (key := name.rpartition(".")[2]) not in accepted
    }
    if guards := [name for name, key in in_force.items() if _is_guard(key, unused[name])]:
        raise Pasted(path).refusal(guards, "Leave them to a LiteLLM proxy that stays on the way to the model")
    sign_ins = [name for name, key in in_force.items() if _SIGN_IN.fullmatch(key)]
    # A misspelt master key counts, since it was meant to guard the proxy all the same.
    spellings = ["master_key", MASTER_KEY_VARIABLE.lower()]
    master = next((name for name, key in in_force.items() if get_close_matches(key, spellings, cutoff=0.9)), "")
    if (value := str(unused.get(master, ""))).startswith("os.environ/"):
        value = variables.get(value.removeprefix("os.environ/"), value)
    return Pasted(path, [name for name in unused if name not in (master, *sign_ins)], sign_ins, master, value)


def _is_guard(key: str, value: Any) -> bool:
    if key in _HOOK_LISTS:
        hooks = value if isinstance(value, list) else [value]
        return any(isinstance(hook, str) and _GUARDING_HOOK.search(hook) for hook in hooks)
    return bool(_GUARD.fullmatch(key))
