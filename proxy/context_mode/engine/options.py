"""What a request says about itself outside its body."""

from dataclasses import dataclass, field

from context_mode.context.errors import RequestError
from context_mode.context.policy import Mode
from context_mode.upstream.gateway import Caller

DEFAULT_TENANT = "default"


@dataclass(frozen=True)
class Options:
    tenant: str = DEFAULT_TENANT
    person: str = ""
    project: str = ""
    session: str = ""
    """The client's name for the session."""
    resume: str = ""
    mode: Mode | None = None
    policy: str = ""
    allowed_policies: tuple[str, ...] = ()
    """Empty allows all."""
    caller: Caller = field(default_factory=Caller)


def mode_named(name: str) -> Mode:
    try:
        return Mode(name.strip().lower())
    except ValueError:
        raise RequestError(f"There is no mode {name!r}; the modes are {', '.join(Mode)}.", code="no_mode") from None
