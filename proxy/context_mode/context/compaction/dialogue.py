"""Chooses what the head quotes of the folded dialogue: whole turns in order, and sentences only if those do not fit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from context_mode.context.agent.tasks import Request, requests_before
from context_mode.context.compaction.stored import Head
from context_mode.context.material.catalogue import LONGEST_TURN_TOKENS
from context_mode.context.pins.choosing import LONGEST_NAME, Candidates, Chosen
from context_mode.context.pins.pin import Pin, label, outcome_note, quoted, render_pins
from context_mode.context.pins.sentence_context import context_of, date_of, is_fragment, places_named
from context_mode.context.pins.statements import statements
from context_mode.context.policy import Policy
from context_mode.context.prompt.tail import Cut
from context_mode.context.speakers import spoken
from context_mode.context.transcript import Transcript
from context_mode.text.lines import one_line

# A chat's longer replies are essays, for which the summary and recall stand.
BRIEF_REPLY_TOKENS = 120
# A short turn may choose from the reply before it, or name a day by another.
LEANING_TURN_LENGTH = 400
TERSE_WORDS = 5
# Where not all turns fit, the newest stop at this share of the room. Recall brings any other when it is needed.
RUN_SHARE = 0.6
NEWEST_TASKS = 3
REMARK_TOKENS = 1000
TURN_WEIGHT, REPLY_WEIGHT = 0.7, 0.3


class Room(NamedTuple):
    """The tokens that the quotations may take."""

    sentences: int
    """For ordinary sentences, which are worth less than whole turns."""
    own: int
    with_loan: int
    """For weighty sentences, or for every turn whole. In a small window, the summary lends them room."""
    replies: int
    """For an agent's older replies."""


class _Quotes:
    """The quotations chosen so far, by position."""

    def __init__(self, transcript: Transcript) -> None:
        self._count = transcript.tokenizer.count
        self.pins: dict[int, Sequence[Pin]] = {}
        self.sizes: dict[int, int] = {}
        self.used = 0

    def size(self, pins: Sequence[Pin]) -> int:
        frame = self._count(label(pins[0]) + outcome_note(pins[0]))
        return frame + sum(self._count(quoted(pin)) + 1 for pin in pins) - 1

    def add(self, pins: Sequence[Pin], limit: int) -> bool:
        """Quotes one message in place of what was quoted of it, if the total stays within `limit`."""
        position, size = pins[0].position, self.size(pins)
        if (used := self.used - self.sizes.get(position, 0) + size) > limit:
            return False
        self.pins[position], self.sizes[position], self.used = pins, size, used
        return True


