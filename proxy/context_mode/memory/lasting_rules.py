"""Long-term rules: what one person states in several projects, kept for that person alone."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from context_mode.context.pins.lasting import bears_on, same_rule
from context_mode.context.pins.pin import Pin
from context_mode.context.pins.standing import still_standing
from context_mode.context.recall.asking import query_of
from context_mode.embeddings.embedders import LOCAL, Embedders
from context_mode.engine.turn import Turn
from context_mode.fallbacks import Fallbacks
from context_mode.formats.message import digest_of
from context_mode.jobs.computing import compute_if_slow
from context_mode.sessions.keys import person_key
from context_mode.sessions.records import LastingRule, Sighting
from context_mode.storage.codec import decode, encode
from context_mode.storage.store import Change, DropFields, PutFields, Store

Record = TypeVar("Record", LastingRule, Sighting)

MOST_SIGHTINGS = 500


def rule_id(text: str) -> str:
    return Pin(text).id


class LastingRules:
    def __init__(self, store: Store, embedders: Embedders) -> None:
        self._store = store
        self._embedders = embedders

    async def of(self, tenant: str, person: str) -> dict[str, LastingRule]:
        return {name: rule for name, rule in (await self._with_removed(tenant, person)).items() if not rule.removed}

    async def _with_removed(self, tenant: str, person: str) -> dict[str, LastingRule]:
        return _readable(LastingRule, await self._store.fields(person_key("rules", tenant, person)))

    async def sightings(self, tenant: str, person: str) -> dict[str, Sighting]:
        return _readable(Sighting, await self._store.fields(person_key("sightings", tenant, person)))

    async def add(self, tenant: str, person: str, rule: LastingRule) -> None:
        """It stays until it is removed."""
        await self._store.apply([_adding(tenant, person, rule)], None)

    async def relevant(self, turn: Turn) -> list[Pin]:
        """Those that bear on the newest question, and that this conversation has not taken back."""
        options = turn.options
        rules = await self.of(options.tenant, options.person) if options.person and options.remembers else {}
        if not rules:
            return []
        texts = [rule.text for rule in sorted(rules.values(), key=lambda rule: (rule.time, rule.text))]
        question = (await compute_if_slow(query_of, turn.transcript)).text
        similarities: Sequence[float | None] = [None] * len(texts)
        with turn.fallbacks.on_failure():
            vectors = await self._embedders.named(LOCAL).embed([question, *texts])
            similarities = (vectors[1:] @ vectors[0]).tolist()
        bearing = [text for text, near in zip(texts, similarities, strict=True) if bears_on(text, question, near)]
        pins = [Pin(text, source="knowledge") for text in bearing]
        return await compute_if_slow(still_standing, pins, turn.transcript)

    async def observe(self, turn: Turn, stated: Sequence[Pin]) -> None:
        """Notes where these rules were stated, and promotes any that has now come up in enough projects."""
        tenant, person, project = turn.options.tenant, turn.options.person, turn.options.project
        needed = turn.policy.knowledge.promote_after
        if not (stated and person and project and needed and turn.options.remembers):
            return
        key = person_key("sightings", tenant, person)
        new = {
            digest_of(pin.text, project.casefold()): Sighting(pin.text, project, turn.session.id, turn.time)
            for pin in stated
        }
        changes: list[Change] = [PutFields(key, {name: encode(sighting) for name, sighting in new.items()})]
        await turn.store.apply(changes, turn.policy.retention)
        seen, rules = await self.sightings(tenant, person), list((await self._with_removed(tenant, person)).values())
        for pin in stated:
            places = [sighting.project for sighting in seen.values() if same_rule(sighting.text, pin.text)]
            projects = sorted({place.casefold(): place for place in places}.values())
            if len(projects) >= needed and not any(same_rule(rule.text, pin.text) for rule in rules):
                rules.append(LastingRule(pin.text, turn.time, tuple(projects)))
                await turn.store.apply([_adding(tenant, person, rules[-1])], None)
        if oldest := sorted(seen, key=lambda name: seen[name].time)[:-MOST_SIGHTINGS]:
            await self._store.apply([DropFields(key, oldest)], turn.policy.retention)


def _adding(tenant: str, person: str, rule: LastingRule) -> Change:
    return PutFields(person_key("rules", tenant, person), {rule_id(rule.text): encode(rule)})


def _readable(kind: type[Record], stored: Mapping[str, bytes]) -> dict[str, Record]:
    records = {}
    for name, data in stored.items():
        with Fallbacks().on_failure():
            records[name] = decode(kind, data)
    return records
