"""Keeps long-term rules, which a person states in several projects, and judges a rule by its words."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import TypeVar

from context_mode.context.pins.statements import wording_of
from context_mode.errors import DamagedRecordError
from context_mode.formats.message import digest_of
from context_mode.memory.placing import AskingCredential, MemoryRequest
from context_mode.memory.secrets import secrets_in
from context_mode.storage.store import Change, Drop, DropFields, PutFields, Store, decode, encode
from context_mode.text.languages import Cue, cues_in, has_cue, topic_terms
from context_mode.text.words import script_of, terms

MOST_SIGHTINGS = 500
# Cosines of WordLlama vectors. Unrelated sentences fall near 0, and a missed rule costs more than a spare one.
CLOSE, FAINTLY_CLOSE = 0.15, 0.08
QUESTION_EDGE = 2000


@dataclass(frozen=True)
class Sighting:
    """A person stated this rule in this project."""

    text: str
    project: str
    session: str
    time: float
    credential: str | None = None


@dataclass(frozen=True)
class LongTermRule:
    text: str
    time: float
    projects: tuple[str, ...] = ()
    """Empty for a rule that was added by hand."""
    removed: bool = False
    """An operator removed it. It is kept so that it is not promoted again, nor recalled from memory."""
    credential: str | None = None

    @property
    def id(self) -> str:
        return digest_of(self.text, *filter(None, [self.credential]))[:12]


Record = TypeVar("Record", LongTermRule, Sighting)


class LongTermRules:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def of(self, owner: str, credential: AskingCredential | None = None) -> list[LongTermRule]:
        """Returns the rules in force that the credential may read, or all of them, oldest first."""
        rules = (await self._read(LongTermRule, owner, credential)).values()
        return sorted((rule for rule in rules if not rule.removed), key=lambda rule: (rule.time, rule.text))

    async def removed(self, owner: str) -> tuple[str, ...]:
        return tuple(sorted(rule.text for rule in (await self._read(LongTermRule, owner)).values() if rule.removed))

    async def save(self, owner: str, rule: LongTermRule) -> None:
        """Stores a rule. One that an operator adds again takes the place of its removed forms."""
        key, stored = _key(LongTermRule, owner), await self._read(LongTermRule, owner)
        undone = [id for id, old in stored.items() if old.removed and not rule.removed and old.text == rule.text]
        changes: list[Change] = [DropFields(key, undone)] if undone else []
        await self._store.apply([*changes, PutFields(key, {rule.id: encode(rule)})], None)

    async def observe(self, request: MemoryRequest, project: str, stated: Sequence[str]) -> None:
        """Notes where these rules were stated, and promotes any that has now come up in enough projects."""
        owner, stamp, ttl = request.to.owner, request.credential.id, request.policy.retention
        needed = request.policy.knowledge.promote_after
        if not (project and needed and ttl and (stated := [text for text in stated if not secrets_in(text)])):
            return
        sightings = (Sighting(text, project, request.session, request.time, stamp) for text in stated)
        new = {digest_of(each.text, project.casefold(), stamp): encode(each) for each in sightings}
        await request.to.apply([PutFields(_key(Sighting, owner), new)], ttl)
        seen = await self._read(Sighting, owner, request.credential)
        known = [*await self.removed(owner), *(rule.text for rule in await self.of(owner, request.credential))]
        for text in stated:
            places = {each.project.casefold(): each.project for each in seen.values() if same_rule(each.text, text)}
            if len(places) >= needed and not any(same_rule(rule, text) for rule in known):
                known.append(text)
                rule = LongTermRule(text, request.time, tuple(sorted(places.values())), credential=stamp)
                await request.to.apply([PutFields(_key(LongTermRule, owner), {rule.id: encode(rule)})], None)
        if oldest := sorted(seen, key=lambda name: seen[name].time)[:-MOST_SIGHTINGS]:
            await self._store.apply([DropFields(_key(Sighting, owner), oldest)], ttl)

    async def drop_sightings(self, owner: str, session: str) -> None:
        if own := [name for name, each in (await self._read(Sighting, owner)).items() if each.session == session]:
            await self._store.apply([DropFields(_key(Sighting, owner), own)], None)

    async def drop_all(self, owner: str) -> None:
        await self._store.apply([Drop(_key(LongTermRule, owner)), Drop(_key(Sighting, owner))], None)

    async def _read(self, kind: type[Record], owner: str, asker: AskingCredential | None = None) -> dict[str, Record]:
        records = {}
        for name, data in (await self._store.fields(_key(kind, owner))).items():
            with suppress(DamagedRecordError):
                records[name] = decode(kind, data)
        # What an operator added by hand is the whole tenant's.
        stamps = {name: each.credential if getattr(each, "projects", True) else "" for name, each in records.items()}
        readable = await asker.readable(set(stamps.values())) if asker else set(stamps.values())
        return {name: each for name, each in records.items() if stamps[name] in readable}


def _key(kind: type, owner: str) -> str:
    return f"person:{{{owner}}}:{'sightings' if kind is Sighting else 'rules'}"


def same_rule(a: str, b: str) -> bool:
    """Says whether they are one rule. Grammar may differ, but one word in place of another may be the value."""
    if terms(a) == terms(b):
        return True
    first, second = (_without(terms(each), each, Cue.STANDING, Cue.NEGATION, Cue.ANSWERS) for each in (a, b))
    subject = wording_of(a).subject.intersection(first)
    if not subject or subject != wording_of(b).subject.intersection(second) or _stance(a) != _stance(b):
        return False
    in_order = [[term for term in each if term in subject] for each in (first, second)]
    edits = SequenceMatcher(None, first, second, autojunk=False).get_opcodes()
    # What comes before the first word of the subject only frames it.
    swaps = [edit for edit in edits if edit[0] == "replace" and not subject.isdisjoint(first[: edit[1]])]
    return in_order[0] == in_order[1] and not swaps


def bears_on(rule: str, question: str, similarity: float | None) -> bool:
    """Says whether a rule bears on a question. `similarity` is the cosine of their vectors, if there are any."""
    subject, protects = wording_of(rule).subject, has_cue(rule, Cue.AVERSION)
    # "No emojis" is about every answer. "No emojis in commit messages" has too many words of its own.
    if has_cue(rule, Cue.ANSWERS) or (has_cue(rule, Cue.EMOJI) and len(_without(list(subject), rule, Cue.EMOJI)) <= 1):
        return True
    if {script_of(rule), script_of(question)} != {"latin"}:
        # The vectors find any two such sentences close. With no judge, a rule that may guard health is not held back.
        if protects:
            return True
        similarity = None
    if similarity is not None and similarity >= (FAINTLY_CLOSE if protects else CLOSE):
        return True
    shared = subject.intersection(topic_terms(f"{question[:QUESTION_EDGE]}\n{question[-QUESTION_EDGE:]}"))
    return len(shared) > 1 or (bool(shared) and (similarity is None or similarity >= FAINTLY_CLOSE))


def _stance(rule: str) -> tuple[bool, bool]:
    """Returns whether it bans, and whether it is about answers. Two negatives, as in "I don't mind", are no ban."""
    return has_cue(rule, Cue.NEGATION) != has_cue(rule, Cue.AVERSION), has_cue(rule, Cue.ANSWERS)


def _without(stems: list[str], rule: str, *cues: Cue) -> list[str]:
    cued = set(terms(" ".join(word for cue in cues for word in cues_in(rule, cue))))
    return [stem for stem in stems if stem not in cued]
