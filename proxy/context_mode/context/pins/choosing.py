"""Chooses the user's sentences that a head quotes.

A sentence comes with what it needs to be understood, and with the later ones that may change it, or not at all. It is
left out for want of room, because it was said again, or because the user or a review said what replaced it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from propcache.api import cached_property

from context_mode.context.changes import Change, Changes
from context_mode.context.changes.review import Review
from context_mode.context.changes.statements import Statement, statements
from context_mode.context.changes.withdrawals import Said, withdrawals
from context_mode.context.pins.company import context_of, date_of, is_fragment, links_in, one_line
from context_mode.context.pins.pin import Pin
from context_mode.context.pins.quoting import label, outcome_note, quoted, render_pins
from context_mode.context.pins.ranking import Rank, ranks_in
from context_mode.context.pins.settings import PinSettings
from context_mode.context.transcript import Transcript
from context_mode.text.pauses import pausing
from context_mode.text.words import folded

# From this weight on, a sentence may take room that other layers lend.
WEIGHTY = 0.75
# A choice or an answer means nothing alone, so its own words cannot rank it.
CHOICE = 0.7
ANSWER = 0.3
# A question that weighs this much also says something: "Can you always answer in Dutch?"
TELLING_QUESTION = 0.22
# The share of its weight that a sentence keeps if a review calls it noise.
NOISE = 0.3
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


class Room(NamedTuple):
    """In tokens, for the whole block."""

    usual: int
    most: int
    """Only weighty sentences go past `usual`."""


@dataclass(frozen=True)
class Chosen:
    pins: tuple[Pin, ...]
    spare: tuple[Pin, ...]
    """Likely rules that did not fit, best first."""


class Candidates:
    """Everything that the user said in `messages[:stop]`. A sentence is known by its index in `said`."""

    def __init__(
        self, transcript: Transcript, stop: int, settings: PinSettings, review: Review, nominated: Sequence[str] = ()
    ) -> None:
        self.transcript = transcript
        self.said = statements(transcript, stop)
        self.changes = Changes(self.said)
        self.pins: list[Pin] = []
        self._companions: dict[int, list[int]] = defaultdict(list)
        self._parts: dict[int, list[int]] = defaultdict(list)
        for position in pausing(dict.fromkeys(statement.position for statement in self.said)):
            self._read(position, settings)
        self._repeated: dict[int, int] = {}
        self._replaced: dict[int, Change] = {}
        self._successors: dict[int, int] = {}
        held = (each.key(transcript) for each in self.said if any(quote in each.wording.text for quote in nominated))
        self._apply(Review(tuple(held)).updated(review))
        self._find_withdrawals()
        self._find_repeats()

    @property
    def replaced(self) -> tuple[Change, ...]:
        return tuple(change for _, change in sorted(self._replaced.items()))

    @cached_property
    def ranked(self) -> list[int]:
        """Those that still stand and say something, best first. Ask only after `set_aside`."""
        standing = (at for at, pin in enumerate(self.pins) if pin.weight and self._latest(at) == at)
        return [at for _, at in sorted(((self._worth(at), at) for at in pausing(standing)), reverse=True)]

    def set_aside(self, rule_files: str, outcomes: Mapping[int, str]) -> None:
        """What came with the project's rule files is shown there. Of a task that is over, only rules are quoted."""
        for at, pin in enumerate(self.pins):
            if len(pin.text) >= DISTINCT_LENGTH and pin.text in rule_files:
                self.pins[at] = replace(pin, weight=0)
            elif pin.position in outcomes:
                lasts = pin.kind != "remark" or pin.source == "summariser"
                self.pins[at] = replace(pin, outcome=outcomes[pin.position], weight=pin.weight if lasts else 0)

    def choose(self, room: Room, shown: int | None = None) -> Chosen:
        """`shown` is the position of a message that the model sees whole, which needs no quoting."""
        count = self.transcript.tokenizer.count
        ranked = [at for at in self.ranked if self.pins[at].position != shown and not self._is_plain_question(at)]
        taken: set[int] = set()
        labelled: set[int] = set()
        bundles: list[list[int]] = []
        used = count(render_pins([Pin("", 0)]))
        misses = 0
        for at in pausing(ranked):
            limit = room.most if self.pins[at].weight >= WEIGHTY else room.usual
            if at in taken or used >= limit or misses > MOST_MISSES:
                continue
            bundle = [each for each in self._bundle(at, taken) if self.pins[each].position != shown]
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
            bundles.append(bundle)
        # Lines can count for more together than apart, and escaping lengthens them.
        while bundles and count(render_pins([self.pins[at] for at in sorted(taken)])) > room.most:
            taken.difference_update(bundles.pop())
        spare = [self.pins[at] for at in ranked if at not in taken and _may_bear_on_requests(self.pins[at])]
        return Chosen(tuple(self.pins[at] for at in sorted(taken)), tuple(spare[:MOST_SPARE]))

    def _read(self, position: int, settings: PinSettings) -> None:
        message = self.transcript.messages[position]
        first = len(self.pins)
        for at, (rank, link) in enumerate(zip(ranks_in(message, settings), links_in(message), strict=True), first):
            statement = self.said[at]
            pin = pin_of(statement, rank, self.transcript)
            self.pins.append(pin)
            if link:
                self._companions[at].append(first + link.to)
                if link.is_part and first + link.to == at - 1:
                    self._parts[at - 1].append(at)
            elif at == first > 0 and not pin.context and is_fragment(statement.wording):
                self._companions[at].append(at - 1)

    def _apply(self, review: Review) -> None:
        if review == Review():
            return
        indexes = {statement.key(self.transcript): at for at, statement in enumerate(self.said)}
        for at in (indexes[key] for key in review.noise if key in indexes):
            if "policy" not in self.pins[at].signals:
                self.pins[at] = replace(self.pins[at], weight=round(NOISE * self.pins[at].weight, 3), kind="remark")
        pairs = sorted((indexes[old], indexes[new]) for old, new in review.replaced if {old, new} <= indexes.keys())
        for old, new in pairs:
            if old < new and self.pins[old].speaker == self.pins[new].speaker:
                self._replaced[old] = Change(self.said[old].sentence, self.said[new].sentence, "review")
                self._successors[old] = new
                if self.said[old].wording.subject.isdisjoint(self.said[new].wording.subject):
                    # "Back to normal" says nothing without what it ends.
                    context = f'a model\'s review took this to replace "{one_line(self.pins[old].text)}"'
                    self.pins[new] = replace(self.pins[new], context=self.pins[new].context or context)
        for at in {*(indexes[key] for key in review.holds if key in indexes), *self._successors.values()}:
            pin = self.pins[at]
            self.pins[at] = replace(pin, weight=1.0, source="summariser", signals=(*pin.signals, "review"))

    def _find_withdrawals(self) -> None:
        said = [Said(pin.position, pin.text, pin.speaker) for pin in self.pins]
        for at, sentence in withdrawals(said, self.transcript).items():
            self._replaced[at] = Change(self.said[at].sentence, sentence, "user")
            self._successors.pop(at, None)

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

    def _latest(self, at: int) -> int | None:
        """The sentence that now speaks for this one; None if it was taken back."""
        while at in self._successors or at in self._repeated:
            at = self._successors.get(at) or self._repeated[at]
        return None if at in self._replaced else at

    def _is_plain_question(self, at: int) -> bool:
        """It has had its answer, and quoted without that it would seem to be open."""
        return self.said[at].wording.asks and self.pins[at].weight < TELLING_QUESTION

    def _worth(self, at: int) -> float:
        position, _, wording = self.said[at]
        weight = self.pins[at].weight
        length = min(1.0, ORDINARY_WORDS / max(wording.length, 1)) ** LENGTH_PENALTY
        worth: float = weight * length * (1 - AGE_PENALTY * (1 - at / len(self.pins)))
        if weight == 1:
            # The policy or a review has vouched for it.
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
        # A review that found a sentence to hold has read what came after it.
        sequels = (
            [] if self.pins[at].source == "summariser" or wording.asks else self.changes.sequels(wording, position)
        )
        for other in (*self._parts.get(at, ()), *sequels):
            if (latest := self._latest(other)) is not None and self.pins[latest].weight:
                yield latest
        yield from (other for other in self._companions.get(at, ()) if other not in self._replaced)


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
