"""Decides who may be given stored text: only the credential that it came under, unless the operator says otherwise.

A record is stamped with a credential's id, which is a digest of the caller's provider key. The stamp "" is the whole
tenant's: the operator added the record, or has said that all callers are one tenant. A record of a release that had no
stamps has None, and belongs to the first credential that asks for it.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from context_mode.formats.message import digest_of
from context_mode.storage.store import PutFields, Store

WHOLE_TENANT = ""
Stamp = str | None


def credential_id(provider_key: str | None, *gateway_keys: str) -> str:
    """Returns the id of a caller's keys. All who send none share one."""
    return "cred-" + digest_of("credential", provider_key or "", *sorted(gateway_keys))[:16]


def id_of(key_or_id: str) -> str:
    """Returns the id of a credential that an operator has named in either way."""
    given = key_or_id.strip()
    return given if re.fullmatch("cred-[0-9a-f]{16}", given) else credential_id(given)


@dataclass(frozen=True)
class Credential:
    id: str
    store: Store
    subject: str
    """The owner whose records are asked for, or without a person the session. A first asker claims all of them."""

    async def readable(self, stamps: Iterable[Stamp]) -> set[Stamp]:
        """Returns those of the stamps whose records this credential may be given."""
        wanted = set(stamps)
        if self.id == WHOLE_TENANT or wanted <= {self.id, WHOLE_TENANT}:
            return wanted
        held: set[Stamp] = {self.id, WHOLE_TENANT, *await self.store.fields(_inherited_key(self.id))}
        if None in wanted and await self._first_asker() in held:
            held.add(None)
        return wanted & held

    async def may_read(self, stamp: Stamp) -> bool:
        return bool(await self.readable([stamp]))

    async def _first_asker(self) -> str:
        key = claim_key(self.subject)
        first = (await self.store.get([key]))[0] or await self.store.put_if_absent(key, self.id.encode(), None)
        return first.decode(errors="replace")


async def hand_over(store: Store, old: str, new: str) -> None:
    """Lets the credential `new` read all that `old` can, as after a key is rotated."""
    inherited = await store.fields(_inherited_key(old))
    await store.apply([PutFields(_inherited_key(new), {old: b"", **inherited})], None)


def claim_key(subject: str) -> str:
    return f"claim:{digest_of(subject)}"


def _inherited_key(credential: str) -> str:
    return f"credential:{credential}:inherited"
