"""Chooses what the head quotes of the folded dialogue: whole turns in order, and sentences only if those do not fit."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby, pairwise, takewhile
from typing import NamedTuple

from context_mode.context.agent.tasks import Task, tasks_before
from context_mode.context.compaction.stored import Head
from context_mode.context.material.catalogue import LONGEST_TURN_TOKENS
from context_mode.context.pins.choosing import Candidates
from context_mode.context.pins.pin import Pin, label, outcome_note, quoted, render_pins, speaker_of
from context_mode.context.pins.sentence_context import context_of, dated, is_fragment, places_named
from context_mode.context.pins.statements import Wording, statements
from context_mode.context.policy import Policy
from context_mode.context.prompt.tail import Cut
from context_mode.context.speakers import spoken, stamp_of
from context_mode.context.transcript import Transcript

# A chat's longer replies are essays, for which the summary and recall stand.
BRIEF_REPLY_TOKENS = 120
# A short turn may choose from the reply before it. In one with more words of its own, "first" is seldom a choice.
SHORT_TURN_LENGTH, TERSE_WORDS = 400, 5
# Where not all turns fit, the newest stop at this share of the room. Recall brings any other when it is needed.
RUN_SHARE = 0.6
NEWEST_TASKS = 3
REMARK_TOKENS = 1000
TURN_WEIGHT, REPLY_WEIGHT = 0.7, 0.3


class Room(NamedTuple):
    """Holds the tokens that the quotations may take."""

    sentences: int
    """For ordinary sentences, which are worth less than whole turns."""
    own: int
    with_loan: int
    """For weighty sentences, or for every turn whole. In a small window, the summary lends them room."""
    replies: int
    """For an agent's older replies."""


class _Quotes:
    """Holds the quotations chosen so far, by position."""

    def __init__(self, transcript: Transcript, cut: Cut) -> None:
        self._transcript, self._cut = transcript, cut
        self.pins: dict[int, Sequence[Pin]] = {}
        self.used = 0

    def size(self, pins: Sequence[Pin]) -> int:
        count = self._transcript.tokenizer.count
        return count(label(pins[0]) + outcome_note(pins[0])) + sum(count(quoted(pin)) + 1 for pin in pins) - 1

    def add(self, pins: Sequence[Pin], limit: int) -> bool:
        """Quotes one message in place of what was quoted of it, if the total stays within `limit`."""
        before = self.pins.get(pins[0].position)
        if (used := self.used + self.size(pins) - (self.size(before) if before else 0)) <= limit:
            self.pins[pins[0].position], self.used = pins, used
        return used <= limit

    def add_replies(self, positions: Iterable[int | None], limit: int) -> None:
        for at in takewhile(lambda _: self.used < limit, filter(None, positions)):
            if at not in self.pins and not self._cut.shows(at) and (text := spoken(self._transcript.messages[at])):
                self.add([Pin(text, at, "reply", REPLY_WEIGHT, turn=self._transcript.turns[at])], limit)

    def has_whole(self, position: int) -> bool:
        return position in self.pins and not self.pins[position][0].is_sentence


