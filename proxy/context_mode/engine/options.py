"""Holds what a request says about itself outside its body, and chooses its policy and mode."""

from dataclasses import dataclass, field
from typing import NamedTuple

from context_mode.context.policy import Mode, Policy
from context_mode.engine.policies import DEFAULT, Policies
from context_mode.errors import RequestError
from context_mode.sessions.credentials import WHOLE_TENANT
from context_mode.sessions.histories import HistoryPart
from context_mode.sessions.keys import DEFAULT_TENANT, Identity
from context_mode.upstream.caller import Caller


class Choice(NamedTuple):
    policy_name: str
    policy: Policy
    mode: Mode


@dataclass(frozen=True)
class Options:
    tenant: str = DEFAULT_TENANT
    credential: str = WHOLE_TENANT
    """The id of the caller's provider key, where callers have not been declared one tenant."""
    person: str = ""
    project: str = ""
    session: str = ""
    """The client's name for the session."""
    resume: str = ""
    remembers: bool = True
    """False keeps this conversation out of the person's memory, both ways."""
    history_part: HistoryPart = HistoryPart.ANY_PART
    mode: Mode | None = None
    shadow: bool = False
    """The request has gone unchanged, and is prepared only for the record."""
    policy: str = ""
    allowed_policies: tuple[str, ...] = ()
    """If it is empty, all are allowed."""
    caller: Caller = field(default_factory=Caller)

    @property
    def identity(self) -> Identity:
        return Identity(self.tenant, self.person, self.credential, self.session)

    def choose(self, policies: Policies, model: str) -> Choice:
        """Returns the policy and the mode, as far as the caller may choose them."""
        name, policy = policies.choose(self.policy, model)
        if (allowed := self.allowed_policies) and name not in allowed:
            if self.policy:
                problem = f"This key may use only the policies {', '.join(allowed)}."
                raise RequestError(problem, code="policy_forbidden", status=403)
            name, policy = policies.choose(DEFAULT if DEFAULT in allowed else allowed[0], model)
        if self.mode not in {None, policy.mode} and not policy.allow_mode_header:
            problem = f"The policy {name!r} fixes the mode at {policy.mode}. Leave X-Context-Mode out."
            raise RequestError(problem, code="mode_forbidden", status=403)
        return Choice(name, policy, self.mode or policy.mode)

    def check_history_is_stored(self, policy: Policy, *, is_managed: bool) -> None:
        """Refuses a request that counts on a stored history where none is kept. The model would get a bare message."""
        if self.history_part is HistoryPart.ANY_PART:
            return
        needs = f"X-Context-History: {self.history_part} needs"
        if not self.session:
            raise RequestError(f"{needs} the session's name. Send it as X-Context-Session.", code="session_missing")
        if not policy.memory.whole_history:
            advice = "Send X-Context-Policy: memory, or set memory.whole_history and a retention above 0."
            raise RequestError(f"{needs} a policy that keeps histories. {advice}", code="history_not_stored")
        if not is_managed:
            advice = "Modes off and shadow send a request as it came, so choose another or send the whole history."
            raise RequestError(f"{needs} a mode that manages the history. {advice}", code="history_not_stored")


def mode_named(name: str) -> Mode:
    try:
        return Mode(name.strip().lower())
    except ValueError:
        raise RequestError(f"There is no mode {name!r}; the modes are {', '.join(Mode)}.", code="no_mode") from None
