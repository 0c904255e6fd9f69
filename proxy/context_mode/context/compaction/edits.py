"""Applies what a head takes from outside its transcript: an operator's edits, and a resumed checkpoint."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from context_mode.context.blocks import joined
from context_mode.context.budget import Budget
from context_mode.context.compaction.stored import Compaction, Head
from context_mode.context.pins.changes import still_standing
from context_mode.context.pins.pin import Pin, fit_pins
from context_mode.context.pins.ranking import ranked_at
from context_mode.context.policy import PinSettings
from context_mode.context.summary.corrections import ADDED, Amendment, amended, amendments_between
from context_mode.context.transcript import Transcript
from context_mode.text.tokens import Tokenizer

OVERRULES = (
    "The operator corrected the summary {when}{points}. On what they wrote, the summary prevails over anything "
    "quoted or recalled from before then. What the user says later overrides it."
)
MOST_POINTS = 8
RESUMED = "From an earlier conversation:"


@dataclass(frozen=True)
class Edit:
    """Holds an operator's edit. It applies to its session's requests that hold the prefix at which it was made."""

    id: str
    time: float
    length: int
    prefix: str
    action: Literal["pin", "unpin", "summary", "restore"]
    text: str = ""
    compaction: Compaction = field(default_factory=Compaction)
    """For `restore`, the compaction to return to. For `summary`, the cut and the summary that were corrected."""
    messages: int = 0
    """How many messages the conversation had, if that is known."""
    earlier: tuple[Amendment, ...] = ()
    """For `summary`, what the operator corrected in earlier summaries, which a summariser must go on being told."""

    def supersedes(self, earlier: "Edit") -> bool:
        are_of_pins = {self.action, earlier.action} <= {"pin", "unpin"}
        return earlier.text == self.text if are_of_pins else earlier.action == self.action

    @property
    def amendments(self) -> tuple[Amendment, ...]:
        return amendments_between(self.compaction.summary, self.text)

    def added_tokens(self, tokenizer: Tokenizer) -> int:
        """Returns the most by which a correction lengthens a summary."""
        apart = "\n- ".join([ADDED, *(amendment.new for amendment in self.amendments if amendment.new)])
        return max(tokenizer.count(apart), tokenizer.count(self.text) - tokenizer.count(self.compaction.summary))


@dataclass(frozen=True)
class Carried:
    """Holds what a new conversation inherits from a checkpoint."""

    pins: tuple[Pin, ...] = ()
    summary: str = ""
    amendments: tuple[Amendment, ...] = ()
    """What an operator has corrected in that summary."""


@dataclass(frozen=True)
class OperatorEdits:
    """Holds the edits that are in force for one request, with what its conversation has inherited."""

    pins: tuple[Pin, ...] = ()
    removed: frozenset[str] = frozenset()
    carried_summary: str = ""
    correction: Edit | None = None
    restore: Edit | None = None
    inherited: tuple[Amendment, ...] = ()

    @classmethod
    def of(cls, transcript: Transcript, edits: Iterable[Edit], carried: Carried | None = None) -> "OperatorEdits":
        return cls.after((edit for edit in edits if transcript.holds(edit.length, edit.prefix)), transcript, carried)

    @classmethod
    def after(cls, edits: Iterable[Edit], transcript: Transcript, carried: Carried | None) -> "OperatorEdits":
        """Returns the edits in force after these edits, whichever branch they are on."""
        carried, in_order = carried or Carried(), sorted(edits, key=lambda edit: edit.time)
        pins = still_standing(carried.pins, transcript) if carried.pins else []
        for edit in (edit for edit in in_order if edit.action in ("pin", "unpin")):
            pins = [pin for pin in pins if pin.text != edit.text]
            pins += [Pin(edit.text, source="operator")] if edit.action == "pin" else []
        removed = frozenset(edit.text for edit in in_order if edit.action == "unpin")
        last = {edit.action: edit for edit in in_order}
        return cls(tuple(pins), removed, carried.summary, last.get("summary"), last.get("restore"), carried.amendments)

    @property
    def adds_text(self) -> bool:
        return bool(self.pins or self.carried_summary or self.correction)

    def within(self, budget: Budget, transcript: Transcript) -> "OperatorEdits":
        """Returns as much as fits, since a checkpoint or an edit may have been made for a far larger window."""
        if not self.adds_text:
            return self
        tokenizer, room, edit = transcript.tokenizer, room_for_text(budget), self.correction
        if edit and edit.added_tokens(tokenizer) > room:
            written = "\n".join(each.new for each in edit.amendments if each.new)
            written = written if edit.compaction.summary else edit.text
            edit = replace(edit, text=tokenizer.clip(written, room), compaction=Compaction(cut=edit.compaction.cut))
        pins, carried = fitting_pins(self.pins, budget, tokenizer), tokenizer.clip(self.carried_summary, room)
        return replace(self, pins=pins, carried_summary=carried, correction=edit)

    def tokens(self, tokenizer: Tokenizer) -> int:
        """Returns the most that this adds to any head."""
        if not self.adds_text:
            return 0
        summary = joined(self.carried_summary and RESUMED, self.carried_summary, ADDED if self.correction else "")
        corrected = self.correction.added_tokens(tokenizer) if self.correction else 0
        return Head(self.pins, summary, self._note).tokens(tokenizer) + corrected

    def allows(self, pin: Pin) -> bool:
        return pin.text not in self.removed and all(pin.text != own.text for own in self.pins)

    def head(self, compaction: Compaction) -> Head:
        if not (self.adds_text or self.removed):
            return compaction.head
        pins = [*self.pins, *map(self.without_removed, filter(self.allows, compaction.pins))]
        note = f"{compaction.head.note}\n{self._note}".strip()
        return replace(compaction.head, pins=pins, summary=self._corrected(compaction), note=note)

    def carried(self, compaction: Compaction, transcript: Transcript, settings: PinSettings) -> Carried:
        """Returns what a conversation inherits if it resumes from this compaction."""

        def inherited(pin: Pin) -> Pin:
            if not pin.is_sentence and pin.position >= 0:
                # It may have less room there, so a whole message weighs what its best sentence does.
                sentences = ranked_at(transcript, pin.position, settings)
                pin = replace(pin, weight=max((each.pin.weight for each in sentences), default=0))
            return pin if pin.source == "operator" else replace(pin, position=-1, source="checkpoint")

        head = self.head(compaction)
        summary = joined(head.summary.removeprefix(f"{RESUMED}\n"), head.working_state)
        return Carried(tuple(map(inherited, head.pins)), summary, self.amendments)

    @property
    def amendments(self) -> tuple[Amendment, ...]:
        """Returns all that an operator has corrected, oldest first, but for what they have corrected again since."""
        every = (*self.inherited, *((*self.correction.earlier, *self.correction.amendments) if self.correction else ()))
        corrected_at = {each.old: at for at, each in enumerate(every) if each.old}
        return tuple(dict.fromkeys(each for at, each in enumerate(every) if corrected_at.get(each.new, at) <= at))

    @property
    def _note(self) -> str:
        """Tells the model what the corrections are about. One that only strikes out needs no telling."""
        points = list(dict.fromkeys(point for amendment in self.amendments for point in amendment.points))
        listed = ", putting in " + ", ".join(f'"{point}"' for point in points) if len(points) <= MOST_POINTS else ""
        messages = self.correction and self.correction.messages
        when = f"after message {messages}" if messages else "earlier"
        return OVERRULES.format(when=when, points=listed) if points else ""

    def without_removed(self, pin: Pin) -> Pin:
        """Returns a whole message with a gap in place of each sentence that was removed."""
        for text in () if pin.is_sentence else sorted(self.removed):
            pin = replace(pin, text=pin.text.replace(text, "…"))
        return pin

    @property
    def corrections(self) -> list[str]:
        """Returns what the summariser must be told, so that it does not write back what the operator changed."""
        struck = [*(each.old for each in self.amendments if each.old), *sorted(self.removed)]
        written = [each.new for each in self.amendments if each.new]
        written += [pin.text for pin in self.pins if pin.source == "operator"]
        struck = [text for text in struck if text not in written]
        return [*(f"True: {text}" for text in written), *(f"No longer true: {text}" for text in struck)]

    def uncorrected(self, compaction: Compaction) -> str:
        """Returns the carried summary and the compaction's, without the lines that repeat a removed pin."""
        carried = f"{RESUMED}\n{self.carried_summary}" if self.carried_summary else ""
        lines = joined(carried, compaction.summary).split("\n")
        return "\n".join(line for line in lines if not any(text in line for text in self.removed))

    def _corrected(self, compaction: Compaction) -> str:
        summary, correction = self.uncorrected(compaction), self.correction
        if correction is None or summary == correction.compaction.summary:
            return correction.text if correction else summary
        # A correction that does not say what it was made from replaces the summary of its cut.
        if not correction.compaction.summary and correction.compaction.cut.at == compaction.cut.at:
            return self.uncorrected(Compaction(summary=correction.text))
        return amended(summary, correction.amendments)


def fitting_pins(pins: Sequence[Pin], budget: Budget, tokenizer: Tokenizer) -> tuple[Pin, ...]:
    """Returns the added and resumed pins that this window has room for."""
    added = Head([pin for pin in pins if pin.source == "operator"]).tokens(tokenizer)
    return tuple(fit_pins(pins, min(2 * room_for_text(budget) + added, budget.room // 2), tokenizer)[0])


def room_for_text(budget: Budget) -> int:
    """Returns the room that a resumed summary and a correction each have."""
    return budget.room // 5
