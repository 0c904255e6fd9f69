"""Chooses the user's sentences to quote, where there is no room for their whole messages.

A sentence comes with what it needs to be understood, and with the later ones that may change it, or not at all. It is
left out for want of room, because it was said again, or because the user took it back.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from context_mode.context.pins.changes import Changes, withdrawals
from context_mode.context.pins.pin import Pin, label, outcome_note, quoted
from context_mode.context.pins.ranking import Rank, ranks_in
from context_mode.context.pins.sentence_context import context_of, date_of, is_fragment, is_reaction, links_in
from context_mode.context.pins.statements import Statement, statements
from context_mode.context.policy import PinSettings
from context_mode.context.transcript import Transcript
from context_mode.text.lines import one_line
from context_mode.text.pauses import pausing
from context_mode.text.words import folded

# From this weight on, a sentence may take room that other layers lend.
WEIGHTY = 0.75
# A choice or an answer means nothing alone, so its own words cannot rank it.
CHOICE = 0.7
ANSWER = 0.3
# A question that weighs this much also says something: "Can you always answer in Dutch?"
TELLING_QUESTION = 0.22
# What an instruction weighs at least in the first message, which is where people give their brief.
OPENING_RULE = 0.95
# A sentence of this many words ranks by its weight alone. A longer one must be worth those that it displaces.
ORDINARY_WORDS = 20
LENGTH_PENALTY = 0.3
# The share of its weight that the oldest sentence loses to the newest.
AGE_PENALTY = 0.1
# Each weighty sentence on the same subject that follows it leaves it this share, since it may be out of date.
REVISITED = 0.96
MOST_REVISITS = 3
# A sentence that would bring more than this many others is not quoted.
MOST_COMPANIONS = 12
MOST_MISSES = 200
MOST_SPARE = 100
LONGEST_NAME = 40
# A shorter sentence could be found in another text by chance.
DISTINCT_LENGTH = 20


@dataclass(frozen=True)
class Chosen:
    pins: tuple[Pin, ...]
    spare: tuple[Pin, ...]
    """Likely rules that did not fit, best first."""


class Candidates:
    """Everything that the user said in some messages. A sentence is known by its index in `said`."""

    def __init__(
        self, transcript: Transcript, positions: Iterable[int], settings: PinSettings, nominated: Sequence[str] = ()
    ) -> None:
        """`nominated` are the summary's quotations of the instructions that still hold."""
        self.transcript = transcript
        self.said = statements(transcript, positions)
        self.changes = Changes(self.said)
        self.pins: list[Pin] = []
        self._companions: dict[int, list[int]] = defaultdict(list)
        self._parts: dict[int, list[int]] = defaultdict(list)
        for position in pausing(dict.fromkeys(statement.position for statement in self.said)):
            self._read(position, settings)
        for at, pin in enumerate(self.pins):
            if any(
                quote in pin.text or (len(pin.text) >= DISTINCT_LENGTH and pin.text in quote) for quote in nominated
            ):
                self.pins[at] = replace(pin, weight=1.0, source="summariser", signals=(*pin.signals, "summary"))
        for at in withdrawals(self.pins, transcript):
            self.pins[at] = replace(self.pins[at], weight=0)
        self._repeated: dict[int, int] = {}
        self._find_repeats()

    def set_aside(self, rule_files: str, outcomes: Mapping[int, str]) -> None:
        """Takes out what the rule files show anyway. Of a task that is over, only rules are quoted."""
        for at, pin in enumerate(self.pins):
            if len(pin.text) >= DISTINCT_LENGTH and pin.text in rule_files:
                self.pins[at] = replace(pin, weight=0)
            elif outcome := outcomes.get(pin.position):
                lasts = pin.kind != "remark" or pin.source == "summariser"
                self.pins[at] = replace(pin, outcome=outcome, weight=pin.weight if lasts else 0)

    def choose(self, usual: int, most: int) -> Chosen:
        """Returns the best sentences within `usual` tokens. Weighty ones may go on to `most`."""
        count = self.transcript.tokenizer.count
        standing = (at for at, pin in enumerate(self.pins) if pin.weight and at not in self._repeated)
        worths = [(self._worth(at), at) for at in pausing(standing) if not self._is_plain_question(at)]
        ranked = [at for _, at in sorted(worths, reverse=True)]
        taken: set[int] = set()
        labelled: set[int] = set()
        used = 0
        misses = 0
        for at in pausing(ranked):
            limit = most if self.pins[at].weight >= WEIGHTY else usual
            if at in taken or used >= limit or misses > MOST_MISSES:
                continue
            bundle = self._bundle(at, taken)
            labels = {
                self.pins[each].position: label(self.pins[each]) + outcome_note(self.pins[each]) for each in bundle
            }
            cost = sum(count(quoted(self.pins[each])) + 1 for each in bundle)
            cost += sum(count(text) - 1 for position, text in labels.items() if position not in labelled)
            if not bundle or used + cost > limit:
                misses += 1
                continue
            used += cost
            taken.update(bundle)
            labelled.update(labels)
        spare = [self.pins[at] for at in ranked if at not in taken and _may_bear_on_requests(self.pins[at])]
        return Chosen(tuple(self.pins[at] for at in sorted(taken)), tuple(spare[:MOST_SPARE]))

    def _read(self, position: int, settings: PinSettings) -> None:
        message = self.transcript.messages[position]
        first = len(self.pins)
        for at, (rank, link) in enumerate(zip(ranks_in(message, settings), links_in(message), strict=True), first):
            statement = self.said[at]
            pin = pin_of(statement, rank, self.transcript)
            if pin.turn == 1 and pin.kind != "remark":
                pin = replace(pin, weight=max(pin.weight, OPENING_RULE))
            elif at == first and not pin.context and is_reaction(statement.wording):
                pin = replace(pin, weight=0)
            self.pins.append(pin)
            if link:
                self._companions[at].append(first + link.to)
                if link.is_part and first + link.to == at - 1:
                    self._parts[at - 1].append(at)
            elif at == first > 0 and not pin.context and is_fragment(statement.wording):
                self._companions[at].append(at - 1)

    def _find_repeats(self) -> None:
        """Only the last time that something was said is quoted, since what lies between may have overridden it."""
        last: dict[tuple[str, ...], int] = {}
        for at in pausing(reversed(range(len(self.pins)))):
            pin = self.pins[at]
            if not self._companions.get(at) and not self._parts.get(at):
                newest = last.setdefault((folded(pin.text).rstrip(".!。"), pin.speaker, pin.context, pin.date), at)
                if newest != at:
                    self._repeated[at] = newest
                    self.pins[newest] = replace(self.pins[newest], weight=max(pin.weight, self.pins[newest].weight))

    def _is_plain_question(self, at: int) -> bool:
        """It has had its answer, and quoted without that it would seem to be open."""
        return self.said[at].wording.asks and self.pins[at].weight < TELLING_QUESTION

    def _worth(self, at: int) -> float:
        position, _, wording = self.said[at]
        weight = self.pins[at].weight
        length = min(1.0, ORDINARY_WORDS / max(wording.length, 1)) ** LENGTH_PENALTY
        worth: float = weight * length * (1 - AGE_PENALTY * (1 - at / len(self.pins)))
        if weight == 1:
            # The policy or the summary has vouched for it.
            return 1 + worth
        later = self.changes.alike(wording, position) if weight >= WEIGHTY else []
        return worth * REVISITED ** min(MOST_REVISITS, sum(self.pins[other].weight >= WEIGHTY for other in later))

    def _bundle(self, at: int, taken: set[int]) -> list[int]:
        """It and all that must come with it, but for what is taken already. Empty if that is too many."""
        bundle = [at]
        for member in bundle:
            bundle += [each for each in dict.fromkeys(self._needs(member)) if each not in taken and each not in bundle]
            if len(bundle) > MOST_COMPANIONS:
                return []
        return bundle

    def _needs(self, at: int) -> Iterator[int]:
        position, _, wording = self.said[at]
        sequels = [] if wording.asks else self.changes.sequels(wording, position)
        for other in (*self._parts.get(at, ()), *sequels):
            if self.pins[latest := self._repeated.get(other, other)].weight:
                yield latest
        yield from self._companions.get(at, ())


