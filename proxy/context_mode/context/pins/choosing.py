"""Chooses the user's sentences to quote, where there is no room for their whole messages.

A sentence comes with what it needs to be understood, and with the later ones that may change it, or not at all. It is
left out for want of room, because it was said again, or because the user took it back.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from context_mode.context.pins.changes import Changes, withdrawals
from context_mode.context.pins.pin import Pin, label, outcome_note, quoted
from context_mode.context.pins.ranking import Ranked, ranked_at
from context_mode.context.pins.sentence_context import context_of, dated, is_fragment
from context_mode.context.pins.statements import statements
from context_mode.context.policy import PinSettings
from context_mode.context.transcript import Transcript
from context_mode.text.languages import Cue
from context_mode.text.pauses import pausing
from context_mode.text.words import normalised, width

# From this weight on, a sentence may take room that the summary lends.
WEIGHTY = 0.75
# The least weight of a choice and of an answer, which mean nothing alone, and of a rule in the first message.
CHOICE, ANSWER, OPENING_RULE = 0.7, 0.3, 0.95
# A question that weighs this much also says something: "Can you always answer in Dutch?"
TELLING_QUESTION = 0.22
# A sentence of more words than this must be worth those that it displaces.
ORDINARY_WORDS, LENGTH_PENALTY = 20, 0.3
# The share of its weight that the oldest sentence loses to the newest.
AGE_PENALTY = 0.1
# A sentence that would bring more than this many others is not quoted.
MOST_COMPANIONS = 12
MOST_MISSES, MOST_SPARE = 200, 100
# A shorter sentence could be found in another text by chance.
DISTINCT_LENGTH = 20


class Candidates:
    """Holds everything that the user said in some messages. A sentence is known by its index."""

    def __init__(
        self, transcript: Transcript, outcomes: Mapping[int, str], settings: PinSettings, nominated: Iterable[str] = ()
    ) -> None:
        """Reads the messages in `outcomes`, which says how the work on each ended. A summary `nominated` some text."""
        self._transcript = transcript
        self._ranked = [each for at in outcomes for each in ranked_at(transcript, at, settings)]
        self._changes = Changes(statements(transcript, outcomes))
        self._pins = [self._weighed(at, outcomes, nominated) for at in pausing(range(len(self._ranked)))]
        # Only the last time that something was said is quoted, since what lies between may have overridden it.
        keys = [(normalised(pin.text).rstrip(".!。"), pin.speaker, pin.context, pin.date) for pin in self._pins]
        last = {key: at for at, key in enumerate(keys)}
        for at in (at for at, key in enumerate(keys) if last[key] != at and not self._companions(at)):
            newest = self._pins[last[keys[at]]]
            self._pins[last[keys[at]]] = replace(newest, weight=max(newest.weight, self._pins[at].weight))
            self._pins[at] = replace(self._pins[at], weight=0)
        for at in withdrawals(self._pins, transcript):
            self._pins[at] = replace(self._pins[at], weight=0)

    def choose(self, usual: int, most: int) -> tuple[list[Pin], list[Pin]]:
        """Returns the best sentences within `usual` tokens, or `most` if weighty; and likely rules that did not fit."""
        count = self._transcript.tokenizer.count
        ranked = [at for worth, at in sorted((self._worth(at), at) for at in range(len(self._pins)))[::-1] if worth]
        taken: dict[int, Pin] = {}
        labels: set[str] = set()
        used = misses = 0
        for at in pausing(ranked):
            limit = most if self._pins[at].weight >= WEIGHTY else usual
            if at in taken or used >= limit or misses > MOST_MISSES:
                continue
            bundle = {each: dated(self._pins[each], self._transcript) for each in self._bundle(at, taken)}
            new_labels = {label(pin) + outcome_note(pin) for pin in bundle.values()} - labels
            cost = sum(count(quoted(pin)) + 1 for pin in bundle.values()) + sum(count(text) - 1 for text in new_labels)
            if bundle and used + cost <= limit:
                used += cost
                taken |= bundle
                labels |= new_labels
            else:
                misses += 1
        spare = [self._pins[at] for at in ranked if at not in taken and _may_bear_on_requests(self._pins[at])]
        return [taken[at] for at in sorted(taken)], spare[:MOST_SPARE]

    def _weighed(self, at: int, outcomes: Mapping[int, str], nominated: Iterable[str]) -> Pin:
        """Returns a sentence with what the rest of the conversation adds to its weight, or takes from it."""
        pin, wording, _, _ = self._ranked[at]
        if context := context_of(wording, pin.position, self._transcript, self._opens_message(at)):
            kind, least = ("decision", CHOICE) if context.startswith("item") else (pin.kind, ANSWER)
            pin = replace(pin, context=context, kind=kind, weight=max(pin.weight, least))
        if pin.turn == 1 and pin.kind != "remark":
            pin = replace(pin, weight=max(pin.weight, OPENING_RULE))
        elif self._opens_message(at) and not context and _is_reaction(self._ranked[at]):
            pin = replace(pin, weight=0)
        if any(quote in pin.text or (len(pin.text) >= DISTINCT_LENGTH and pin.text in quote) for quote in nominated):
            pin = replace(pin, weight=1.0, source="summariser", signals=(*pin.signals, "summary"))
        if outcome := outcomes[pin.position]:
            # Of a task that is over, only rules are quoted.
            pin = replace(pin, outcome=outcome, weight=pin.weight * (pin.kind != "remark" or pin.source != "user"))
        return pin

    def _opens_message(self, at: int) -> bool:
        return not at or self._ranked[at - 1].pin.position != self._ranked[at].pin.position

    def _worth(self, at: int) -> float:
        weight, wording = self._pins[at].weight, self._ranked[at].wording
        if wording.asks and weight < TELLING_QUESTION:
            return 0  # It has had its answer, and quoted without that it would seem to be open.
        brevity: float = min(1.0, ORDINARY_WORDS / max(wording.length, 1)) ** LENGTH_PENALTY
        # At a weight of 1, the policy or the summary has vouched for it.
        return (weight == 1) + weight * brevity * (1 - AGE_PENALTY * (1 - at / len(self._pins)))

    def _bundle(self, at: int, taken: Mapping[int, Pin]) -> list[int]:
        """Returns a sentence and all that must come with it and is not yet taken, or nothing if that is too many."""
        bundle = [at]
        for member in bundle:
            pin, wording, _, _ = self._ranked[member]
            sequels = [] if wording.asks else self._changes.sequels(wording, pin.position)
            needs = dict.fromkeys([*(each for each in sequels if self._pins[each].weight), *self._companions(member)])
            bundle += [each for each in needs if each not in taken and each not in bundle]
            if len(bundle) > MOST_COMPANIONS:
                return []
        return bundle

    def _companions(self, at: int) -> list[int]:
        """Returns the sentence that this one leans on, and the next if that carries it on."""
        _, wording, leans_on, _ = self._ranked[at]
        if at and self._opens_message(at) and not self._pins[at].context and is_fragment(wording):
            leans_on = 1
        goes_on = any(each.is_part and each.leans_on == 1 for each in self._ranked[at + 1 : at + 2])
        return [at - leans_on] * bool(leans_on) + [at + 1] * (goes_on and self._pins[at + 1].weight > 0)


def rules_stated(transcript: Transcript, start: int, settings: PinSettings) -> list[Pin]:
    """Returns the sentences from position `start` on that are worded like rules or preferences."""
    said = (each.pin for at in range(start, len(transcript)) for each in ranked_at(transcript, at, settings))
    return [pin for pin in said if pin.kind != "remark"]


def _is_reaction(sentence: Ranked) -> bool:
    """Says whether a sentence only reacts to something that it does not name, as "I like that." does."""
    is_empty = width("".join(sentence.wording.subject)) <= 2 and not any(map(str.isdigit, sentence.pin.text))
    return is_empty and sentence.wording.cues <= {Cue.FIRST_PERSON, Cue.PREFERENCE, Cue.POINTER}


def _may_bear_on_requests(pin: Pin) -> bool:
    """Says whether a sentence is a likely rule, or what people say of themselves without asking: "I get seasick"."""
    return pin.kind != "remark" or ("personal" in pin.signals and not {"alone", "brief"}.isdisjoint(pin.signals))