def dialogue(
    transcript: Transcript, cut: Cut, room: Room, policy: Policy, nominated: Sequence[str], rule_files: str
) -> Chosen:
    """Returns the quotations from the messages that `cut` hides. Their blocks take at most `room.with_loan` tokens."""
    messages, count = transcript.messages, transcript.tokenizer.count
    requests = requests_before(transcript, cut.horizon, policy.agent)
    hidden = [request for request in requests if request.text and not cut.shows(request.position)]
    outcomes = {request.position: request.outcome(messages, policy.agent) for request in hidden}
    frames = count(render_pins([Pin("", 0)])) + (cut.task is not None) * count(
        render_pins([Pin("", 0)], after_task=True)
    )
    most_tokens, room = room.with_loan, Room(*(tokens - frames for tokens in room))
    quotes = _Quotes(transcript)

    def add_turn(request: Request, limit: int) -> bool:
        return quotes.add([_turn(request, outcomes[request.position], transcript)], limit)

    def add_replies(positions: Iterable[int | None], limit: int) -> None:
        for at in positions:
            is_new = at is not None and at not in quotes.pins and not cut.shows(at)
            if is_new and at is not None and quotes.used < limit and (text := spoken(messages[at])):
                quotes.add([Pin(text, at, "reply", REPLY_WEIGHT, turn=transcript.turns[at])], limit)

    sizes = {request.position: _typed_tokens(request, transcript) for request in hidden}
    turns = [request for request in hidden if sizes[request.position] <= min(LONGEST_TURN_TOKENS, room.own)]
    if hidden and sizes[hidden[0].position] <= room.own // 2:
        add_turn(hidden[0], room.own // 2)
    if transcript.is_agentic:
        # The task may be a bare "do that", or a nudge in words that no table knows.
        add_replies([request.reply for request in requests if request.position < cut.opening][-1:], room.own * 2 // 3)
        for request in turns[: -NEWEST_TASKS - 1 : -1]:
            add_turn(request, room.own * 2 // 3)
    rest = [request for request in turns if request.position not in quotes.pins]
    # The sentences of longer messages need some room too.
    for_turns = room.with_loan - quotes.used - min((len(hidden) - len(turns)) * LEANING_TURN_LENGTH, room.own // 4)
    if sum(sizes[request.position] for request in rest) <= for_turns:
        whole = [[_turn(request, outcomes[request.position], transcript)] for request in rest]
        if sum(map(quotes.size, whole)) <= for_turns:
            for pins in whole:
                quotes.add(pins, room.with_loan)

    unquoted = [request.position for request in hidden if request.position not in quotes.pins]
    chosen = _sentences(transcript, unquoted, quotes, room, policy, nominated, rule_files, outcomes)
    # An unbroken run up to the cut, so that nothing in it lacks what later changed it.
    for_run = max(int(RUN_SHARE * room.own), quotes.used)
    for request in reversed(turns):
        if not add_turn(request, for_run):
            break
    replies = _replies(requests, quotes, transcript)
    add_replies(replies[:NEWEST_TASKS], room.own)
    is_all_whole = all(request.position in quotes.pins for request in turns)
    add_replies(
        replies, min(room.own, quotes.used + room.replies) if transcript.is_agentic else room.own * is_all_whole
    )
    remarks = (at for at in range(cut.at - 1, cut.opening, -1) if messages[at].calls)
    add_replies(remarks, min(room.own, quotes.used + min(REMARK_TOKENS, room.own // 8)))

    pins = _in_order(quotes, requests, most_tokens, transcript, cut)
    spare = [pin for pin in chosen.spare if all(each.is_sentence for each in quotes.pins.get(pin.position, ()))]
    return Chosen(tuple(pins), tuple(spare))


def _typed_tokens(request: Request, transcript: Transcript) -> int:
    if len(request.text) == len(transcript.messages[request.position].text):
        return transcript.tokens(request.position, request.position + 1)
    return transcript.tokenizer.count(request.text)


def _turn(request: Request, outcome: str, transcript: Transcript) -> Pin:
    at, messages = request.position, transcript.messages
    said = statements(transcript, [at]) if len(request.text) <= LEANING_TURN_LENGTH else []
    # In a turn that says more, "first" is seldom a choice.
    is_terse = sum(len(each.wording.subject) for each in said) <= TERSE_WORDS
    return Pin(
        text=request.text,
        position=at,
        kind="turn",
        weight=TURN_WEIGHT,
        turn=transcript.turns[at],
        speaker=f"in answer to {request.tool}"
        if request.tool
        else one_line(messages[at].name.replace("]", ""), LONGEST_NAME),
        date=next((date for each in said if (date := date_of(each, messages)) not in request.text), ""),
        context=next(filter(None, (context_of(each, messages) for each in said if is_terse)), ""),
        outcome=outcome,
    )


def _sentences(
    transcript: Transcript,
    positions: Sequence[int],
    quotes: _Quotes,
    room: Room,
    policy: Policy,
    nominated: Sequence[str],
    rule_files: str,
    outcomes: Mapping[int, str],
) -> Chosen:
    """Adds the best sentences of the messages at `positions`."""
    candidates = Candidates(transcript, positions, policy.pins, nominated)
    candidates.set_aside(rule_files, outcomes)
    left = room.with_loan - quotes.used
    chosen = candidates.choose(min(room.sentences, room.own - quotes.used, left), left)
    by_position: dict[int, list[Pin]] = {}
    for pin in chosen.pins:
        by_position.setdefault(pin.position, []).append(pin)
    for pins in reversed(by_position.values()):
        quotes.add(pins, room.with_loan + len(chosen.pins))
    return chosen


def _replies(requests: Sequence[Request], quotes: _Quotes, transcript: Transcript) -> list[int]:
    """Returns the replies that belong to the dialogue, the most needed first.

    They are those that a whole turn leans on, those that end an agent's task, and a chat's brief ones.
    """
    whole = {at for at, pins in quotes.pins.items() if not pins[0].is_sentence}
    leaned_on, others = [], []
    for request, following in zip(requests[::-1], [None, *requests[::-1]], strict=False):
        if request.reply is None or (following and following.position in quotes.pins.keys() - whole):
            continue
        is_brief = transcript.tokens(request.reply, request.reply + 1) <= BRIEF_REPLY_TOKENS
        if transcript.is_agentic or (request.position in whole and (is_brief or request.last_step)):
            others.append(request.reply)
        elif following and following.position in whole and _leans(following, transcript):
            leaned_on.append(request.reply)
    return [*leaned_on, *others]


def _leans(request: Request, transcript: Transcript) -> bool:
    """Says whether a turn picks from the reply before it, as "the second option" or "yes, do that" does."""
    said = statements(transcript, [request.position]) if len(request.text) <= LEANING_TURN_LENGTH else []
    is_bare = len(said) == 1 and is_fragment(said[0].wording) and not said[0].wording.asks
    return is_bare or any(places_named(each.wording) for each in said if not each.wording.asks)


def _in_order(quotes: _Quotes, requests: Sequence[Request], most: int, transcript: Transcript, cut: Cut) -> list[Pin]:
    """Returns the quotations in order and within `most` tokens. A note goes if the reply that it quotes is there."""
    answered = {request.position for request in requests if request.reply in quotes.pins}
    pins = [
        replace(pin, outcome=pin.outcome * (at not in answered), context=pin.context * (at - 1 not in quotes.pins))
        for at in sorted(quotes.pins)
        for pin in quotes.pins[at]
    ]
    # Lines can count for more together than apart, and escaping lengthens them.
    while pins and Head(pins, task=cut.task).tokens(transcript.tokenizer) > most:
        pins.remove(min(pins, key=lambda pin: pin.weight))
    return pins
