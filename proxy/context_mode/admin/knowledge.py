"""Documents as an operator needs them: whose customers get them, what they say, and what a question would be given."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from context_mode.admin.knowledge_types import Retrieved, TenantList, TenantRow
from context_mode.admin.wording import checked_text
from context_mode.context.passages import fit_passages
from context_mode.engine.engine import Engine
from context_mode.engine.options import Options
from context_mode.knowledge.records import AddedDocument
from context_mode.upstream.tokenizers import tokenizer_for

LONGEST_QUESTION = 10_000


class Tenant(NamedTuple):
    name: str
    policies: tuple[str, ...] = ()
    """Those that its keys may use. Empty allows all."""


class Knowledge:
    def __init__(self, engine: Engine, tenants: Sequence[Tenant]) -> None:
        self._engine = engine
        self._allowed = {tenant.name: tenant.policies for tenant in tenants}

    async def tenants(self) -> TenantList:
        return TenantList([TenantRow(name, self._searched(name)) for name in self._allowed])

    async def add(self, tenant: str, collection: str, name: str, text: str, embedder: str | None) -> AddedDocument:
        """A document that nobody will get is still added, since its key or its policy may come later."""
        added = await self._engine.documents.add(tenant, collection, name, text, embedder)
        return replace(added, warnings=added.warnings + self._warnings(tenant, added.collection))

    async def try_question(self, tenant: str, question: str, policy_name: str | None) -> Retrieved:
        """As the first message of a conversation, in a window with room to spare."""
        question = checked_text(question, "question", LONGEST_QUESTION)
        options = Options(tenant, policy=policy_name or "", allowed_policies=self._allowed.get(tenant, ()))
        name, policy, mode = options.choose(self._engine.policies, "")
        settings = policy.knowledge
        if not (mode.recalls and settings.collections):
            cause = "names no collection" if mode.recalls else f"is in mode {mode}"
            return Retrieved(name, [], f"The policy {name} {cause}, so it searches no documents.")
        found = await self._engine.documents.search(tenant, settings.collections, question, settings.passages)
        passages = fit_passages(found, settings.max_tokens, tokenizer_for(""))
        outcome = "would give the model these passages" if passages else "found nothing that bears on the question"
        return Retrieved(name, passages, f"The policy {name} searched {', '.join(settings.collections)} and {outcome}.")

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