def quoted_dialogue(
    transcript: Transcript, cut: Cut, room: Room, policy: Policy, nominated: Sequence[str]
) -> tuple[tuple[Pin, ...], tuple[Pin, ...]]:
    """Returns quotations from the messages that `cut` hides, within `room.with_loan`; and rules that did not fit."""
    tasks = tasks_before(transcript, cut.verbatim_from, policy.agent)
    hidden = [task for task in tasks if task.text and not cut.shows(task.position)]
    frames = [render_pins([Pin("", 0)], after_task=is_after) for is_after in {False, cut.task is not None}]
    most, room = room.with_loan, Room(*(tokens - sum(map(transcript.tokenizer.count, frames)) for tokens in room))
    quotes = _Quotes(transcript, cut)
    sizes = {task.position: _typed_tokens(task, transcript) for task in hidden}
    turns = [task for task in hidden if sizes[task.position] <= min(LONGEST_TURN_TOKENS, room.own)]

    if hidden and sizes[hidden[0].position] <= room.own // 2:
        quotes.add(_whole(hidden[0], transcript), room.own // 2)
    if transcript.is_agentic:
        # The task may be a bare "do that", or a nudge in words that no table knows.
        quotes.add_replies([task.reply for task in tasks if task.position < cut.opening][-1:], room.own * 2 // 3)
        for task in turns[::-1][:NEWEST_TASKS]:
            quotes.add(_whole(task, transcript), room.own * 2 // 3)
    rest = [task for task in turns if task.position not in quotes.pins]
    # The sentences of longer messages need some room too.
    free = room.with_loan - quotes.used - min((len(hidden) - len(turns)) * SHORT_TURN_LENGTH, room.own // 4)
    whole = [_whole(task, transcript) for task in rest] if sum(sizes[task.position] for task in rest) <= free else []
    for each in whole if sum(map(quotes.size, whole)) <= free else ():
        quotes.add(each, room.with_loan)

    unquoted = {task.position: task.outcome for task in hidden if task.position not in quotes.pins}
    rooms = min(room.sentences, room.own - quotes.used), room.with_loan - quotes.used
    sentences, spare = Candidates(transcript, unquoted, policy.pins, nominated).choose(*rooms)
    for _, of_message in groupby(sentences, key=lambda pin: pin.position):
        quotes.add(list(of_message), most)
    # An unbroken run up to the cut, so that nothing in it lacks what later changed it.
    for_run = max(int(RUN_SHARE * room.own), quotes.used)
    is_all_whole = all(quotes.add(_whole(task, transcript), for_run) for task in reversed(turns))

    replies = _replies(tasks, quotes, transcript)
    quotes.add_replies(replies[:NEWEST_TASKS], room.own)
    for_older = min(room.own, quotes.used + room.replies) if transcript.is_agentic else room.own * is_all_whole
    quotes.add_replies(replies, for_older)
    remarks = (at for at in range(cut.at - 1, cut.opening, -1) if transcript.messages[at].calls)
    quotes.add_replies(remarks, min(room.own, quotes.used + min(REMARK_TOKENS, room.own // 8)))
    return _in_order(quotes, tasks, most, transcript, cut), tuple(p for p in spare if not quotes.has_whole(p.position))


def _typed_tokens(task: Task, transcript: Transcript) -> int:
    is_all_typed = len(task.text) == len(transcript.messages[task.position].text)
    return transcript.size(task.position) if is_all_typed else transcript.tokenizer.count(task.text)


def _sentences_if_short(task: Task, transcript: Transcript) -> list[Wording]:
    return [wording for _, wording in statements(transcript, [task.position] * (len(task.text) <= SHORT_TURN_LENGTH))]


def _whole(task: Task, transcript: Transcript) -> list[Pin]:
    at, said = task.position, _sentences_if_short(task, transcript)
    is_terse = sum(len(wording.subject) for wording in said) <= TERSE_WORDS
    contexts = (context_of(wording, at, transcript, wording is said[0]) for wording in said if is_terse)
    speaker = f"in answer to {task.tool}" if task.tool else speaker_of(transcript.messages[at])
    pin = Pin(task.text, at, "turn", TURN_WEIGHT, turn=transcript.turns[at], speaker=speaker, outcome=task.outcome)
    pin = replace(pin, context=next(filter(None, contexts), ""))
    return [dated(pin, transcript) if said and not stamp_of(task.text)[0] else pin]


def _replies(tasks: Sequence[Task], quotes: _Quotes, transcript: Transcript) -> list[int]:
    """Returns the replies that a whole turn leans on, then those that end an agent's task and a chat's brief ones."""
    leaned_on, others = [], []
    for following, task in pairwise([Task(-1, ""), *reversed(tasks)]):
        if task.reply is None or (following.position in quotes.pins and not quotes.has_whole(following.position)):
            continue
        is_wanted = task.last_step or transcript.size(task.reply) <= BRIEF_REPLY_TOKENS
        if transcript.is_agentic or (is_wanted and quotes.has_whole(task.position)):
            others.append(task.reply)
        elif quotes.has_whole(following.position) and _leans(_sentences_if_short(following, transcript)):
            leaned_on.append(task.reply)
    return [*leaned_on, *others]


def _leans(said: Sequence[Wording]) -> bool:
    """Says whether a turn picks from the reply before it, as "the second option" or "yes, do that" does."""
    return any(not each.asks and (places_named(each) or (len(said) == 1 and is_fragment(each))) for each in said)


def _in_order(quotes: _Quotes, tasks: Sequence[Task], most: int, transcript: Transcript, cut: Cut) -> tuple[Pin, ...]:
    """Returns the quotations in order and within `most` tokens. A note goes if the reply that it quotes is there."""
    answered = {task.position for task in tasks if task.reply in quotes.pins}
    pins = [
        replace(pin, outcome=pin.outcome * (at not in answered), context=pin.context * (at - 1 not in quotes.pins))
        for at in sorted(quotes.pins)
        for pin in quotes.pins[at]
    ]
    # Lines can count for more together than apart, and escaping lengthens them.
    while pins and Head(pins, task=cut.task).tokens(transcript.tokenizer) > most:
        pins.remove(min(pins, key=lambda pin: pin.weight))
    return tuple(pins)
