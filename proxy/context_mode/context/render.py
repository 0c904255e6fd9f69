"""The one builder of outgoing arrays.

It adds no turn and reorders none: blocks go in front of real user messages, and only the client's own
system text and the policy's rules ever have the system role.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from context_mode.context.head import SEPARATOR, Head
from context_mode.context.message import Json
from context_mode.context.tail import Tail
from context_mode.context.transcript import Transcript


@dataclass(frozen=True)
class Prompt:
    messages: list[Json]
    positions: list[int | None]
    """Where each message comes from; None for system text, and for a head that stands alone."""
    stable: int
    """How many leading messages the next turn will repeat."""
    changed: bool


def rules_text(rules: Sequence[str]) -> str:
    return "Rules that always apply:\n" + "\n".join(f"- {rule}" for rule in rules) if rules else ""


def render(transcript: Transcript, tail: Tail, head: Head, brought: str, system_additions: Sequence[str]) -> Prompt:
    """`brought` holds the blocks that are meant for the newest question alone."""
    system = _system(transcript.raw_system, SEPARATOR.join(filter(None, system_additions)))
    kept = {at: tail.shortened.get(at) or transcript.raw[at] for at in tail.positions}
    users = [at for at in kept if transcript.messages[at].role == "user"]
    stable = len(system) + len(kept)
    if users and brought:
        kept[users[-1]] = _prefixed(kept[users[-1]], brought)
        stable = len(system) + list(kept).index(users[-1])
    if users and head.text:
        kept[users[0]] = _prefixed(kept[users[0]], head.text)
    elif head.text:
        # An agent whose task is in its system text has no user message to carry the head.
        system, stable = [*system, {"role": "user", "content": head.text}], stable + 1
    changed = bool(any(system_additions) or tail.shortened or len(kept) < len(transcript) or head.text or brought)
    return Prompt([*system, *kept.values()], [*(None for _ in system), *kept], stable, changed)


def _system(leading: Sequence[Json], addition: str) -> list[Json]:
    if not addition:
        return list(leading)
    if not leading:
        return [{"role": "system", "content": addition}]
    *earlier, last = leading
    content = last.get("content") or ""
    if isinstance(content, list):
        return [*earlier, last | {"content": [*content, {"type": "text", "text": addition}]}]
    return [*earlier, last | {"content": content + SEPARATOR + addition}]


def _prefixed(message: Json, blocks: str) -> Json:
    content = message.get("content") or ""
    if isinstance(content, list):
        return message | {"content": [{"type": "text", "text": blocks}, *content]}
    return message | {"content": blocks + SEPARATOR + content}
