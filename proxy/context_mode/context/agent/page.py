"""The text of the working state: entries under their headings, within a budget."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum

from context_mode.context.speakers.output import Find, by_label
from context_mode.text.literals import is_path
from context_mode.text.pauses import pausing
from context_mode.text.tokens import Tokenizer
from context_mode.text.words import width

# After this many entries that do not fit, the room is taken for full.
MOST_MISSES = 60
# Below this worth for each token, an entry is chaff however much room there is.
LEAST_RETURN = 0.6
# In messages.
HALF_LIFE = 60
LINE_COST = 8


class Section(Enum):
    """In the order shown. Each heading says only what holds by construction."""

    ANSWERS = "Your questions, and the user's answers:"
    REMARKS = "Calls that came back with a refusal or a remark:"
    TODOS = "Your to-do list, as last updated in those messages:"
    SKILLS = "Skills loaded (load one again if you need its text and it is not here):"
    CHANGED = "Files changed or removed by calls that reported no error:"
    READ = "Other files and folders read:"
    STEPS = "Other calls, by message number:"
    IDS = "Other paths and ids seen:"


_ON_ONE_LINE = frozenset({Section.SKILLS, Section.CHANGED, Section.READ, Section.IDS})
# What a section may take of the budget before the others have had their turn.
_FIRST_SHARES = {
    Section.ANSWERS: 0.55,
    Section.REMARKS: 0.5,
    Section.CHANGED: 0.3,
    Section.READ: 0.35,
    Section.STEPS: 0.3,
    Section.IDS: 0.6,
}


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    section: Section
    text: str
    position: int
    worth: float | None = None
    """None for what the agent cannot do without."""
    lasts: bool = False
    """It keeps half its worth however old it is."""
    find: Find | None = None
    step: "Entry | None" = None
    """An id is listed after the step that turned it up, if that is shown."""

    def return_at(self, now: int) -> float:
        """Its worth for each token."""
        freshness = 1 / (1 + (now - self.position) / HALF_LIFE)
        freshness = (1 + freshness) / 2 if self.lasts else freshness
        if self.section not in _ON_ONE_LINE:
            # A line costs attention as well as tokens, so a fragment is no bargain.
            return (self.worth or 0) * freshness / (width(self.text) / 4 + LINE_COST)
        # An id that is longer is no less needed.
        credit = min(3, max(1, len(self.text) / (20 if is_path(self.text) else 10)))
        return (self.worth or 0) * freshness * credit / (width(self.text) / 3 + 2)


class Page:
    def __init__(self, title: str, tokenizer: Tokenizer, budget: int) -> None:
        self.title = title
        self.tokenizer = tokenizer
        self.budget = budget
        self.room = budget - tokenizer.count(title)
        self.kept: dict[Entry, None] = {}
        self.detailed: dict[Entry, None] = {}
        self.headings: set[str] = set()

    def filled(self, needed: Sequence[Entry], weighed: Iterable[Entry], now: int) -> str:
        """`needed` is served in order, and then the best of `weighed`."""
        returns = {entry: entry.return_at(now) for entry in pausing(weighed)}
        ranked = sorted(
            (entry for entry in returns if returns[entry] >= LEAST_RETURN), key=lambda entry: -returns[entry]
        )
        self._add([*needed, *ranked], _FIRST_SHARES)
        self._add([*needed, *ranked], {})
        self._add_details()
        while self.kept and self.tokenizer.count(text := self._written()) > self.budget:
            (self.detailed or self.kept).popitem()
        return text if self.kept else ""

    def _add(self, entries: Iterable[Entry], shares: dict[Section, float]) -> None:
        taken, misses = Counter[Section](), Counter[Section]()
        for entry in entries:
            section = entry.section
            if entry in self.kept or misses[section] > MOST_MISSES:
                continue
            new = {section.value, entry.find.label if entry.find else ""} - self.headings - {""}
            cost = sum(self.tokenizer.count(text) + 1 for text in (entry.text, *new)) + (section not in _ON_ONE_LINE)
            if cost > min(self.room, shares.get(section, 1) * self.budget - taken[section]):
                misses[section] += 1
                continue
            self.room -= cost
            taken[section] += cost
            self.headings |= new
            self.kept[entry] = None

    def _add_details(self) -> None:
        """Room that is left goes to the values that stood beside each id."""
        for entry in self.kept:
            if (
                entry.find
                and entry.find.details
                and (cost := self.tokenizer.count(entry.find.details) + 2) <= self.room
            ):
                self.detailed[entry] = None
                self.room -= cost

    def _written(self) -> str:
        homes: dict[Section | Entry, list[Entry]] = defaultdict(list)
        for entry in sorted(self.kept, key=lambda entry: entry.position):
            homes[entry.step if entry.step and entry.step in self.kept else entry.section].append(entry)
        lines = [self.title]
        for section in filter(homes.__contains__, Section):
            if section in _ON_ONE_LINE:
                lines.append(f"{section.value} {self._listed(homes[section])}")
                continue
            lines.append(section.value)
            for entry in homes[section]:
                found = self._listed(homes.get(entry, ()))
                lines.append(f"- {entry.text}{found and ('; ' if '→' in entry.text else ' → ')}{found}")
        return "\n".join(lines)

    def _listed(self, entries: Iterable[Entry]) -> str:
        return by_label(
            (entry.find.label, entry.find.with_details if entry in self.detailed else entry.text)
            if entry.find
            else ("", entry.text)
            for entry in entries
        )
