"""Tells an operator who will get a document, and what a question would be given."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from context_mode.admin.memory_types import Retrieved, TenantList, TenantRow
from context_mode.admin.text_limits import checked_text
from context_mode.context.passages import fit_passages
from context_mode.engine.engine import Engine
from context_mode.engine.options import Options
from context_mode.knowledge.records import AddedDocument
from context_mode.upstream.tokenizers import tokenizer_for

LONGEST_QUESTION = 10_000


class Tenant(NamedTuple):
    name: str
    policies: tuple[str, ...] = ()
    """The policies that its keys may use. If there are none, all are allowed."""


class Knowledge:
    def __init__(self, engine: Engine, tenants: Sequence[Tenant]) -> None:
        self._engine = engine
        self._allowed = {tenant.name: tenant.policies for tenant in tenants}

    async def tenants(self) -> TenantList:
        return TenantList([TenantRow(name, self._searched(name)) for name in self._allowed])

    async def add(self, tenant: str, collection: str, name: str, text: str, embedder: str | None) -> AddedDocument:
        """Adds a document even if nobody will get it, since its key or its policy may come later."""
        added = await self._engine.documents.add(tenant, collection, name, text, embedder)
        return replace(added, warnings=added.warnings + self._warnings(tenant, added.collection))

    async def try_question(self, tenant: str, question: str, policy_name: str | None) -> Retrieved:
        """Searches as for the first message of a conversation, in a window with room to spare."""
        question = checked_text(question, "question", LONGEST_QUESTION)
        options = Options(tenant, policy=policy_name or "", allowed_policies=self._allowed.get(tenant, ()))
        name, policy, mode = options.choose(self._engine.policies, "")
        settings = policy.knowledge
        if not (mode.recalls and settings.collections):
            cause = "lists no collection of documents" if mode.recalls else f'is in the mode "{mode}"'
            return Retrieved(name, [], f'The model would be given no passage, since the policy "{name}" {cause}.')
        found = await self._engine.documents.search(tenant, settings.collections, question, settings.passages)
        passages = fit_passages(found, settings.max_tokens, tokenizer_for(""))
        outcome = "these passages, best match first" if passages else "no passage, since none bears on the question"
        return Retrieved(name, passages, f"The model would be given {outcome}.")

    def _searched(self, tenant: str) -> dict[str, list[str]]:
        allowed = self._allowed.get(tenant)
        return {
            name: [collection.lower() for collection in policy.knowledge.collections] if policy.mode.recalls else []
            for name, policy in self._engine.policies.by_name.items()
            if not allowed or name in allowed
        }

    def _warnings(self, tenant: str, collection: str) -> list[str]:
        warnings = []
        if tenant not in self._allowed:
            known = ", ".join(self._allowed)
            warnings.append(f"No client key belongs to the tenant {tenant!r}, so nobody gets this. In use: {known}.")
        if not any(collection in searched for searched in self._searched(tenant).values()):
            warnings.append(
                f"No policy of this tenant searches the collection {collection!r}. "
                "List it under knowledge.collections in a policy whose mode is hybrid or retrieval."
            )
        return warnings
