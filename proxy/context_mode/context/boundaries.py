"""Says where a cut is legal.

A cut at a legal place leaves a tail that opens with a user message and holds only whole call-and-result units.
"""

from collections.abc import Sequence

from context_mode.context.agent.tasks import continues_task, task_before
from context_mode.context.policy import AgentSettings
from context_mode.context.speakers.kinds import Kind, kind_at
from context_mode.context.tail import Cut
from context_mode.context.transcript import Transcript
from context_mode.formats.entries import forbidden_places
from context_mode.formats.message import Message
from context_mode.text.pauses import pausing

# How far back the work that a reply closes may lie, behind a few short exchanges.
CLOSING_MESSAGES = 8


def opens_turn(messages: Sequence[Message], at: int) -> bool:
    """A person speaks, and not only to urge an agent on."""
    return messages[at].role == "user" and kind_at(messages, at) is Kind.SPEECH and not continues_task(messages, at)


def legal_places(transcript: Transcript, after: int = 0) -> list[int]:
    """Before a user's own message, or before any later step of the assistant's, where the format allows it."""
    messages = transcript.messages
    first_user = next((at for at, message in enumerate(messages) if message.role == "user"), 0)
    forbidden = forbidden_places(transcript.raw, after)
    return [
        at
        for at in pausing(range(max(after + 1, first_user), len(messages)))
        if at not in forbidden
        and (opens_turn(messages, at) or (messages[at].role == "assistant" and not opens_turn(messages, at - 1)))
    ]


def cut_at(transcript: Transcript, place: int, settings: AgentSettings) -> Cut:
    """A cut inside a tool loop keeps the message that set the task."""
    if transcript.messages[place].role == "user":
        return Cut(place)
    return Cut(place, task_before(transcript, place, settings))


def ends_task(transcript: Transcript, place: int) -> bool:
    """A person speaks at `place`, just after a reply that closed a tool loop."""
    messages = transcript.messages
    if not opens_turn(messages, place):
        return False
    before = [kind_at(messages, at) for at in range(place)[-CLOSING_MESSAGES:]]
    spoken = [kind for kind in before if kind is not Kind.INJECTED]
    return spoken[-1:] == [Kind.REPLY] and Kind.RESULT in spoken