def _may_bear_on_requests(pin: Pin) -> bool:
    """A likely rule, or what people say of themselves without asking anything: "I get seasick"."""
    return pin.kind != "remark" or ("personal" in pin.signals and not {"alone", "brief"}.isdisjoint(pin.signals))


def pin_of(statement: Statement, rank: Rank, transcript: Transcript) -> Pin:
    position, span, wording = statement
    messages = transcript.messages
    before = messages[position].text[max(0, span.start - 8) : span.start]
    context = context_of(statement, messages)
    least = 0 if not context else CHOICE if context.startswith("item") else ANSWER
    return Pin(
        text=wording.text,
        position=position,
        kind="decision" if least == CHOICE else rank.kind,
        weight=max(rank.weight, least),
        start=span.start,
        gap=before[len(before.rstrip()) :],
        turn=transcript.turns[position],
        speaker=one_line(messages[position].name.replace("]", ""), LONGEST_NAME),
        date=date_of(statement, messages),
        context=context,
        signals=rank.signals,
    )


def rules_stated(transcript: Transcript, start: int, settings: PinSettings) -> list[Pin]:
    """The sentences from position `start` on that are worded like rules or preferences."""
    said = statements(transcript, range(start, len(transcript)))
    positions = dict.fromkeys(statement.position for statement in said)
    ranks = (rank for position in positions for rank in ranks_in(transcript.messages[position], settings))
    likely = ((each, rank) for each, rank in zip(said, ranks, strict=True) if rank.kind != "remark")
    return [pin_of(statement, rank, transcript) for statement, rank in pausing(likely)]
