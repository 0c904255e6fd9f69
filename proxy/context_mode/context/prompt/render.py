"""Builds every outgoing history, in any format.

It adds no turn and reorders none: blocks go in front of real user messages, and only the client's own
system text and the policy's rules ever have the system role.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from context_mode.context.prompt.tail import Tail
from context_mode.context.transcript import Transcript
from context_mode.formats.content import SEPARATOR
from context_mode.formats.entries import entry_of, is_setting, read_message
from context_mode.formats.message import Json

Placed = tuple[int | None, Json]


@dataclass(frozen=True)
class Prompt:
    system: list[Json]
    history: list[Placed]
    """Each entry with its position; None for a head that stands alone, and for what lasts of folded messages."""
    changed: bool

    @property
    def messages(self) -> list[Json]:
        return [*self.system, *(entry for _, entry in self.history)]

    def count_before(self, position: int | None) -> int:
        """Counts the entries before the one at `position`, or all of them for None."""
        before = takewhile(lambda placed: position is None or placed[0] != position, self.history)
        return len(self.system) + sum(1 for _ in before)


def rules_text(rules: Sequence[str]) -> str:
    return "Rules that always apply:\n" + "\n".join(f"- {rule}" for rule in rules) if rules else ""


def blocks_position(transcript: Transcript, tail: Tail) -> int | None:
    """Returns the message that takes what is brought for the newest question: that question, or else the task."""
    return transcript.question if transcript.question in tail.positions else first_user(transcript, tail)


def first_user(transcript: Transcript, tail: Tail) -> int | None:
    return next((at for at in tail.positions if at >= tail.opening and transcript.messages[at].role == "user"), None)


def render(
    transcript: Transcript,
    tail: Tail,
    head: str = "",
    brought: Mapping[int, str] | None = None,
    system_additions: Sequence[str] = (),
    reasoning_from: int = 0,
    after_task: str = "",
) -> Prompt:
    """Builds the prompt. `brought` has blocks by their question. Signed reasoning before `reasoning_from` goes."""
    system = list(transcript.raw_system)
    if added := SEPARATOR.join(filter(None, system_additions)):
        system[-1:] = [entry_of(system[-1]).appended(added) if system else {"role": "system", "content": added}]
    kept = {at: tail.shortened.get(at) or transcript.raw[at] for at in tail.positions}
    stale = [at for at in tail.positions if at < reasoning_from and transcript.messages[at].signed]
    for at in stale:
        if (rest := entry_of(kept[at]).without_reasoning()) is None:
            del kept[at]
        else:
            kept[at] = rest
    for at, blocks in (brought or {}).items():
        kept[at] = entry_of(kept[at]).prefixed(blocks)
    opening: list[Placed] = []
    if head and (first := first_user(transcript, tail)) is not None:
        kept[first] = entry_of(kept[first]).prefixed(head)
        kept[first] = entry_of(kept[first]).appended(after_task) if after_task else kept[first]
    elif head:
        # An agent whose task is in its system text has no user message to carry the head.
        opening = [(None, {"role": "user", "content": head})]
    edits = (any(system_additions), tail.shortened, len(kept) < len(transcript), head, brought, stale)
    return Prompt(system, _with_lasting([*opening, *kept.items()], tail.lasting), any(edits))


def _with_lasting(history: list[Placed], lasting: Sequence[Json]) -> list[Placed]:
    """Puts back what lasts of folded messages: a provider's compaction first, and a setting after the user's words."""
    if not lasting:
        return history
    opening: list[Placed] = [(None, entry) for entry in lasting if not is_setting(entry)]
    settings: list[Placed] = [(None, entry) for entry in lasting if is_setting(entry)]
    users = list(takewhile(lambda placed: entry_of(placed[1]).role == "user", history))
    rest = history[len(users) :]
    if settings and rest and (merged := entry_of(settings[-1][1]).merged_with(rest[0][1])):
        settings[-1] = (rest.pop(0)[0], merged)
    return [*opening, *users, *settings, *rest]


def within_bytes(transcript: Transcript, tail: Tail, limit: int | None) -> Tail:
    """Leaves out old attachments until the rest fit the limit, many at a time so that the cache is seldom missed."""
    if limit is None:
        return tail
    messages, stride = {at: tail.message_at(transcript, at) for at in tail.positions}, max(1, limit // 2)
    excess = math.ceil((sum(message.media_bytes for message in messages.values()) - limit) / stride) * stride
    shortened, sizes = dict(tail.shortened), dict(tail.sizes)
    for at, message in messages.items():
        if excess > 0 and message.attachments and at < transcript.answered_length:
            text = f"{message.text}\n[Left out to keep the request small: {', '.join(message.attachments)}]".lstrip()
            shortened[at] = entry_of(shortened.get(at) or transcript.raw[at]).with_text(text, attachments=0)
            sizes[at] = read_message(shortened[at]).size(transcript.tokenizer)
            excess -= message.media_bytes
    return tail if shortened == tail.shortened else replace(tail, shortened=shortened, sizes=sizes)
