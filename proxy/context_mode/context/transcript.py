"""Holds a request's conversation. Equal prefix hashes mean equal histories, of the same tenant and person.

A *position* is an index into `messages`, which leaves out the leading system text: that often holds a clock.
`raw` holds each message's entry, which only `formats` looks into.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, takewhile
from operator import eq
from typing import Any, TypeVar, cast

from propcache.api import cached_property

from context_mode.context.speakers.kinds import LONGEST_OPENING, Kind, caller_of, kind_at
from context_mode.formats.entries import KnownMessages, entry_of, read_message
from context_mode.formats.message import RESULT_ROLES, SYSTEM_ROLES, Call, Json, Message, digest_of
from context_mode.text.pauses import pausing
from context_mode.text.tokens import Tokenizer

MOVING_NOTE_DEPTH = 12
# An agent takes more steps than this for each of a person's turns. A support bot with tools takes fewer.
STEPS_PER_TURN = 2

State = TypeVar("State")


@dataclass(frozen=True, eq=False)
class Transcript:
    raw_system: Sequence[Json]
    system: Sequence[Message]
    raw: Sequence[Json]
    messages: Sequence[Message]
    prefixes: Sequence[str]
    """`prefixes[n]` is the hash of the first `n` messages."""
    tokenizer: Tokenizer
    _known_offsets: Sequence[int] = (0,)
    _reduced: dict[object, tuple[int, str, Any]] = field(default_factory=dict)
    _derived: dict[object, Any] = field(default_factory=dict, init=False)

    @classmethod
    def read(
        cls, raw: Sequence[Json], tokenizer: Tokenizer, seed: str = "", known: KnownMessages | None = None
    ) -> "Transcript":
        return cls([], [], [], [], [digest_of(seed)], tokenizer).revised(raw, known)

    def revised(self, raw: Sequence[Json], known: KnownMessages | None = None) -> "Transcript":
        """Reads another request of the same owner. Comparing its messages with these is far quicker than hashing."""
        start = leading_system_count(raw)
        system, history = [read_message(message, known) for message in raw[:start]], raw[start:]
        same = sum(takewhile(bool, map(eq, self.raw, history)))
        added = [read_message(message, known) for message in pausing(history[same:])]
        prefixes = accumulate((message.digest for message in added), digest_of, initial=self.prefixes[same])
        messages = [*self.messages[:same], *added]
        # `offsets` is there only if it has been asked for, and this is no time to count.
        offsets = vars(self).get("offsets", self._known_offsets)[: same + 1]
        hashes = [*self.prefixes[:same], *prefixes]
        return Transcript(raw[:start], system, history, messages, hashes, self.tokenizer, offsets, dict(self._reduced))

    def reduce(self, step: Callable[[State, "Transcript", range], State], initial: State, stop: int) -> State:
        """Folds the first `stop` messages into a state, going on from where an earlier request left off."""
        done, prefix, state = self._reduced.get(step, (0, "", initial))
        # In the opening, a message's kind depends on those after it.
        if not (done <= stop and self.holds(done, prefix)) or done <= LONGEST_OPENING:
            done, state = 0, initial
        result = step(state, self, range(done, stop))
        self._reduced[step] = stop, self.prefixes[stop], result
        return result

    def derive(self, function: Callable[["Transcript"], State]) -> State:
        """Returns `function(self)`, worked out once for this request."""
        if function not in self._derived:
            self._derived[function] = function(self)
        return cast(State, self._derived[function])

    def __len__(self) -> int:
        return len(self.messages)

    @cached_property
    def system_tokens(self) -> int:
        return sum(message.size(self.tokenizer) for message in self.system)

    @cached_property
    def offsets(self) -> Sequence[int]:
        """Returns, at index `n`, the size of the first `n` messages."""
        *known, last = self._known_offsets
        sizes = (message.size(self.tokenizer) for message in self.messages[len(known) :])
        return [*known, *accumulate(sizes, initial=last)]

    def tokens(self, start: int = 0, stop: int | None = None) -> int:
        return self.offsets[-1 if stop is None else stop] - self.offsets[start]

    def size(self, position: int) -> int:
        return self.offsets[position + 1] - self.offsets[position]

    @cached_property
    def turns(self) -> Sequence[int]:
        """Returns the turn number at each position. A turn opens each time that a person speaks; the first is 1."""
        # The newest question is counted afresh, since a client may change it.
        return _with_turns(
            self.reduce(_with_turns, [0], self.answered_length), self, range(self.answered_length, len(self))
        )[1:]

    def is_speech(self, position: int) -> bool:
        return self.messages[position].role == "user" and kind_at(self.messages, position) is Kind.SPEECH

    @cached_property
    def is_agentic(self) -> bool:
        """Says whether this is mostly an agent's own steps, as a coding session is."""
        steps = self.reduce(_with_results_counted, 0, self.answered_length)
        return steps > STEPS_PER_TURN and steps > STEPS_PER_TURN * self.turns[-1]

    @cached_property
    def question(self) -> int | None:
        """Returns the position of the newest message that a person spoke, or else of the first in the user's role."""
        users = (at for at, message in enumerate(self.messages) if message.role == "user")
        spoken = next(filter(self.is_speech, reversed(range(len(self)))), None)
        return next(users, None) if spoken is None else spoken

    @cached_property
    def lasting(self) -> Sequence[int]:
        """Returns the positions of the messages of which a part outlives any cut."""
        return [at for at, message in enumerate(self.messages) if message.lasting]

    @cached_property
    def said_length(self) -> int:
        """Returns the length without a prefill or trailing system messages, which the next request will not repeat."""
        spoken = (at + 1 for at in reversed(range(len(self))) if self.messages[at].role in {"user", *RESULT_ROLES})
        return next(spoken, len(self))

    @cached_property
    def answered_length(self) -> int:
        """Returns the length without the newest question too, which a client may edit, or dress up for one turn."""
        replies = (
            at + 1 for at in reversed(range(self.said_length)) if self.messages[at].role not in {"user", *SYSTEM_ROLES}
        )
        return next(replies, 0)

    def call_of(self, position: int) -> Call | None:
        """Returns the call that the result at `position` answers: by its id within the round, else by its place."""
        caller = caller_of(self.messages, position)
        calls, place = self.messages[caller].calls, position - caller - 1
        ids = entry_of(self.raw[caller]).call_ids
        for wanted in entry_of(self.raw[position]).answered_ids[:1]:
            if ids.count(wanted) == 1:
                place = ids.index(wanted)
        return calls[place] if 0 <= place < len(calls) else None

    @cached_property
    def settled_length(self) -> int:
        """Returns the length up to the first of the system messages near the end, where clients keep a moving note."""
        recent = range(len(self))[-MOVING_NOTE_DEPTH:]
        return next((at for at in recent if self.messages[at].role in SYSTEM_ROLES), len(self))

    def holds(self, length: int, prefix: str) -> bool:
        return length <= len(self) and self.prefixes[length] == prefix


def leading_system_count(raw: Sequence[Json]) -> int:
    return next((at for at, message in enumerate(raw) if message["role"] not in SYSTEM_ROLES), len(raw))


def _with_results_counted(count: int, transcript: Transcript, positions: range) -> int:
    return count + sum(kind_at(transcript.messages, at) is Kind.RESULT for at in positions)


def _with_turns(known: list[int], transcript: Transcript, positions: range) -> list[int]:
    return [*known[:-1], *accumulate(map(transcript.is_speech, pausing(positions)), initial=known[-1])]
